"""The one density estimator, behind intervals, modes, regions, plots and priors from fits.

One number's draws are split at their `antimodes`, and each part gets a `unimodal` fit. Those make
its `marginal` density, and a `mixture` of normals ties several marginals into a `joint` one.
"""
