"""The evidence of a program, and the comparison of programs."""
