"""The best fit with Gaussian systematics, whose prediction sets the size of the errors."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.optimize import least_squares

from pdfbayes.errors import ModelError
from pdfbayes.models.pdf.covariance import Errors
from pdfbayes.models.pdf.data.observables import Observables
from pdfbayes.models.pdf.forms import Form, residual
from pdfbayes.models.pdf.priors import Priors, violations
from pdfbayes.models.pdf.theory import Theory

_STEP = 1e-7  # of finite differences, in prior widths
_T0_TOLERANCE = 1e-3  # in the errors, as a fraction of themselves
_T0_ITERATIONS = 30
_VARIATIONS = 512
_PRECISION = 1e-7  # of the composites' basis, which must reach from the prior to the best fit


class BestFit(NamedTuple):
    """A minimum of χ² plus the priors' penalty."""

    point: Float[np.ndarray, "parameter"]  # what is normal: of the form, the residual, then α_s
    xf: Float[np.ndarray, "parton x"]
    alpha_s: float
    prediction: Float[np.ndarray, "point"]
    chi2: float
    penalty: float


class Slopes(NamedTuple):
    """Derivatives at a point, with the parameters in prior widths."""

    xf: Float[np.ndarray, "parameter parton x"]
    alpha_s: Float[np.ndarray, "parameter"]
    prediction: Float[np.ndarray, "parameter point"]
    violations: Float[np.ndarray, "parameter constraint"]


@dataclass(frozen=True)
class LeastSquares:
    """The parton fit as a least-squares problem in one vector of parameters."""

    form: Form
    priors: Priors
    observables: Observables

    def iterate_t0(self, root: np.ndarray, start: np.ndarray | None) -> tuple[np.ndarray, ...]:
        """Scale the errors by the last fit's prediction t₀; return the last t₀ and minimum."""
        data = self.observables.data
        t0, point = data.value, self._prior()[0]
        if start is not None:
            t0, point = self._evaluate(start[None]).prediction[0], start
        for _ in range(_T0_ITERATIONS):
            best = self.minimise(Errors.around(data, t0, root), point)
            change = data.ratio(best.prediction) / data.ratio(t0) - 1
            if np.abs(change).max() < _T0_TOLERANCE:
                return t0, best.point
            t0, point = best.prediction, best.point
        raise ModelError(
            "The predictions that scale the errors did not settle, so the form and priors cannot "
            f"describe these data: χ² is {best.chi2:.0f} for {len(t0)} points. Widen the priors."
        )

    def minimise(self, errors: Errors, start: np.ndarray) -> BestFit:
        """Return the minimum nearest to `start`."""
        whiten, (mean, sd), measured = errors.whiten, self._prior(), self.observables.data.value

        def residuals(u: np.ndarray) -> np.ndarray:
            there = self._evaluate(mean + sd * u[None])
            return np.concatenate([whiten(there.prediction[0] - measured), there.violations[0], u])

        def jacobian(u: np.ndarray) -> np.ndarray:
            slopes = self.slopes(mean + sd * u)
            return np.vstack([whiten(slopes.prediction.T), slopes.violations.T, np.eye(len(u))])

        if not np.isfinite(residuals((start - mean) / sd)).all():
            raise ModelError("The predictions are not finite at the means of the form's priors.")
        found = least_squares(residuals, (start - mean) / sd, jacobian, ftol=1e-7, max_nfev=200)
        return self.at(errors, mean + sd * found.x)

    def at(self, errors: Errors, point: np.ndarray) -> BestFit:
        """Describe a minimum that is known."""
        (xf,), (alpha_s,), (prediction,), (below,) = self._evaluate(point[None])
        pulls = errors.whiten(prediction - self.observables.data.value)
        u = self.standardised(point)
        return BestFit(point, xf, float(alpha_s), prediction, pulls @ pulls, below @ below + u @ u)

    def slopes(self, point: np.ndarray) -> Slopes:
        """Return the derivatives at `point`."""
        steps = _STEP * self._prior()[1] * np.eye(len(point) + 1, len(point))
        moved = self._evaluate(point + steps)
        return Slopes(*((values[:-1] - values[-1]) / _STEP for values in moved))

    def standardised(self, point: np.ndarray) -> np.ndarray:
        """Return how many prior widths each parameter is from its prior's centre."""
        mean, sd = self._prior()
        return (point - mean) / sd

    def variations(self, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return xf and α_s at `centre`, and then at points as widely spread as the prior."""
        noise = np.random.default_rng(0).standard_normal((_VARIATIONS, len(centre)))
        noise[0] = 0
        xf, alpha_s = self._unpack(centre + self._prior()[1] * noise)
        finite = np.isfinite(xf).all(axis=(1, 2))
        return xf[finite], alpha_s[finite]

    @functools.cached_property
    def theory(self) -> Theory:
        """The theory of each point; convolving a grid anew at each step would take minutes."""
        return Theory.of(self.observables, self.variations(self._prior()[0])[0], _PRECISION)

    def _prior(self) -> np.ndarray:
        """Return the mean and standard deviation of each parameter."""
        blocks = [np.array([self.priors.form.centre, self.priors.form.width])]
        if self.priors.residual_sd is not None:
            blocks.append(np.outer([0, self.priors.residual_sd], np.ones(residual.SHAPE)))
        if self.priors.alpha_s is not None:
            blocks.append(np.array(self.priors.alpha_s)[:, None])
        return np.hstack(blocks)

    def _unpack(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size, coefficients, table = len(self.form.priors), None, self.observables.table
        if self.priors.residual_sd is not None:
            coefficients = points[:, size : size + np.prod(residual.SHAPE)]
            coefficients = coefficients.reshape(-1, *residual.SHAPE)
        xf = self.form.on_grid(self.priors.form.values(points[:, :size]), coefficients)
        # With α_s fixed the table has one node, to which this clips whatever it is given.
        return xf, points[:, -1].clip(table.alpha_s[0], table.alpha_s[-1])

    @np.errstate(all="ignore")  # a trial step may overflow, and is then refused
    def _evaluate(self, points: np.ndarray) -> Slopes:
        xf, alpha_s = self._unpack(points)
        below = np.empty((len(xf), 0))
        if self.priors.positivity is not None:
            below = np.asarray(violations(self.priors.positivity, xf))
        return Slopes(xf, alpha_s, np.asarray(self.theory(xf, alpha_s)), below)
