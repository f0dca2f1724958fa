"""The numbers: per-unit tables, intervals, tests, agreement and power. No I/O and no trio."""
