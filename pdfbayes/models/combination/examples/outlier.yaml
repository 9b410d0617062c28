# Four made-up measurements with an outlier, combined with errors on their errors
model: combination

# Rows as here, or a CSV, spreadsheet or HEPData file, or a PDG identifier such as S017T.
# Every column but name, value and stat is a systematic error: 0.1, 2% or +0.2 -0.1.
data:
  - {name: A, value: 0.85, stat: 0.1, sys: 0.1}
  - {name: B, value: 1.00, stat: 0.1, sys: 0.1}
  - {name: C, value: 1.15, stat: 0.1, sys: 0.1}
  - {name: D, value: 1.50, stat: 0.1, sys: 0.1}

# The relative uncertainty of each systematic error, from 0 (least squares) to 1.
error_on_error: 0.5

# Sources are uncorrelated unless named here. For example:
#   {sys: {correlation: full, error_on_error: 0.2}}
#   {sys: {correlation: {low: 0, high: 1}, gamma_variance: 0.3}}
sources: {}

# The prior of the mean, such as {Uniform: [0, 2]}.
prior: flat

seed: 0
