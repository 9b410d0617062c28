from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import quad_vec

from pdfbayes.physics.collider import (
    PROCESSES,
    drell_yan,
)
from pdfbayes.physics.evolution import X_NODES
from pdfbayes.theory.collider import total
from tests.evolved import toy


def test_drell_yan_agrees_with_another_code():
    # From the expressions in k_factors_dy.cpp of github.com/melli1992/fixed_order_checks.
    for z, log, expected in [
        (0.3, 0.0, (3.7361500089214545, 0.34239032288502835, -0.9468424884047297)),
        (0.8, 1.0, (7.76500480738571, -0.17427448650417854, 1.05315751159527)),
    ]:
        annihilation, compton = drell_yan(log).values()
        found = annihilation.regular(z), compton.regular(z), annihilation.delta
        assert found == pytest.approx(expected)
        assert annihilation.plus == pytest.approx((8 / 3 * log, 16 / 3))


def five_flavours(x):
    light = toy(x)
    return np.concatenate([light, 0.5 * light[[5, 6]], 0.2 * light[[5, 6]]])


def dglap(x):
    """Return d xf / d ln μ² of `five_flavours` at LO, in units of α_s/2π."""
    here = five_flavours(x)
    soft = np.array([6, *[8 / 3] * 10])  # the factor of 1/(1-z)₊

    def integrand(z):
        f = five_flavours(x / z)
        gluon = 6 * (1 / z - 2 + z * (1 - z)) * f[0] + 4 / 3 * (1 + (1 - z) ** 2) / z * f[1:].sum()
        quarks = -4 / 3 * (1 + z) * f[1:] + (z**2 + (1 - z) ** 2) / 2 * f[0]
        return np.array([gluon, *quarks]) + soft * (f - here) / (1 - z)

    virtual = soft * np.log1p(-x) + np.array([23 / 6, *[2] * 10])
    return quad_vec(integrand, x, 1, epsrel=1e-7)[0] + virtual * here


def test_the_corrections_cancel_the_scale_dependence_of_the_born_term():
    xf, slope = (np.array([f(x) for x in X_NODES]).T[..., None] for f in (five_flavours, dglap))
    step = 1e-4  # in ln μ², with α_s/π = 1
    for process in PROCESSES.values():
        born = replace(process, corrections=lambda _: {})
        up, down = (
            total(born, 13600, xf + h / 2 * slope, np.pi * (1 - 23 / 12 * h)) for h in (step, -step)
        )
        higher = replace(process, scale=process.scale * np.exp(0.5))
        change = total(higher, 13600, xf, np.pi) - total(process, 13600, xf, np.pi)
        assert change == pytest.approx(-(up - down) / (2 * step), rel=1e-4)
