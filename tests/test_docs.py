"""Runs the Python in the README and the manual, a page at a time."""

import re
from pathlib import Path

import pytest

from pysample.settings import SETTINGS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S)


def text_of(page):
    return page.read_text(encoding="utf-8")


def with_marks(page):
    return pytest.param(page, id=page.name, marks=[pytest.mark.model] * ("from_pretrained" in text_of(page)))


@pytest.mark.parametrize("page", [with_marks(page) for page in PAGES if PYTHON.search(text_of(page))])
def test_code_runs_and_prints_what_is_shown(page, tmp_path, monkeypatch, capsys):
    for needs in re.findall(r"<!-- needs: (.*?) -->", text_of(page)):
        for package in needs.split(","):
            pytest.importorskip(package.strip())
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code, shown in PYTHON.findall(text_of(page)):
        exec(compile(code, page.name, "exec"), namespace)
        printed = capsys.readouterr().out
        assert not shown or printed.split() == shown.split()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", re.sub(r"```.*?```", "", text_of(page), flags=re.S))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_setting_is_documented():
    manual = "".join(map(text_of, PAGES))
    assert [name for name in SETTINGS if f"`{name}" not in manual] == []
