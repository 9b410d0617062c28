# A template fit of a simulated peak on a falling background, with two systematics
model: template

# These counts are SIMULATED, from 100 events of signal and 1000 of background.
simulated: true

# A histogram is a list, file.root:name or file.csv:column. In the place of 'channels', a
# HistFactory workspace will do:  workspace: BkgOnly.json  and  patches: [signal.json]
channels:
  mass:
    edges:
      [100, 102.5, 105, 107.5, 110, 112.5, 115, 117.5, 120, 122.5, 125, 127.5, 130,
        132.5, 135, 137.5, 140, 142.5, 145, 147.5, 150]
    observed: [86, 70, 64, 80, 54, 64, 68, 54, 76, 109, 84, 69, 43, 39, 27, 31, 44, 36, 24, 28]
    processes:
      signal:
        # Each template adds up to 1, so its normalisation is a number of events.
        template:
          [0, 0, 0, 0, 0, 0, 0.0013, 0.0214, 0.1359, 0.3413, 0.3413, 0.1359, 0.0214,
            0.0013, 0, 0, 0, 0, 0, 0]
        normalisation: signal
        # A relative size, {up: 1.2, down: 0.9}, or {up: histogram, down: histogram} for a shape.
        systematics: {luminosity: 10%, efficiency: 60%}
      background:
        template:
          [0.0764, 0.0736, 0.0708, 0.0681, 0.0653, 0.0625, 0.0597, 0.0569, 0.0542,
            0.0514, 0.0486, 0.0458, 0.0431, 0.0403, 0.0375, 0.0347, 0.0319,
            0.0292, 0.0264, 0.0236]
        normalisation: background
        systematics: {luminosity: 10%}

priors:
  signal: {Exponential: [0.005]}  # a mean of 200 events
  background: {Normal: [1000, 20]}

# To leave a systematic out: fixed: {efficiency: 0}
fixed: {}

seed: 0
