# PDFs and α_s from HERA, with errors on errors and residual functions
model: pdf

# Built-in experiments (hera, bcdms, nmc, slac), nnpdf-data sets, or files. For example:
#   [hera, {set: ATLAS_Z0_13TEV_TOT, theory: z.pineappl.lz4}, my-measurement.dat]
data: [hera]

# The lowest Q² of the data, in GeV². 3.5 keeps 1145 points.
q2_min: 3.5

# The form of xf at Q² = 1.9 GeV²: nodal (flexible), herapdf, mrst, cteq, or your own my_form.py.
form: nodal

# "This form holds to 2%": the prior size of each flavour's residual function. 0 leaves it out.
residual: 0.02
residual_kind: relative  # or additive

# Other priors for the form's parameters, named as in the report: {C_g: {mean: 6, sd: 2}}
priors: {}

# Whether a prior keeps xf positive at Q² = 10 GeV².
positivity: true

# A normal prior on α_s(M_Z), or a number from 0.095 to 0.130 to fix it.
alpha_s: {mean: 0.118, sd: 0.002}

# The relative uncertainty of each systematic error, from 0 (Gaussian) to 1.
# For single sources: {default: 0.5, HC_sys53: 1.0}
error_on_error: 0.5

# Sources that may not be fully correlated between data sets: {HC_sys53: {mean: 0.7, sd: 0.2}}
correlations: {}

# Missing higher orders: 1 lets the scales vary by a factor of 2.
missing_orders: 0

# The prior size of higher-twist terms in F₂, in GeV², such as 0.1.
higher_twist: 0

# The values of Δχ² for which the least-squares fit's errors are shown.
tolerances: [1, 50, 100]

seed: 0
sampling:
  # The effective number of draws that every parameter must reach.
  ess: 4000
