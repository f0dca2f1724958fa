"""A registry on disk and in git: its files, its epochs' seals and logs, and the runs that they admit."""
