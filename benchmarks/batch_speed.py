"""Batch fits against their rivals: python benchmarks/batch_speed.py [--pymc PYTHON] [--large].

PYTHON is that of an environment with pymc and nutpie. --large adds the memory of 100,000 fits.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from batch_cases import CASES, case

RIVAL_FITS, ROUNDS = 20, 5


def ours(name: str, count: int, warm: bool) -> dict[str, float]:
    """Time the fits; if `warm`, twice, after a run that loads compiled code and starts workers.

    A rare fit needs another sampler, which a worker loads when it first meets one. With two
    workers that can fall into one of the two timed runs, but not into both.
    """
    import pdfbayes as pb

    model, data, over = case(name, count)
    if warm:
        pb.batch(model, data, over)
    cpu, walls = time.process_time(), []
    for _ in range(1 + warm):
        began = time.perf_counter()
        toys = pb.batch(model, data, over)
        walls.append(time.perf_counter() - began)
    cpu = (time.process_time() - cpu) / len(walls)
    found = {"cpu": cpu, "wall": min(walls), "slower": max(walls)}
    found |= {"failed": int((~toys.converged).sum()), "bytes": toys.dataset.nbytes}
    return found | {"reruns": float(np.mean(toys.samplers != "independence"))}


def numpyro_loop(name: str, draws: int) -> tuple[float, np.ndarray]:
    """Return the CPU-seconds and draws of a loop over MCMC, with the data as traced arguments."""
    model, data, over = case(name, RIVAL_FITS)
    import jax
    from numpyro.infer import MCMC, NUTS

    import pdfbayes.runtime

    pdfbayes.runtime.use_compilation_cache()  # NumPyro compiles parts of every fit anew
    ((key, rows),) = over.items()
    kernel = NUTS(lambda row: model(**data, **{key: row}))
    chain = MCMC(kernel, num_warmup=300, num_samples=draws, progress_bar=False, jit_model_args=True)
    chain.run(jax.random.key(0), rows[0])
    began, found = time.process_time(), []
    for number, row in enumerate(rows):
        chain.run(jax.random.key(number), row)
        found.append(np.column_stack([*chain.get_samples().values()]))
    return time.process_time() - began, np.array(found)


def nutpie_loop(name: str, draws: int, python: str) -> tuple[float, np.ndarray]:
    """Return the same for PyMC with nutpie."""
    _, data, over = case(name, 5 * RIVAL_FITS)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "fits.npz")
        np.savez(
            file, **over, **{key: data[key] for key in ("signal", "background") if key in data}
        )
        subprocess.run(
            [python, "-Wignore", Path(__file__).with_name("batch_nutpie.py"), file, str(draws)],
            check=True,
        )
        with np.load(file) as stored:
            return float(stored["seconds"]), stored["draws"]


def rival(name: str, python: str) -> dict[str, float]:
    """Time a rival, whose chains are as long as gives its median fit a bulk ESS of about 400."""
    draws = {"average": 550 if python else 450, "binned": 950}[name]
    seconds, found = nutpie_loop(name, draws, python) if python else numpyro_loop(name, draws)
    from pdfbayes.stats.diagnostics import diagnose

    ess = diagnose(found.swapaxes(0, 1)[None]).ess_bulk.min(axis=1)
    return {"rate": len(found) / seconds, "ess": float(np.median(ess))}


def measured(cores: int, cache: str, *call: object, watch: bool = False) -> dict[str, float]:
    """Run a function of this file in a process of its own. To `watch` its memory takes CPU time."""
    allowed, peak = sorted(os.sched_getaffinity(0))[:cores], 0
    process = psutil.Popen(
        [sys.executable, __file__, "--call", json.dumps(call)],
        stdout=subprocess.PIPE,
        env=os.environ | {"PDFBAYES_CACHE": cache, "JAX_PLATFORMS": "cpu"},
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )
    while watch and process.poll() is None:
        with contextlib.suppress(psutil.Error):  # libraries that processes share count once
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        time.sleep(1)
    return json.loads(process.communicate()[0].splitlines()[-1]) | {"memory": peak / 1e9}


def compare(name: str, cache: str, pymc: str | None) -> None:
    """Print one case's figures. The programs take turns, as a shared machine's speed drifts."""
    cold = measured(2, cache, "ours", name, 10_000, False, watch=True)
    print(
        f"{name}, on two cores from an empty cache: {cold['wall']:.0f} s, {cold['memory']:.2f} GB, "
        f"{cold['reruns']:.1%} rerun, {cold['failed']} failed",
        flush=True,
    )
    rounds = []
    for _ in range(ROUNDS):
        two, one = (measured(cores, cache, "ours", name, 10_000, True) for cores in (2, 1))
        rate = 10_000 / one["cpu"]
        row = {"fits per CPU-second": rate, "two cores over one": one["wall"] / two["wall"]}
        row["  in the slower runs"] = one["slower"] / two["slower"]
        for label, python in {"NumPyro": "", "nutpie": pymc}.items():
            if python is not None:
                other = measured(1, cache, "rival", name, python)
                row |= {f"{label}'s ESS": other["ess"], f"{label}'s rate": other["rate"]}
                row[f"ours over {label}"] = rate / other["rate"]
        rounds.append(row)
    for label in rounds[0]:
        low, median, high = np.quantile([row[label] for row in rounds], [0, 0.5, 1])
        print(f"  {label:22}{median:8.2f}, from {low:.2f} to {high:.2f}", flush=True)


def main() -> None:
    """Print the rates and their ratios."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pymc")
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--call", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.call:
        function, *arguments = json.loads(options.call)
        return print(json.dumps({"ours": ours, "rival": rival}[function](*arguments)))
    with tempfile.TemporaryDirectory() as cache:
        for name in CASES:
            compare(name, cache, options.pymc)
        if options.large:
            for count in (10_000, 100_000):
                found = measured(2, cache, "ours", "average", count, False, watch=True)
                print(
                    f"{count} fits: {found['memory']:.2f} GB with {found['bytes'] / 1e9:.2f} "
                    f"GB of summaries, {found['wall']:.0f} s, {found['failed']} failed"
                )
    return None


if __name__ == "__main__":
    main()
