"""Any NumPyro program from a card, with its estimates, checks and rivals."""
