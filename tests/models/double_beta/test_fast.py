import jax
import numpy as np
import pytest
from numpyro.infer.util import compute_log_probs

from pdfbayes.models.double_beta.fast import fast_model, prepare
from pdfbayes.models.double_beta.fitting import source
from pdfbayes.models.double_beta.model import double_beta_model
from tests.models.double_beta.searches import EVENTS, inputs_of


@pytest.mark.parametrize("shape", ["flat", "exponential"])
def test_it_is_the_written_density_also_when_padded_or_split_by_energy(own, shape):
    more = "detector,start,end,exposure,efficiency,efficiency_sigma,width,width_sigma,bias,"
    more += "bias_sigma,background,efficiency_group_name,frac,tau\n"
    more += "C,0,20,30,0.5,0.02,1,0.1,0,0.2,x,g,0,1\nA,0,10,60,0.6,0.06,1.5,0.3,0.4,0.5,x,h,0.2,1\n"
    more += "B,0,20,40,0.7,0.05,1,0.1,0,0.2,y,g,0,1\n"
    inputs, rng = inputs_of(**own(EVENTS, more), background=shape), np.random.default_rng(0)
    data, pointwise, differences = inputs.arguments, source(inputs).pointwise, []
    padded = data | {"events": prepare(inputs.partitions, inputs.partition, inputs.energy, (8, 16))}

    @jax.jit
    def terms(values, bias, width):
        def at(model, data, rows):
            pulls = {"bias_pull": bias[rows], "width_pull": width[rows]}
            return compute_log_probs(model, (), data, values | pulls)[0]

        # The first partition has no event, and so no pulls in the fast program.
        return (
            at(double_beta_model, data, np.arange(3))["events"],
            at(fast_model, data, np.arange(1, 3))["likelihood"],
            at(fast_model, padded, np.arange(1, 9) % 3)["likelihood"],
            at(pointwise.model, pointwise.data, np.arange(1, 3))["events"],
        )

    for _ in range(4):
        values = {"signal": rng.uniform(0, 30), "background": rng.uniform(0, 1e-3, 2)}
        values |= {"slope": rng.normal(size=2), "efficiency_pull": rng.normal(size=2)}
        written, *fast, split = map(float, terms(values, *rng.uniform(-2, 2, (2, 3))))
        assert fast == pytest.approx([written] * 2, abs=1e-9)
        differences.append(written - split)
    assert differences == pytest.approx([3 * np.log(60) + 2 * np.log(40) - np.log(12)] * 4)
