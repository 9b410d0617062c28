"""The files of the theory: shipped and cached tables, PineAPPL grids and LHAPDF sets."""
