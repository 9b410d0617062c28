"""Self-contained pages for any fit or study."""
