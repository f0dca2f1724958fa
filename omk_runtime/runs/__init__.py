"""What can be done with a suite or a stored run: forecast, start, resume, read and verify."""
