"""A result, for people and for other tools."""
