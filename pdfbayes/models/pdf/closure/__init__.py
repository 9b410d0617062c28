"""Closure tests: fits of data that were simulated from known partons."""
