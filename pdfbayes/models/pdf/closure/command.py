"""`pdfbayes closure`: the coverage of a card's fit, on simulated data."""

import json

from pdfbayes.engine.job import Job
from pdfbayes.errors import NOT_CONVERGED, InputError
from pdfbayes.io.documents import plain
from pdfbayes.models.pdf.closure import coverage
from pdfbayes.models.pdf.closure.simulation import TruthSettings
from pdfbayes.models.pdf.settings import PdfSettings


def run(job: Job, n: int, truth: str, understate: list[str], as_json: bool) -> int:
    """Print the coverage, and return the exit status."""
    for item in understate:
        if "=" not in item:
            raise InputError(f"--understate needs SET=FACTOR, as in 'NC e+p 300=3'; got '{item}'.")
    factors = {name.strip(): text for name, text in (item.rsplit("=", 1) for item in understate)}
    asked = TruthSettings.parse({"partons": truth, "understate": factors})
    if not isinstance(job.settings, PdfSettings):
        raise InputError("A closure test needs a card with 'model: pdf'.")
    result = coverage.run(n, asked.model_dump(), job.settings, job.options, progress=None)
    record = {"n": n, "truth": truth, "understate": asked.understate} | {
        "not_converged": (~result.converged).sum(),
        "summary": result.summary().to_dict("index"),
        "by_quantity": result.by_quantity().to_dict("index"),
        "card": job.card,
    }
    print(json.dumps(plain(record), indent=1) if as_json else result)
    return 0 if result.converged.all() else NOT_CONVERGED
