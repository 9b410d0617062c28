"""What makes the parton fit fast: marginalisation, compression and coordinates."""
