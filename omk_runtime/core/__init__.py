"""Core: attempts, timeouts, backoff, rate limits, budgets, reuse, cancellation and release."""
