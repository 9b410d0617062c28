"""The polynomials of the rare B-decay fit, computed with flavio (Straub, arXiv:1810.08132)."""

import itertools
import re
import warnings
from collections.abc import Callable, Mapping

import flavio
import numpy as np
from flavio.physics.bdecays.wilsoncoefficients import wctot_dict

from pdfbayes.types import Json

SCALE = 4.8  # GeV
_RANGES = {"C7": (-1.0, 1.0), "C9": (-10.0, 10.0), "C10": (-10.0, 10.0)}
_IN_FLAVIO = {"C7": "C7eff_bs", "C9": "C9_bsmumu", "C10": "C10_bsmumu"}
_SINGLE = {"Vcb": "Vcb", "Vub": "Vub", "gamma": "gamma", "m_b": "m_b", "m_c": "m_c"}
_SINGLE |= {"m_c_loop": "m_c BVgamma", "f_Bs": "f_Bs"}
# Of each family, the fit keeps the directions that move the measurements most.
_FAMILIES = {
    "Kstar_form_factors": (r"B->K\* BSZ .*", 8),
    "K_form_factors": (r"B->K BSZ .*", 2),
    "hadronic": (r"(B0->K\*0|B\+->K\+) delta_?C.*", 8),
}
_PAIRS = list(itertools.combinations_with_replacement(range(4), 2))
_STEP = 1.5  # standard deviations, at which the parabolas in the nuisances are exact
_CHECKS = 24


def build(errors: Mapping[str, float], tick: Callable[[], object]) -> Json:
    """Return the file's content for the observables that have these smallest measured `errors`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # flavio's caveats about QCD factorisation at 6 GeV²
        return _Builder(errors, tick).content()


class _Builder:
    def __init__(self, errors: Mapping[str, float], tick: Callable[[], object]) -> None:
        self.names, self.errors, self.tick = [*errors], np.array([*errors.values()]), tick
        self.central = flavio.default_parameters.get_central_all()
        total = wctot_dict(flavio.WilsonCoefficients(), "bsmumu", SCALE, self.central)
        self.standard = np.array([total[name].real for name in _IN_FLAVIO.values()])
        self.solutions = np.array([self.standard, [0.47, -3.7, 4.2]])
        np.random.seed(0)  # noqa: NPY002 (flavio draws from NumPy's global generator)
        self.draws = flavio.default_parameters.get_random_all(size=20_000)
        self.draws["m_t"] = np.full(20_000, self.central["m_t"])  # it only shifts C10

    def evaluate(self, coefficients: np.ndarray, moved: Mapping[str, float]) -> np.ndarray:
        """Return every observable, and the rate that it is a fraction of; shape (2, observable)."""
        shifts = coefficients - self.standard
        wilson = flavio.WilsonCoefficients()
        wilson.set_initial(
            dict(zip(("C7_bs", "C9_bsmumu", "C10_bsmumu"), shifts, strict=True)), SCALE
        )
        parameters, known = self.central | moved, {}

        def get(name: str, *q2: float) -> float:
            if (name, q2) not in known:
                known[name, q2] = flavio.Observable[name].prediction_par(parameters, wilson, *q2)
            return known[name, q2]

        self.tick()
        return np.transpose([_observable(name, get) for name in self.names])

    def directions(self) -> tuple[list[str], dict[str, np.ndarray]]:
        """Return the nuisances, and each flavio parameter's change for 1σ of them."""
        blocks = {
            name: ([key], np.std(self.draws[key]) * np.eye(1)) for name, key in _SINGLE.items()
        }
        base = np.concatenate([self.evaluate(c, {})[0] for c in self.solutions])
        for family, (pattern, count) in _FAMILIES.items():
            keys = [k for k in self.draws if re.fullmatch(pattern, k) and np.ptp(self.draws[k]) > 0]
            values, vectors = np.linalg.eigh(np.cov([self.draws[key] for key in keys]))
            root, effects = vectors * np.sqrt(values.clip(0)), []
            for column in 0.1 * root.T:
                moved = {key: self.central[key] + d for key, d in zip(keys, column, strict=True)}
                there = np.concatenate([self.evaluate(c, moved)[0] for c in self.solutions])
                effects.append((there - base) / np.tile(self.errors, 2))
            for number, axis in enumerate(np.linalg.svd(effects)[0].T[:count], 1):
                blocks[f"{family}_{number}"] = keys, (root @ axis)[:, None]
        changes: dict[str, np.ndarray] = {}
        for place, (keys, column) in enumerate(blocks.values()):
            for key, change in zip(keys, column[:, 0], strict=True):
                changes.setdefault(key, np.zeros(len(blocks)))[place] = change
        return [*blocks], changes

    def content(self) -> Json:
        nuisances, changes = self.directions()

        def moved(nu: np.ndarray) -> dict[str, float]:
            return {key: self.central[key] + change @ nu for key, change in changes.items()}

        # Ten points fix a quadratic in three coefficients.
        corners = np.vstack([np.zeros(3), np.eye(3), -np.eye(3), 1 - np.eye(3)]) * [0.5, 4, 4]
        corners += [0.1, 1, -1]  # flavio divides by zero where a rate vanishes
        padded = np.hstack([np.ones((10, 1)), corners])
        inverse = np.linalg.inv(np.transpose([padded[:, i] * padded[:, j] for i, j in _PAIRS]))

        def quadratics(nu: np.ndarray) -> np.ndarray:
            value, rate = np.transpose([self.evaluate(c, moved(nu)) for c in corners], (1, 0, 2))
            return inverse @ np.stack([value * rate, rate])

        rows = [middle := quadratics(np.zeros(len(nuisances)))]
        for step in _STEP * np.eye(len(nuisances)):
            up, down = quadratics(step), quadratics(-step)
            rows += [(up - down) / (2 * _STEP), (up + down - 2 * middle) / (2 * _STEP**2)]
        tables = np.transpose(rows, (3, 1, 0, 2))  # observable, numerator or rate, variation, term

        polynomials, observables = {}, {}
        for name, pair in zip(self.names, tables, strict=True):
            polynomials[name], observables[name] = _rounded(pair[0]), {"numerator": name}
            if not name.startswith("BR"):
                rate = "transverse rate" if name.startswith("AT2") else "rate"
                observables[name]["denominator"] = label = rate + name[name.index("(") :]
                polynomials[label] = _rounded(pair[1])
        factors = ["", *_RANGES]
        return {
            "format_version": 1,
            "about": f"From flavio {flavio.__version__}. C7 is effective; μ = {SCALE} GeV.",
            "coefficients": {
                name: {"range": ends, "standard_model": value}
                for (name, ends), value in zip(_RANGES.items(), self.standard, strict=True)
            },
            "nuisances": nuisances,
            "terms": [f"{factors[i]}*{factors[j]}".strip("*") or "1" for i, j in _PAIRS],
            "variations": ["1", *(name + power for name in nuisances for power in ("", "^2"))],
            "polynomials": polynomials,
            "observables": observables,
            "checks": self.checks(moved, np.array([*changes.values()]), [*changes]),
        }

    def checks(self, moved: Callable, changes: np.ndarray, keys: list[str]) -> dict[str, list]:
        """Return flavio's own values around both solutions, at points that built nothing."""
        rng, size = np.random.default_rng(1), changes.shape[1]
        sample = np.array([self.draws[key] for key in keys])
        sd = sample.std(axis=1)
        # The kept directions are orthonormal under the parameters' covariance.
        projection = (changes.T / sd) @ np.linalg.pinv(np.corrcoef(sample), 1e-12) / sd
        found: dict[str, list] = {"coefficients": [], "nuisances": [], "all_parameters": []}
        for number in range(_CHECKS):
            at = self.solutions[number % 2] + rng.standard_normal(3) * [0.05, 0.5, 0.5]
            everything = {key: values[number] for key, values in self.draws.items()}
            nu = projection @ [everything[key] - self.central[key] for key in keys]
            cases: list[tuple] = [(np.zeros(size), {}), (nu, moved(nu)), (nu, everything)]
            for points, (given, parameters) in zip(found.values(), cases, strict=True):
                values = self.evaluate(at, parameters)[0]
                point = {"at": at, "nuisances": given, "flavio": values}
                points.append({key: _rounded(each) for key, each in point.items()})
        return found


def _observable(name: str, get: Callable[..., float]) -> tuple[float, float]:
    """Return the value of "AFB(B0->K*mumu) 1-6" or the like, and its denominator."""
    kind, decay, bins = re.split(r"[()]", name)
    if not bins:
        if kind == "BR":
            return get(name), 1.0
        return get("S_K*gamma") if kind == "S" else -get(f"ACP({decay})"), get(f"BR({decay})")
    low, high = map(float, bins.split("-"))
    rate = (high - low) * get(f"<dBR/dq2>({decay})", low, high)
    if kind == "AT2":
        return get(f"<P1>({decay})", low, high), rate * (1 - get(f"<FL>({decay})", low, high))
    return (rate, 1.0) if kind == "BR" else (get(f"<{kind}>({decay})", low, high), rate)


def _rounded(values: np.ndarray) -> list:
    """Keep seven digits, and none of the rounding noise."""
    floor = 1e-12 * abs(values).max() * (values.ndim > 1)
    return np.vectorize(lambda v: float(f"{v:.7g}") * (abs(v) > floor))(values).tolist()
