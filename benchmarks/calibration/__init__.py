"""The error rates of the default rule, measured through the code that gives a verdict."""
