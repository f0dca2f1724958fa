"""The rules of a registry: tasks, splits, epochs, their logs and coverage. No files, git or clock."""
