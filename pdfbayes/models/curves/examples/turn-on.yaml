# A curve fit of a simulated trigger efficiency
model: curve
simulated: true

# histogram (low, high, counts), points (x, y and errors) or efficiency (x, passed, total)
kind: efficiency

# line, exponential, peak, turn_on, or your own f(x, ...) in jax.numpy, as my_curve.py:f
function: turn_on

# Columns as here, or a table's file.
data:
  x: [10, 13, 16, 19, 22, 25, 28, 31, 34, 37, 40]
  passed: [0, 1, 7, 20, 55, 109, 150, 178, 191, 193, 189]
  total: 200

priors:
  plateau: {Uniform: [0, 1]}
  threshold: {Uniform: [0, 50]}
  width: {Uniform: [0, 20]}

seed: 0
