"""A vault on disk: its ledger, its two ingresses, and the runs that it admits."""
