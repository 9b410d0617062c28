"""Running the engine on a prepared parton fit."""

from pdfbayes.engine.fitting import fit_target
from pdfbayes.engine.options import Options
from pdfbayes.engine.result import Fit
from pdfbayes.engine.target.program import Target, make_target
from pdfbayes.models.pdf.model import pdf_model
from pdfbayes.models.pdf.problem import Problem
from pdfbayes.models.pdf.results import groups


def sample(
    problem: Problem, options: Options, progress: bool | None, target: Target | None = None
) -> Fit:
    """Run the engine on a prepared problem, which `target` may hold staged."""
    acceptance = options.acceptance or problem.form.acceptance
    return fit_target(
        target or make_target(pdf_model, problem.arguments),
        options.model_copy(update={"acceptance": acceptance}),
        problem.start,
        groups.labels(problem),
        progress=progress,
    )
