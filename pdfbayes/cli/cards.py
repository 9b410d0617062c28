"""Cards: the YAML files that describe a fit, and the built-in examples of them."""

from collections.abc import Sequence
from pathlib import Path

from pdfbayes.errors import InputError, beside, unknown
from pdfbayes.io.documents import parse_yaml, read_yaml
from pdfbayes.registry import examples
from pdfbayes.types import Json


def example(name: str) -> Path:
    """Return the card of one built-in example."""
    if name.lower() not in examples():
        raise InputError(unknown("example", name, examples()))
    return examples()[name.lower()]


def locate(name: str) -> Path:
    """Return the file called `name`, or else the card of that example."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if name.lower() not in examples() and (path.suffix or path.name != name or path.exists()):
        advice = "." if beside(path) else ". 'pdfbayes init NAME' writes an example to edit."
        raise InputError(f"There is no card file {name}{beside(path)}{advice}")
    return example(name)


def read(path: Path, overrides: Sequence[str]) -> Json:
    """Return a card's content, with each KEY=VALUE of `overrides` put in."""
    card = read_yaml(path)
    if not isinstance(card, dict):
        raise InputError(f"{path} must hold lines of the form 'key: value', such as 'model: pdf'.")
    return changed(card, overrides)


def changed(card: Json, overrides: Sequence[str]) -> Json:
    """Put each KEY=VALUE of `overrides` into the card, and return it."""
    for override in overrides:
        dotted, equals, text = override.partition("=")
        if not (equals and dotted.strip()):
            raise InputError(f"--set needs KEY=VALUE, as in q2_min=10, but got '{override}'.")
        *outer, last = dotted.strip().split(".")
        section = card
        for name in outer:
            key = _spelling(name, section)
            if not isinstance(section.get(key), dict):
                section[key] = {}
            section = section[key]
        section[_spelling(last, section)] = parse_yaml(text, f"--set {override}")
    return card


def _spelling(name: str, section: Json) -> str:
    return next((key for key in section if str(key).lower() == name.lower()), name)
