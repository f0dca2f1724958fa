"""Commands and Python functions on a Ray cluster. Only `driver` imports Ray, in a process of its own."""
