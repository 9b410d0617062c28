# The Wilson coefficients C7, C9 and C10 from 59 measurements of rare B decays in 2012
model: b_decays

# Your own table of measurements and file of polynomials, in place of the built-in ones.
measurements:
polynomials:

# The priors are flat, within ±1 for C7 and ±10 for the others. To change or fix one:
#   priors: {C9: {Uniform: [0, 10]}}
#   fixed: {C7: -0.29}
priors: {}
fixed: {}

seed: 0
