"""Template fits: `pb.fit_templates`."""
