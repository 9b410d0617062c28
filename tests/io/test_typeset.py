import io
import re
import shutil
import subprocess

import pandas as pd
import pytest

import pdfbayes as pb
from pdfbayes.io.typeset import Table
from pdfbayes.stats.estimate import Estimate


def test_monte_carlo_errors_stand_only_in_labelled_columns(tmp_path):
    pieces = [(Estimate(-2.04, 0.1), Estimate(-1, 0.1)), (Estimate(1, 0.02), Estimate(2, 0.02))]
    cells = {"limit": [Estimate(2.30258e-26, 3e-28)], "range": [pieces], "n": [12345678]}
    table = Table(pd.DataFrame(cells, index=["rate"], dtype=object), "NOT CONVERGED")
    shown = ["2.30e-26", "[-2.0, -1.0] ∪ [1.00, 2.00]", "12345678"]
    assert table.texts().loc["rate"].tolist() == shown
    assert r"rate & $2.30 \times 10^{-26}$ & [$-2.0$, $-1.0$] $\cup$" in " ".join(
        table.to_latex().split()
    )
    errors = table.mc_errors().texts().loc["rate"]
    assert errors[["MC error of limit", "MC error of range low 2"]].tolist() == ["3e-28", "0.02"]
    row = pd.read_csv(io.StringIO(table.to_csv()), index_col=0, float_precision="round_trip")
    assert row.loc["rate", ["limit", "limit MC error"]].tolist() == [2.30258e-26, 3e-28]
    assert row.loc["rate", ["range low", "range high 2 MC error"]].tolist() == [-2.04, 0.02]
    for suffix in ("md", "tex", "csv", "html", "txt"):
        table.save(tmp_path / f"table.{suffix}")
        text = (tmp_path / f"table.{suffix}").read_text(encoding="utf-8")
        assert "NOT CONVERGED" in text
        assert not re.search(r"\d\(\d|±|\\pm", text)
    with pytest.raises(pb.InputError, match="already exists"):
        table.save(tmp_path / "table.md")
    with pytest.raises(pb.InputError, match="suffix"):
        table.save(tmp_path / "table.xlsx")


def test_names_stay_text_in_every_format():
    names = ["<script>", "$x_1", "a|b", "a_b%", "=SUM(A1)", "χ²"]
    table = Table(pd.DataFrame([names] * len(names), index=names, columns=names))
    assert "<script>" not in table._repr_html_() + table.to_markdown()
    assert table.to_markdown().count(r"a\|b") == table.to_markdown().count(r"\$x\_1") == 8
    for text in (r"\$x\_1", r"a\_b\%", r"a\textbar{}b", r"{<}script", r"{\chi}$^2$"):
        assert table.to_latex().count(text) == 8
    assert table.to_csv().count("'=SUM(A1)") == table.to_csv().count("=SUM") == 8


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_without_packages(tmp_path):
    names = ["[a]", "*b", r"\input{x} ~^&%$#_<>|", "αβγδεζηθικλμνξπρστυφχψω ΓΔΘΛΞΠΣΥΦΨΩ"]
    names += ["±×≤≥≈→√∞−ℓ", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻₀₁₂₃₄₅₆₇₈₉"]
    cells = pd.DataFrame({name: [[(Estimate(2e-26, 1e-28), float("inf"))], name] for name in names})
    tables = [Table(frame, " ".join(names)).to_latex() for frame in (cells, cells.T)]
    page = [r"\documentclass{article}\begin{document}", *tables, r"\end{document}"]
    (tmp_path / "page.tex").write_text("\n".join(page), encoding="ascii")
    command = ["pdflatex", "-halt-on-error", "page.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
