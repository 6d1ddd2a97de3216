"""Run the manual's code, and hold it to the output that the manual shows."""

import re
from pathlib import Path

import pytest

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
