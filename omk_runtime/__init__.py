"""The running system."""
