"""One machine may have too few CPUs for a suite's commands and Python functions.

These modules run them on a Ray cluster. Only `driver` imports Ray, and it does so in a process of its own.
"""
