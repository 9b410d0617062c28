"""The parton fit from settings to stored results."""
