"""Runs on disk: the run file, recordings, and the folder that holds runs."""
