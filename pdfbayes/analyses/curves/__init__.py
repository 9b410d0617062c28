"""Curve fits: `pb.fit_histogram`, `pb.fit_points` and `pb.fit_efficiency`."""
