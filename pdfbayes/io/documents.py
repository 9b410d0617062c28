"""YAML and JSON files, within limits on their depth and on what their aliases expand to."""

import json
import math
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import yaml

from pdfbayes.errors import InputError
from pdfbayes.io.files import check_limit, read_bytes, read_text
from pdfbayes.types import PyTree

MAX_DEPTH = 50
MAX_MARKS = 3_000_000  # commas, colons and lines of YAML; there is about one for each value
MAX_REPEATED = 1_000_000  # values that aliases stand for
_INT, _FLOAT = "tag:yaml.org,2002:int", "tag:yaml.org,2002:float"
_SIGNS = "-+−"


class _Loader(yaml.CSafeLoader):
    """Reads numbers as people mean them: YAML 1.1 has 1e-3 for text, 010 for 8 and 1:30 for 90."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [pair for pair in pairs if not pair[0].endswith(("int", "float", "timestamp"))]
        for first, pairs in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }


def _digits(node: yaml.Node) -> str:
    return re.sub(r"\.(?=inf|nan)", "", node.value.lower().replace("−", "-"))


for _tag, _pattern in (
    (_INT, "[0-9][0-9_]*"),
    (_FLOAT, rf"([0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(e[{_SIGNS}]?[0-9]+)?|\.inf|\.nan"),
):
    _Loader.add_implicit_resolver(
        _tag, re.compile(f"[{_SIGNS}]?({_pattern})$", re.I), [*_SIGNS, *".0123456789"]
    )
_Loader.add_constructor(_INT, lambda _, node: int(_digits(node)))
_Loader.add_constructor(_FLOAT, lambda _, node: float(_digits(node)))


def read_yaml(path: Path, *, as_text: bool = False) -> PyTree:
    """Return a file's one document; with `as_text`, every value is left as it is written."""
    return parse_yaml(read_bytes(path), str(path), as_text=as_text)


def parse_yaml(content: bytes | str, source: str, *, as_text: bool = False) -> PyTree:
    """Return the one document in `content`; `source` names it in errors."""
    documents = [each for each in parse_stream(content, source, as_text) if each not in (None, "")]
    if len(documents) > 1:
        raise InputError(f"{source} holds {len(documents)} documents, parted by '---'; give one.")
    return documents[0] if documents else None


def check_yaml_size(origin: Path | str, *contents: bytes) -> None:
    """Refuse at once what would take minutes and gigabytes to parse."""
    marks = sum(content.count(mark) for content in contents for mark in (b",", b":", b"\n"))
    check_limit(origin, marks, MAX_MARKS, "commas, colons and lines of YAML")


def parse_stream(content: bytes | str, source: str, as_text: bool) -> list[PyTree]:
    """Return all the documents in `content`."""
    check_yaml_size(
        source, content.encode(errors="replace") if isinstance(content, str) else content
    )
    try:
        _check_structure(content)
        return list(yaml.load_all(content, yaml.CBaseLoader if as_text else _Loader))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        rows = content.splitlines() if error.problem_mark else []
        tab = error.problem_mark and "\\t" in repr(rows[error.problem_mark.line :][:1])
        hint = " Indent with spaces, not tabs." if tab else ""
        raise InputError(f"{source}{line} is not valid YAML: {error.problem}.{hint}") from None
    except yaml.YAMLError:
        raise InputError(f"{source} is not plain text. Save it in the UTF-8 encoding.") from None
    except (ValueError, TypeError, LookupError, AttributeError) as error:  # a tag that misfits
        raise InputError(f"{source} is not valid YAML: {error}.") from None


@dataclass
class _Open:
    """A list or mapping whose end has not been reached."""

    anchor: str | None
    count_before: int
    keys: set[str] | None
    members: int = 0


def _check_structure(content: bytes | str) -> None:
    """Refuse repeated keys, deep nesting and runaway aliases, before anything is built."""
    stack: list[_Open] = []
    sizes: dict[str | None, int] = {}
    count = repeated = 0
    for event in yaml.parse(content, yaml.CBaseLoader):
        problem = ""
        if isinstance(event, yaml.CollectionEndEvent):
            closed = stack.pop()
            sizes[closed.anchor] = count - closed.count_before
        if not isinstance(event, yaml.NodeEvent):
            continue
        count += 1
        if stack:
            parent = stack[-1]
            parent.members += 1
            if parent.keys is not None and parent.members % 2 and hasattr(event, "value"):
                problem = f"the key '{event.value}' is given twice" * (event.value in parent.keys)
                parent.keys.add(event.value)
        if isinstance(event, yaml.AliasEvent):
            size = sizes.get(event.anchor, 1)
            count, repeated = count + size, repeated + size
            if repeated > MAX_REPEATED or any(each.anchor == event.anchor for each in stack):
                problem = f"its aliases expand to more than {MAX_REPEATED:,} values"
        elif isinstance(event, yaml.CollectionStartEvent):
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            stack.append(_Open(event.anchor, count, set() if is_mapping else None))
            if len(stack) > MAX_DEPTH:
                problem = f"it is nested more than {MAX_DEPTH} deep"
        if problem:
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]


def read_json(path: Path) -> PyTree:
    """Return the content of a JSON file."""

    def mapping(pairs: list[tuple[str, object]]) -> dict[str, object]:
        if len(found := dict(pairs)) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise ValueError(f"the key '{key}' is given twice")
        return found

    text = read_text(path)
    check_limit(path, text.count("[") + text.count("{"), MAX_MARKS, "lists and objects")
    try:
        content = json.loads(text, object_pairs_hook=mapping)
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested more than {MAX_DEPTH} deep.") from None
    level = [content]
    for _ in range(MAX_DEPTH + 1):
        holders = (each for each in level if isinstance(each, dict | list))
        level = [m for each in holders for m in (each.values() if isinstance(each, dict) else each)]
    if level:
        raise InputError(f"{path} is nested more than {MAX_DEPTH} deep.")
    return content


def plain(value: PyTree) -> PyTree:
    """Return `value` in JSON's own types; it has no NaN, so that becomes null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [plain(member) for member in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
