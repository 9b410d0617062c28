"""The batch benchmark's fits by PyMC and nutpie, compiled once; it needs no pdfbayes."""

import sys
import time

import numpy as np
import nutpie
import pymc as pm

stored = np.load(sys.argv[1])
with pm.Model() as model:
    if "y" in stored:
        rows = stored["y"]
        scale = pm.Gamma("scale", 4, 4, shape=4)
        sd = 0.1 * (1 + scale**2) ** 0.5
        pm.Normal("y", pm.Flat("mu"), sd, observed=pm.Data("observed", rows[0]))
    else:
        rows = stored["counts"]
        index = pm.TruncatedNormal("background", 1e-3, 5e-4, lower=0)
        rate = pm.Uniform("signal", 0, 1000) * stored["signal"] + index * stored["background"]
        pm.Poisson("counts", rate, observed=pm.Data("observed", rows[0]))
compiled = nutpie.compile_pymc_model(model)
options = {"chains": 1, "cores": 1, "tune": 300, "draws": int(sys.argv[2]), "progress_bar": False}
nutpie.sample(compiled, **options)
began = time.process_time()
traces = [nutpie.sample(compiled.with_data(observed=row), seed=1, **options) for row in rows]
seconds = time.process_time() - began
names = [variable.name for variable in model.free_RVs]
draws = [np.column_stack([trace.posterior[name].values[0] for name in names]) for trace in traces]
np.savez(sys.argv[1], seconds=seconds, draws=draws)
