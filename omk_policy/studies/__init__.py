"""The rules of the registry and of the vault. They use no files, git or clock."""
