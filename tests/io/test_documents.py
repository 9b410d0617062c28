import numpy as np
import pytest

import pdfbayes as pb
from pdfbayes.io.documents import parse_yaml


def test_yaml_numbers_are_what_people_mean():
    found = parse_yaml("[1e-3, 1E3, −2.5, 010, 1:30, .5, -.inf, 2018-03-01, 1_000]", "x")
    assert found == [1e-3, 1e3, -2.5, 10, "1:30", 0.5, -np.inf, "2018-03-01", 1000]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOMB, "aliases expand"),
        ("&a [*a]", "aliases expand"),
        ("[" * 100_000, "nested more than|nesting depth"),
        ("[" * 60 + "]" * 60, "nested more than"),
        ("a: 1\nb: 2\na: 3", "line 3.*'a' is given twice"),
        ("!!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a:\n\tb: 1", "not tabs"),
    ],
    ids=range(7),
)
def test_yaml_that_is_refused(text, message):
    with pytest.raises(pb.InputError, match=message):
        parse_yaml(text, "x")
