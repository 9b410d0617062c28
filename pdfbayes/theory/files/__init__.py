"""The files of the parton fit: measurements, theory tables, grids and LHAPDF sets."""
