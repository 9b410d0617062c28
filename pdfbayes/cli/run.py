"""`pdfbayes run`: from a card to a folder of results and a verdict."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, create_model

from pdfbayes import registry
from pdfbayes.cli import cards, folders
from pdfbayes.engine.analysis import Analysis
from pdfbayes.engine.batches.settings import ToySettings
from pdfbayes.engine.options import Options, SamplingOptions
from pdfbayes.engine.result import Fit
from pdfbayes.errors import InputError, quietly
from pdfbayes.io.documents import plain
from pdfbayes.io.typeset import listing
from pdfbayes.report.page import render
from pdfbayes.settings import Settings

NOT_CONVERGED = 3


@dataclass(frozen=True)
class Job:
    """A validated card."""

    name: str
    model: Analysis
    settings: Settings
    options: Options
    toys: ToySettings | None

    @classmethod
    def of(cls, card: dict[Any, Any], folder: Path = Path()) -> "Job":
        """Check a card against the keys of the model that it names; paths start at `folder`."""
        named = [value for key, value in card.items() if str(key).lower() == "model"]
        if not named:
            raise InputError(
                f"The key 'model' is missing. Its choices are: {', '.join(registry.MODELS)}."
            )
        name = str(named[0]).lower()
        model = registry.module(name, "fitting").ANALYSIS
        shared = {"seed": (int, Options.model_fields["seed"]), "model": (str, ...)}
        sampling = create_model(
            "Sampling",
            __base__=SamplingOptions,
            ess=(float, Field(model.settings.ESS, ge=100, le=1e7)),
        )
        fields: dict[str, Any] = shared | {"sampling": (sampling, sampling.parse({}))}
        kind = create_model(
            "Card", __base__=model.settings, toys=(ToySettings | None, None), **fields
        )
        parsed = kind.parse(card, folder)
        values = parsed.model_dump(exclude={"model", "toys"})
        options = Options.parse(values.pop("sampling") | {"seed": values.pop("seed")})
        return cls(name, model, model.settings.parse(values), options, parsed.toys)

    @property
    def card(self) -> dict[str, Any]:
        """The card with every default filled in."""
        sampling = self.options.model_dump()
        shared = {"seed": sampling.pop("seed"), "sampling": sampling}
        shared |= {"toys": self.toys.model_dump()} if self.toys else {}
        return {"model": self.name, **self.settings.model_dump(), **shared}


@contextmanager
def opened(card: str, overrides: Sequence[str]) -> Iterator[Job]:
    """Yield the job of a card or an example, and name it in any error about its content."""
    path = cards.locate(card)
    content = cards.read(path, overrides)
    try:
        yield Job.of(content, Path() if path in cards.examples().values() else path.parent)
    except InputError as error:
        raise InputError(f"{card}{' with --set' if overrides else ''}: {error}") from None


def run(card: str, out: Path | None, overrides: Sequence[str], overwrite: bool) -> int:
    """Run a card, and return the exit status."""
    began = time.perf_counter()
    folder = folders.choose(out, cards.locate(card).stem, overwrite)
    with opened(card, overrides) as job:
        fit = job.model.run(job.settings, job.options, None)
    return _finish(job, fit, folder, overwrite, began)


def combine(
    tables: Sequence[str], out: Path | None, overrides: Sequence[str], overwrite: bool
) -> int:
    """Run the card that combining these files or this PDG identifier stands for."""
    began = time.perf_counter()
    folder = folders.choose(out, Path(tables[0]).stem.replace(":", "-"), overwrite)
    job = Job.of(cards.changed({"model": "combination", "data": [*tables]}, overrides))
    return _finish(job, job.model.run(job.settings, job.options, None), folder, overwrite, began)


def _finish(job: Job, fit: Fit, folder: Path, overwrite: bool, began: float) -> int:
    """Write and print the results."""
    fit.tree.attrs["card"] = json.dumps(plain(job.card))
    report = registry.module(job.name, "report")
    with quietly():
        if hasattr(report, "further_results"):
            fit.tree.attrs["results"] = json.dumps(plain(fit.results | report.further_results(fit)))
        summary = plain(_summary(job, fit))
        notes = summary["results"].get("notes", [])
        texts = {
            folders.SUMMARY: json.dumps(summary, indent=1, allow_nan=False),
            folders.REPORT: render(
                fit, registry.entry(job.name).title, notes, report.sections(fit)
            ),
        }
    folder = folders.write(folder, fit, texts, overwrite)

    print(fit.verdict, end="\n\n")
    if not fit.converged:
        print("Do not quote these numbers:")
    print(listing(fit.highlights, notes))
    print(f"\nFinished in {time.perf_counter() - began:.0f} s. Open {folder / folders.REPORT}")
    return 0 if fit.converged else NOT_CONVERGED


def _summary(job: Job, fit: Fit) -> dict[str, Any]:
    return {
        "format_version": fit.tree.attrs["format_version"],
        "model": job.name,
        "converged": fit.converged,
        "diagnostics": asdict(fit.verdict),
        "results": fit.results,
        "parameters": fit.summary().to_dict("index"),
        "card": job.card,
        "sampling": fit.sampling,
    }
