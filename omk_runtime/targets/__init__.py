"""Core must own every timeout, retry and budget, so a target cannot make its own calls.

Each target is a script: a generator that yields the calls for one sample, is sent their replies, and
returns the output. Nothing here does I/O. `omk_runtime.ports` makes the calls.
"""

from omk_runtime.targets.scripts import function_call, producer

__all__ = ["function_call", "producer"]
