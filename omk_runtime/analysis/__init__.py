"""From graded outputs, in whatever order they come, to the figures that a verdict reads."""
