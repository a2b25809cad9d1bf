"""What each stage of a chain did to one row of logits: the result of `SamplerChain.explain`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pysample.reports.tables import Table, percent

TokenText = Callable[[int], str]
"""Gives the text of a token id, as `tokenizer.decode` or `pieces.__getitem__` does."""


@dataclass(frozen=True, eq=False)
class StageReport:
    """The candidates as one stage left them."""

    name: str
    tokens_left: int
    entropy_bits: float
    mass_kept: float  # the share of the input's probability that the survivors held
    top_ids: NDArray[np.int64]  # likeliest first
    top_probs: NDArray[np.float64]

    def to_dict(self, token_text: TokenText | None = None) -> dict[str, Any]:
        """The figures and leaders, without the name, as values that `json.dumps` takes."""
        return {
            "tokens_left": self.tokens_left,
            "entropy_bits": self.entropy_bits,
            "mass_kept": self.mass_kept,
            "top": [
                token_dict(token, prob, token_text)
                for token, prob in zip(self.top_ids.tolist(), self.top_probs.tolist(), strict=True)
            ],
        }


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """A report on the input, then one for each stage that ran. Prints, and displays in a notebook, as a table."""

    stages: tuple[StageReport, ...]

    def table(self, token_text: TokenText | None = None) -> Table:
        """One row a stage. With `token_text`, tokens appear as their text in place of their id."""
        return report_table("stage", [stage.name for stage in self.stages], self.stages, token_text)

    def to_dict(self, token_text: TokenText | None = None) -> dict[str, Any]:
        """The same as values that `json.dumps` takes."""
        return {"stages": [{"name": stage.name, **stage.to_dict(token_text)} for stage in self.stages]}

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table().html()


def token_dict(token: int, prob: float, token_text: TokenText | None) -> dict[str, Any]:
    return {"id": token, **({"text": token_text(token)} if token_text else {}), "prob": prob}


def token_label(token: int, token_text: TokenText | None) -> str:
    """A token's text in quotes, so that its spaces show, or else its id."""
    return repr(str(token_text(token))) if token_text else f"#{token}"


def report_table(
    heading: str, labels: Sequence[str], reports: Sequence[StageReport], token_text: TokenText | None
) -> Table:
    """A row for each report, under its label, with a column for each place among the leaders."""
    places = max(len(report.top_ids) for report in reports)
    rows = []
    for label, report in zip(labels, reports, strict=True):
        leaders = [
            f"{token_label(token, token_text)} {percent(prob):>5}"
            for token, prob in zip(report.top_ids.tolist(), report.top_probs.tolist(), strict=True)
        ]
        figures = [f"{report.tokens_left:,}", f"{report.entropy_bits:.2f} bits", percent(report.mass_kept)]
        rows.append([label, *figures, *leaders, *[""] * (places - len(leaders))])
    header = [heading, "tokens", "entropy", "mass kept", *(f"top {place + 1}" for place in range(places))]
    return Table(header, rows, "<" + ">" * (len(header) - 1))
