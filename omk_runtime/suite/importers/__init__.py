"""A team that comes to omk has a promptfoo project, or only logs. These turn each into omk's files."""
