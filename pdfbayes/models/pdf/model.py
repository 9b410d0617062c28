"""The fit of parton distributions, as it is written on paper."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float

from pdfbayes.models.pdf.forms import Form
from pdfbayes.models.pdf.forms.residual import SHAPE
from pdfbayes.models.pdf.priors import Priors, violations
from pdfbayes.models.pdf.sources import Sources
from pdfbayes.models.pdf.theory import Numbers, Theory
from pdfbayes.physics.xgrid import GRID


def parton_model(
    form: Form,
    priors: Priors,
    theory: Theory,
    sources: Sources,
    shifts: Float[Array, "point source"],
    errors: Float[Array, "point"],
    measured: Float[Array, "point"] | None = None,
) -> None:
    """Parton distributions and α_s from cross sections whose systematic errors are uncertain.

        d_i ~ Normal(t_i(xf, α_s) + Σ_j shifts_ij b_j, errors_i)
        b_j ~ Normal(0, s_j),   s_j ~ Gamma(mean 1, sd σ_j)

    σ_j is the error on the error of source j (Cowan, "Bayesian statistical methods for parton
    analyses", DIS 2006). A source whose correlation between data sets is uncertain has a bias in
    each; they share s, and have the correlation ρ ~ Beta. Multiplicative `errors` and `shifts` are
    scaled by a fixed prediction t₀, and not by the data (Ball et al., arXiv:0912.2276).
    """
    xf, alpha_s = sample_partons(form, priors, theory.alpha_s)
    expected = theory(xf, alpha_s)

    if len(sources.group):
        s = jnp.ones(len(sources.group))
        if sources.error_on_error.any():
            shape = np.maximum(sources.error_on_error, 1e-3) ** -2  # a Gamma needs some width
            s = numpyro.sample("scale", dist.Gamma(shape, shape).to_event(1))[sources.cause]
        prior = dist.Normal(0.0, s).to_event(1)
        if sources.correlations:
            rho = numpyro.sample("correlation", dist.Beta(*sources.beta).to_event(1))
            prior = dist.MultivariateNormal(0.0, jnp.outer(s, s) * sources.correlation(rho))
        expected += shifts @ numpyro.sample("bias", prior)

    with numpyro.plate("point", len(errors)):
        numpyro.sample("measured", dist.Normal(expected, errors), obs=measured)


def sample_partons(
    form: Form, priors: Priors, tabulated: Float[Numbers, "node"]
) -> tuple[Float[Array, "parton x"], Float[Array, ""]]:
    """Return xf at the input scale, and α_s(M_Z) within the range that is `tabulated`.

        xf(x) = N F(x; θ) (1 + r(x)),   r(x) = Σ_k c_k Bernstein_k(√x),   c_k ~ Normal(0, width)

    F is the form, such as HERAPDF2.0's (arXiv:1506.06042), with a normal or log-normal prior on
    each θ, and the sum rules fix N. The prior falls exponentially where xf is negative at 10 GeV².
    """
    theta = numpyro.sample("form", priors.form.distribution(form.shear))
    c = None
    if priors.residual_sd is not None:
        c = numpyro.sample("residual", dist.Normal(0, priors.residual_sd).expand(SHAPE).to_event(2))
    xf = form.xf(theta, c, GRID.nodes)
    if priors.positivity is not None:
        numpyro.factor("positivity_prior", -(violations(priors.positivity, xf) ** 2).sum() / 2)

    if priors.alpha_s is None:
        return xf, jnp.asarray(tabulated[0])
    prior = dist.TruncatedNormal(*priors.alpha_s, low=tabulated[0], high=tabulated[-1])
    return xf, numpyro.sample("alpha_s", prior)
