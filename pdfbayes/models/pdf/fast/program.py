"""The program that is sampled."""

import jax.numpy as jnp
import numpyro

from pdfbayes.models.pdf.fast.biases import Biases, Linked
from pdfbayes.models.pdf.fast.likelihood import Likelihood
from pdfbayes.models.pdf.forms import Form
from pdfbayes.models.pdf.model import sample_partons
from pdfbayes.models.pdf.priors import Priors


def pdf_model(
    form: Form, priors: Priors, likelihood: Likelihood, biases: Biases | None, linked: Linked | None
) -> None:
    """`parton_model` with the scale factors and the normal biases integrated out, and compressed.

    `pdfbayes.models.pdf.prepare` makes the arguments. `biases` are those with errors on their
    errors, and `linked` those of uncertain correlation. The evidence is that of `parton_model`.
    """
    tabulated = likelihood.theory.alpha_s
    xf, alpha_s = sample_partons(form, priors, tabulated)
    theory = likelihood.theory(xf, alpha_s)
    if linked is not None:
        theory += linked.sample(misfit=likelihood.data - theory)
    bias = None
    if biases is not None:
        bias = numpyro.sample("bias", biases.prior(centre=likelihood.biases.mean(theory)))
    # Another prior may reach beyond the tables, which are never extrapolated.
    inside = (tabulated[0] <= alpha_s) & (alpha_s <= tabulated[-1])
    log_norm = jnp.where(inside, likelihood.log_norm, -jnp.inf)
    numpyro.factor("likelihood", log_norm - likelihood.chi2(theory, bias) / 2)
