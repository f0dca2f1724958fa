"""The rules that turn numbers into decisions. No I/O and no trio."""
