"""Functions in users' own Python files."""

import runpy
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo

from pdfbayes.errors import InputError, unknown
from pdfbayes.settings import located
from pdfbayes.types import PyTree


def named_function(value: object, info: ValidationInfo) -> Callable[..., PyTree] | str:
    """Return a function as it is, or "file.py:name" with the file's absolute path."""
    if callable(value):
        return value
    file, _, name = str(value).rpartition(":")
    if not (file and name.strip().isidentifier()):
        raise ValueError("it must be a file and a function, as in my_model.py:counting")
    return f"{located(Path(file.strip()), info)}:{name.strip()}"


# A function, or in a card "file.py:name"
Function = Annotated[PyTree, AfterValidator(named_function)]


def function_of(given: Callable[..., PyTree] | str) -> Callable[..., PyTree]:
    """Return the function that a validated `Function` stands for."""
    if callable(given):
        return given
    file, _, name = given.rpartition(":")
    return load_function(Path(file), name)


def failure(error: Exception, path: Path) -> str:
    """Finish a sentence on an error in the user's file, with its line if that is known."""
    lines = [
        at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == str(path)
    ]
    reason = str(error).partition("\n")[0].rstrip(".")
    return f"{f' at line {lines[-1]}' if lines else ''}: {type(error).__name__}: {reason}."


def load_function(path: Path, name: str) -> Callable[..., PyTree]:
    """Run the file, as a module and not as a script, and return its function of that name."""
    try:
        names = runpy.run_path(str(path))
    except Exception as error:
        raise InputError(f"{path} cannot be run{failure(error, path)}") from error
    if not callable(names.get(name)):
        own = [
            key for key, value in names.items() if getattr(value, "__module__", "") == "<run_path>"
        ]
        raise InputError(f"{path}: {unknown('function', name, own)}")
    return names[name]
