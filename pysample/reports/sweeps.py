"""Vary one setting of a chain, and see what is left of one row of logits at each value."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pysample.reports.explanation import StageReport, TokenText, report_table
from pysample.reports.tables import Table

if TYPE_CHECKING:
    from pysample.chain import SamplerChain


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The whole chain's outcome for each value of a setting. Prints, and displays in a notebook, as a table."""

    setting: str
    values: tuple[float, ...]
    reports: tuple[StageReport, ...]  # the last stage's, one for each value

    def table(self, token_text: TokenText | None = None) -> Table:
        """One row a value. With `token_text`, tokens appear as their text in place of their id."""
        return report_table(self.setting, [f"{value:.10g}" for value in self.values], self.reports, token_text)

    def to_dict(self, token_text: TokenText | None = None) -> dict[str, Any]:
        """The same as values that `json.dumps` takes."""
        pairs = zip(self.values, self.reports, strict=True)
        return {"setting": self.setting, "points": [{"value": value, **r.to_dict(token_text)} for value, r in pairs]}

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table().html()


def sweep(chain: "SamplerChain", logits: Any, setting: str, values: Iterable[float], *, top: int = 3) -> Sweep:
    """Run `chain` on `logits` once for each of the `values` of a numeric `setting`, and keep `top` leaders of each.

    The other settings, the history and XTC's next coin are the chain's own, and the chain is left as it was.
    """
    plain = tuple(value.item() if isinstance(value, np.generic) else value for value in values)
    if not plain or not all(isinstance(value, int | float) for value in plain):
        raise ValueError(f"a sweep needs one or more numbers as the values of {setting}, not {list(plain)!r}")
    reports = []
    for value in plain:
        variant = chain.copy()
        change: dict[str, Any] = {setting: value}
        variant.update(**change)
        reports.append(variant.explain(logits, top=top).stages[-1])
    return Sweep(setting, plain, tuple(reports))
