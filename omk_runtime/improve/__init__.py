"""The search for a better system prompt. It is told only the open rows, and makes every call as a run."""
