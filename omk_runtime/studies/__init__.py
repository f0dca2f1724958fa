"""Work that spans many runs: the registry of tasks and epochs, and the vault that keeps rows hidden."""
