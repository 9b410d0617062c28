"""Combining measurements: `pb.combine`."""
