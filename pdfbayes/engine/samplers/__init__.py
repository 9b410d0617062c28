"""Markov chains and optimisers over a log density; nothing here knows of NumPyro."""
