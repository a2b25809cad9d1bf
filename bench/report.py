"""Results as plain values, which are saved as JSON and shown as tables."""

import json
import platform
import re
from importlib import metadata
from itertools import chain
from pathlib import Path
from typing import Any, TypedDict

import pysample
from pysample.reports.tables import Table, printable


class Section(TypedDict):
    title: str
    rows: list[dict[str, Any]]  # from column to text, a number, or None where there is nothing to time


def machine() -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    facts = {
        "cpu": named[1] if named else platform.processor() or platform.machine(),
        "isa": pysample.isa(),
        "system": platform.system(),
        "python": platform.python_version(),
    }
    for package in ("pysample", "numpy", "llama-cpp-python", "transformers", "torch"):
        facts[package] = next((found.version for found in metadata.distributions(name=package)), "not installed")
    return facts


def cell(value: str | float | None) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def render(section: Section, markdown: bool) -> str:
    rows = section["rows"]
    sides = "".join("<" if isinstance(value, str) else ">" for value in rows[0].values())
    table = Table(list(rows[0]), [[cell(value) for value in row.values()] for row in rows], sides)
    if markdown:
        heading = Table([section["title"]], [], "<").markdown().splitlines()[0][2:-2]  # escaped like a cell
        return f"### {heading}\n\n{table.markdown()}\n"
    return f"{printable(section['title'])}\n\n{table}\n"


def show(title: str, rows: list[dict[str, Any]]) -> None:
    """Print a table as Markdown, for a benchmark that runs on its own."""
    print(render(Section(title=title, rows=rows), markdown=True), flush=True)


def about(results: dict[str, Any]) -> Section:
    return Section(title="Setup", rows=[{"part": name, "used": value} for name, value in results["machine"].items()])


def load(path: Path) -> dict[str, Any]:
    try:
        results: dict[str, Any] = json.loads(path.read_bytes())
        for section in chain([about(results)], *results["suites"].values()):
            render(section, markdown=False)  # whatever can be shown has the right shape
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not JSON as `python -m bench` saves it: {error}") from None
    return results


def suite(results: dict[str, Any], name: str) -> list[Section]:
    if name not in results["suites"]:
        raise ValueError(f"These results hold no suite {name!r}, only {', '.join(results['suites'])}.")
    return list(results["suites"][name])
