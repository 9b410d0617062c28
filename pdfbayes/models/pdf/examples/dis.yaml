# HERA with the fixed-target proton and deuteron data of BCDMS, NMC and SLAC
model: pdf
data: [hera, bcdms, nmc, slac]

# The usual cuts, in GeV², which keep higher twists small.
q2_min: 3.5
w2_min: 12.5

# The relative uncertainty of each systematic error, from 0 (Gaussian) to 1.
error_on_error: 0.5

# Sources that may not be fully correlated between data sets: {BCDMSNORM: {mean: 0.8, sd: 0.1}}
correlations: {}

# The prior size of higher-twist terms in F₂, in GeV², such as 0.1.
higher_twist: 0

# Missing higher orders: 1 lets the scales vary by a factor of 2.
missing_orders: 0

# 'pdfbayes init hera' shows the other keys, which have the same values here.

seed: 0
sampling:
  # The effective number of draws that every parameter must reach.
  ess: 4000
  # These data curve the posterior of the sea at large x, which needs small steps.
  acceptance: 0.96
