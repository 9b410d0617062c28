# A 0νββ half-life limit from a simulated, binned ⁷⁶Ge spectrum
model: double_beta

# These counts are SIMULATED, with no signal and 1e-3 events per keV kg yr of background.
simulated: true

# For an unbinned fit, put lists of files in the place of 'spectrum', as for GERDA:
#   events: [events_gerda_pI.json, events_gerda_pII.json]
#   partitions: [partitions_gerda_pI.json, partitions_gerda_pII.json]
# and delete 'simulated' and 'background_prior'.
spectrum:
  exposure: 100  # kg yr
  enrichment: 0.86
  efficiency: 0.87
  fwhm: 5  # keV
  bin_width: 1  # keV; the bins lie around Q unless there is a 'window'
  counts:
    [0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 1, 0,
     0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
     0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0,
     0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]

isotope: Ge76

# The prior of the signal 1/T½: flat, inverse_sqrt or log_uniform, up to signal_max × 1e-27 per year.
signal_prior: flat
signal_max: 1000

# The background is flat, linear or exponential. Without this prior, its index has a flat one.
background: flat
background_prior: {mean: 1e-3, sd: 5e-4}

seed: 0

# For 'pdfbayes toys'. A discovery study: scan: {signal: [0, 10, 20, 30]}
toys:
  truth: {signal: 0}
