"""Whole fits, from the climb to the last draw, as one compiled call each: the work of a batch."""
