"""The NumPyro program of the parton fit."""

import numpyro
import numpyro.distributions as dist

from pdfbayes.models.pdf.biases import Biases
from pdfbayes.models.pdf.forms import Form
from pdfbayes.models.pdf.forms.residual import SHAPE
from pdfbayes.models.pdf.likelihood import Likelihood
from pdfbayes.models.pdf.linked import Linked
from pdfbayes.models.pdf.positivity import violations
from pdfbayes.models.pdf.priors import Priors
from pdfbayes.physics.xgrid import GRID


def pdf_model(
    form: Form, priors: Priors, likelihood: Likelihood, biases: Biases | None, linked: Linked | None
) -> None:
    """Parton distributions, α_s and systematic biases, given measured cross sections.

    `pdfbayes.models.pdf.prepare` makes the arguments. `biases` are those with errors on their
    errors, and `linked` those of uncertain correlation. The rest are integrated out exactly.
    """
    parameters = numpyro.sample("form", priors.form.distribution(form.shear))

    residual = None
    if priors.residual_sd is not None:
        coefficients = dist.Normal(0.0, priors.residual_sd).expand(SHAPE).to_event(2)
        residual = numpyro.sample("residual", coefficients)

    alpha_s = likelihood.alpha_s[0]
    if priors.alpha_s is not None:
        low, high = likelihood.alpha_s[0], likelihood.alpha_s[-1]  # the range of the tables
        alpha_s = numpyro.sample(
            "alpha_s", dist.TruncatedNormal(*priors.alpha_s, low=low, high=high)
        )

    xf = form.xf(parameters, residual, GRID.nodes)
    if priors.positivity is not None:
        numpyro.factor("positivity_prior", -(violations(priors.positivity, xf) ** 2).sum() / 2)

    theory = likelihood.amplitudes(xf, alpha_s)
    if linked is not None:
        theory += linked.sample(misfit=likelihood.data - theory)

    bias = None
    if biases is not None:
        bias = numpyro.sample("bias", biases.prior(centre=likelihood.biases.mean(theory)))
    numpyro.factor("likelihood", -likelihood.chi2(theory, bias) / 2)
