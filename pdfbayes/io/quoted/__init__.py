"""Measurements with their errors as they are quoted, from each format that holds them."""
