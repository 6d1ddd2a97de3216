"""Run the manual's code, and hold it to the output that the manual shows."""

import inspect
import re
from pathlib import Path

import pytest

import mlefit as ml

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text()
]
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)


def words(text):
    """The number of steps may differ with rounding, and so between machines."""
    return re.sub(r"\d+ steps?", "", text).split()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_prints_what_it_shows(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a page may save a figure
    names = {}
    for code, shown in EXAMPLE.findall(page.read_text()):
        exec(code, names)
        printed = capsys.readouterr().out
        assert not shown or words(printed) == words(shown)


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text()
    names = [f"ml.{name}" for name in ml.__all__] + [f"ml.plot.{name}" for name in ml.plot.__all__]
    names += [f"`{name}" for name in dir(ml.Fit) + dir(ml.Fits) if not name.startswith("_")]
    names += [f"`{name}" for name in list(inspect.signature(ml.fit).parameters)[3:]]
    assert not [name for name in names if not re.search(rf"{re.escape(name)}\b", reference)]


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
