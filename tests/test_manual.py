import re
from pathlib import Path

import numpy as np
import pytest

import pdfbayes as pb

ROOT = Path(__file__).parents[1]
PAGES = {
    path.name: "\n".join(blocks)
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall("```python\n(.*?)```", path.read_text(encoding="utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run_and_converge(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(PAGES[page], names)
    results = [each for each in names.values() if isinstance(each, pb.Fit | pb.Toys)]
    assert results
    assert all(np.all(each.converged) for each in results)


def test_every_public_name_is_listed_and_every_link_leads_somewhere():
    listed = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in pb.__all__ if f"`{name}`" not in listed] == []
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            titles = re.findall("^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
