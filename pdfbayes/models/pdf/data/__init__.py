"""The measurements of a parton fit, each beside its theory."""
