"""Measurements with their errors as they are quoted, and the tables that hold them."""
