"""One table, shown as aligned text, Markdown or HTML. Every cell is text, never markup, in all three."""

import html
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey or hide, such as a newline or an escape code."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def percent(share: float) -> str:
    """A share to one decimal, which reads 0 or 100 only when it is, rounding errors aside."""
    if 0 < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1 - 1e-6:
        return ">99.9%"
    return f"{share:.1%}"


def _columns_taken(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else not unicodedata.combining(char) for char in text)


@dataclass(frozen=True, repr=False)
class Table:
    """Prints as aligned text, and displays as HTML in a notebook."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    alignment: str  # "<" or ">" for each column, as in a format specification

    def __repr__(self) -> str:
        lines = self._cells()
        widths = [max(map(_columns_taken, column)) for column in zip(*lines, strict=True)]

        def pad(cell: str, width: int, side: str) -> str:
            return f"{cell:{side}{width + len(cell) - _columns_taken(cell)}}"

        return "\n".join("  ".join(map(pad, line, widths, self.alignment)).rstrip() for line in lines)

    def markdown(self) -> str:
        """The table in GitHub's Markdown."""
        # An underscore inside a word, as in top_k, is no markup and stays readable.
        markup = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
        header, *rows = ([markup.sub(r"\\\g<0>", cell) for cell in line] for line in self._cells())
        rule = ["---:" if side == ">" else ":---" for side in self.alignment]
        return "\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *rows])

    def html(self) -> str:
        """The table as an HTML fragment."""

        def row(tag: str, cells: list[str]) -> str:
            sides = ("right" if side == ">" else "left" for side in self.alignment)
            inner = "".join(
                f'<{tag} style="text-align: {side}; white-space: pre">{html.escape(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )
            return f"<tr>{inner}</tr>"

        header, *rows = self._cells()
        body = "".join(row("td", cells) for cells in rows)
        # The classes keep a notebook's MathJax from reading the text between two "$" tokens as a formula.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f"<thead>{row('th', header)}</thead><tbody>{body}</tbody></table>"
        )

    _repr_html_ = html

    def _cells(self) -> list[list[str]]:
        return [[printable(cell) for cell in line] for line in [self.header, *self.rows]]
