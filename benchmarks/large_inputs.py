"""Time and memory at ten times the usual size: python benchmarks/large_inputs.py [NAME...].

The inputs are simulated. Each case runs in a process of its own, from an empty cache.
"""

import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

import pdfbayes as pb

RNG = np.random.default_rng(0)
Work = Callable[[], Any]


def _table(rows: int, sources: int) -> pd.DataFrame:
    errors = {f"source {k}": RNG.uniform(0, 0.2, rows).round(3) for k in range(sources)}
    return pd.DataFrame({"value": RNG.normal(10, 1, rows).round(3), "stat": 1.0, **errors})


def table(suffix: str = "csv") -> Work:
    """Read 1000 measurements with 250 sources."""
    from pdfbayes.io.quoted.table import read_measurements

    getattr(_table(1000, 250), "to_csv" if suffix == "csv" else "to_excel")(
        f"t.{suffix}", index=False
    )
    return lambda: read_measurements(Path(f"t.{suffix}"))


def workbook() -> Work:
    """Read the same from Excel's format."""
    return table("xlsx")


def matrix() -> Work:
    """Read a covariance matrix of 1000 points."""
    from pdfbayes.io.covariance_matrix import read_covariance

    np.savetxt("c.txt", 2 * np.eye(1000) + 0.5, "%.4f")
    return lambda: read_covariance(Path("c.txt"), 1000)


def hepdata() -> Work:
    """Read a HEPData table of 500 bins with 100 errors each."""
    from pdfbayes.models.combination.data import CombinationSettings, read_quoted

    errors = [
        {"label": f"sys,{k}", "asymerror": {"plus": "2%", "minus": "-1%"}} for k in range(100)
    ]
    content = {"dependent_variables": [{"values": [{"value": 1, "errors": errors}] * 500}]}
    Path("h.yaml").write_text(json.dumps(content))
    return lambda: read_quoted(CombinationSettings.parse({"data": "h.yaml"}))


def combination() -> Work:
    """Combine 150 measurements with 25 correlated sources and errors on errors."""
    sources = {f"source {k}": {"correlation": 0.5} for k in range(25)}
    return lambda: pb.combine(
        _table(150, 25), sources=sources, error_on_error=0.3, ess=1000, scan=[], refits=0
    )


def _command(rows: int) -> Work:
    from pdfbayes.cli.main import execute

    _table(rows, 1).assign(lumi="2%").to_csv("t.csv", index=False)
    line = "combine t.csv --error-on-error 0.5 --set sources.lumi.correlation=full --out out"

    def work() -> object:
        with contextlib.redirect_stdout(None):
            return SimpleNamespace(converged=execute(line.split()) == 0)

    return work


def rows_200() -> Work:
    """Run `pdfbayes combine` on 200 rows with errors on errors, one of them in common."""
    return _command(200)


def rows_2000() -> Work:
    """Run it on 2000 rows."""
    return _command(2000)


def double_beta() -> Work:
    """Fit 740 events in 4000 partitions."""
    rows = {"detector": range(4000), "exposure": 0.3, "efficiency": 0.6, "efficiency_sigma": 0.03}
    pd.DataFrame(rows | {"width": 1.2, "width_sigma": 0.1, "bias_sigma": 0.2}).to_csv("p.csv")
    events = {"detector": RNG.integers(4000, size=740), "energy": RNG.uniform(1930, 2190, 740)}
    pd.DataFrame(events).to_csv("e.csv")
    return lambda: pb.fit_double_beta(events="e.csv", partitions="p.csv", window=[1930, 2190])


def _workspace(channels: int, systematics: int) -> str:
    def sample(name: str, size: float) -> dict[str, Any]:
        nominal = size * RNG.uniform(0.5, 1.5, 9)
        shifts = nominal * RNG.normal(0, 0.01, (systematics, 9))
        sides = [{"hi_data": [*nominal + s], "lo_data": [*nominal - s]} for s in shifts]
        own = [{"name": f"s{k}", "type": "histosys", "data": d} for k, d in enumerate(sides)]
        own += [{"name": "mu", "type": "normfactor"}] * (name == "p0")
        return {"name": name, "data": [*nominal], "modifiers": own}

    made = [
        {"name": f"c{c}", "samples": [sample(f"p{k}", 20) for k in range(4)]}
        for c in range(channels)
    ]
    counts = [
        {"name": c["name"], "data": np.sum([s["data"] for s in c["samples"]], 0).tolist()}
        for c in made
    ]
    content = {"channels": made, "observations": counts}
    Path("w.json").write_text(
        json.dumps(content | {"measurements": [{"name": "m", "config": {"poi": "mu"}}]})
    )
    return "w.json"


def workspace() -> Work:
    """Read a workspace of 20 MB."""
    from pdfbayes.models.template.inputs import TemplateSettings, read

    file = _workspace(40, 280)
    return lambda: read(TemplateSettings.parse({"workspace": file})).arguments


def template() -> Work:
    """Fit 90 bins with 600 systematics."""
    file = _workspace(10, 600)
    return lambda: pb.fit_templates(file, ess=400)


def curve() -> Work:
    """Fit a histogram of 1000 bins."""
    histogram = np.histogram(RNG.exponential(2, 100_000), 1000, (0, 10))
    priors = {"amplitude": {"Uniform": [0, 1e6]}, "length": {"Uniform": [0.1, 10]}}
    return lambda: pb.fit_histogram("exponential", histogram, priors)


def b_decays() -> Work:
    """Fit ten copies of the 59 measurements, with errors that make up for it."""
    from pdfbayes.io.quoted.table import read_measurements
    from pdfbayes.models.b_decays.polynomials import MEASUREMENTS
    from pdfbayes.stats.two_sided import sides

    quoted = read_measurements(MEASUREMENTS)
    columns = {"observable": quoted.quantity, "value": quoted.value}
    table = pd.DataFrame(columns | {"stat": sides(quoted.errors)[0] * 10**0.5})
    pd.concat([table] * 10).to_csv("m.csv", index=False)
    return lambda: pb.fit_b_decays(measurements="m.csv")


CASES = [
    table,
    workbook,
    matrix,
    hepdata,
    workspace,
    combination,
    rows_200,
    rows_2000,
    double_beta,
    template,
    curve,
    b_decays,
]

if __name__ == "__main__":
    named = {case.__name__: case for case in CASES}
    if sys.argv[1:2] == ["--case"]:
        work, began = named[sys.argv[2]](), time.perf_counter()
        cpu = time.process_time()
        state = "" if getattr(work(), "converged", True) else ", NOT CONVERGED"
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(
            f"{named[sys.argv[2]].__doc__} {time.perf_counter() - began:.1f} s, "
            f"{time.process_time() - cpu:.1f} CPU s, {peak:.2f} GB{state}"
        )
    for name in [] if "--case" in sys.argv else sys.argv[1:] or named:
        with tempfile.TemporaryDirectory() as folder:
            line = [sys.executable, Path(__file__).absolute(), "--case", name]
            subprocess.run(
                line, cwd=folder, env=os.environ | {"PDFBAYES_CACHE": folder}, check=False
            )
