"""The rules of hidden evaluation: who may do what, what the ledger admits, and what may leave the vault."""
