"""People keep their data in whatever format their tools export.

Each module here reads one format. `rows.read_rows` picks the reader for a file, so the rest of omk sees
the same rows whatever they were saved as.
"""
