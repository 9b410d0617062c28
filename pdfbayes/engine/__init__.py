"""Fitting any NumPyro program, and the results of a fit."""
