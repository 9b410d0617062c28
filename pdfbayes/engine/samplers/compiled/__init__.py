"""Samplers that run from start to end within one compiled call: the work of a batch."""
