"""Studies of toys on the command line."""
