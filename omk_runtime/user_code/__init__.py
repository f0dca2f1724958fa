"""A stored answer is valid only while the code that gave it is unchanged.

These modules find the files behind a command, a function or a workspace, and digest them without running
any. The suite seals the digests into the plan, and the ports use the same files to load, copy or send the
code.
"""
