"""Whether a model fits its data, and which observations drive it."""
