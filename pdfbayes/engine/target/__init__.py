"""Any NumPyro program as a density over one vector of unconstrained coordinates."""
