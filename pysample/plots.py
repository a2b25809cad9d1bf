"""Pictures of what a chain does. They need matplotlib, and return a `Figure` to save or to show in a notebook."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pysample.extras import require
from pysample.reports.explanation import StageReport, TokenText, token_label
from pysample.reports.sweeps import Sweep

if TYPE_CHECKING:
    from pysample.chain import SamplerChain

# Okabe and Ito's palette, which stays distinct for colour-blind readers.
_KEPT = "#0072B2"
_ACCENTS = ("#D55E00", "#E69F00", "#CC79A7", "#009E73", "#56B4E9", "#F0E442", "#000000")
_GREY = "#C4C9CE"
_BARS = 44
_LONGEST_LABEL = 18


def plot_stages(chain: "SamplerChain", logits: Any, token_text: TokenText | None = None) -> Any:
    """Draw which tokens each stage of `chain` removes from `logits`, and how the leaders' probabilities move."""
    figure = _figure(height=7.5)
    stages = chain.explain(logits, top=chain.explain(logits, top=0).stages[0].tokens_left).stages
    ranking = stages[0].top_ids
    alive = np.array([np.isin(ranking, stage.top_ids) for stage in stages])
    # A token never comes back, so the number of stages that it survives is the index of the one that removes it.
    removed_by = alive.sum(axis=0)
    cutting = np.unique(removed_by[removed_by < len(stages)]).tolist()
    colours = {index: _ACCENTS[place % len(_ACCENTS)] for place, index in enumerate(cutting)}

    upper, lower = figure.subplots(2, height_ratios=[min(len(stages), 8) + 1, 7])
    _draw_survivors(upper, stages, alive, colours)
    _draw_leaders(lower, stages, removed_by, colours, token_text)
    return figure


def plot_sweep(sweep: Sweep, token_text: TokenText | None = None) -> Any:
    """Draw a sweep's tokens left, entropy and mass kept, and how its leaders share the probability."""
    figure = _figure(height=6.5)
    panels = figure.subplot_mosaic([["tokens", "entropy", "mass"], ["shares"] * 3], height_ratios=[2, 3])
    values, reports = zip(*sorted(zip(sweep.values, sweep.reports, strict=True), key=lambda pair: pair[0]), strict=True)
    counts = [report.tokens_left for report in reports]
    for name, title, heights in [
        ("tokens", "Tokens left", counts),
        ("entropy", "Entropy in bits", [report.entropy_bits for report in reports]),
        ("mass", "Mass kept, %", [100 * report.mass_kept for report in reports]),
    ]:
        panels[name].plot(values, heights, "o-", color=_KEPT, clip_on=False)
        panels[name].set_ylim(0, 1.05 * max(heights) or 1)
        _style(panels[name], title, sweep.setting)
    if max(counts) > 30 * min(counts):
        panels["tokens"].set(ylim=(1, 1.5 * max(counts)), yscale="log")
    else:
        panels["tokens"].locator_params(axis="y", integer=True)
    panels["tokens"].yaxis.set_major_formatter("{x:,.0f}")

    shares = panels["shares"]
    leaders = np.concatenate([report.top_ids for report in reports])
    by_best_share = leaders[np.argsort(-np.concatenate([report.top_probs for report in reports]), kind="stable")]
    places, filled = np.arange(len(reports)), np.zeros(len(reports))
    for token, colour in zip(dict.fromkeys(by_best_share.tolist()), (_KEPT, *_ACCENTS), strict=False):
        share = np.array([100 * report.top_probs[report.top_ids == token].sum() for report in reports])
        shares.bar(places, share, bottom=filled, color=colour, label=_label(token, token_text))
        filled += share
    shares.bar(places, 100 - filled, bottom=filled, color=_GREY, label="the rest")
    shares.set_xticks(places, [f"{value:g}" for value in values])
    shares.set(ylim=(0, 100), ylabel="probability, %")
    _style(shares, "How the distribution moves", sweep.setting)
    for text in shares.legend(frameon=False, reverse=True, loc="center left", bbox_to_anchor=(1, 0.5)).get_texts():
        text.set_parse_math(False)
    return figure


def _draw_survivors(
    axes: Any, stages: tuple[StageReport, ...], alive: NDArray[np.bool_], colours: dict[int, str]
) -> None:
    for index, stage in enumerate(stages):
        band = (index - 0.35, 0.7)
        # Outlines keep a single token visible, however far down the ranking it is.
        axes.broken_barh(_runs(alive[index]), band, color=_KEPT, linewidth=0.5)
        note = f"{stage.tokens_left:,} left"
        if index in colours:
            axes.broken_barh(_runs(alive[index - 1] & ~alive[index]), band, color=colours[index], linewidth=0.5)
            note += f", {stages[index - 1].tokens_left - stage.tokens_left:,} removed"
        axes.text(1.01, index, note, transform=axes.get_yaxis_transform(), va="center")
    count = alive.shape[1]
    if count > 50:
        axes.set_xscale("log")
    else:
        axes.locator_params(axis="x", integer=True)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_xlim(0.5, count + 0.5)
    axes.set_yticks(range(len(stages)), [stage.name for stage in stages], parse_math=False)
    axes.invert_yaxis()
    _style(axes, "Which tokens each stage removes", "rank in the input")


def _draw_leaders(
    axes: Any,
    stages: tuple[StageReport, ...],
    removed_by: NDArray[np.int64],
    colours: dict[int, str],
    token_text: TokenText | None,
) -> None:
    first, last = stages[0], stages[-1]
    final = np.zeros(max(first.top_ids.max(), last.top_ids.max()) + 1)
    final[last.top_ids] = last.top_probs
    before, after = first.top_probs, final[first.top_ids]
    # The leaders of either distribution, since a bias can lift a token from anywhere in the input's ranking.
    shown = np.sort(np.argsort(-np.maximum(before, after), kind="stable")[:_BARS])
    groups = [(len(stages), _GREY, "input")]
    groups += [(index, colour, f"input, removed by {stages[index].name}") for index, colour in colours.items()]
    places = np.arange(len(shown))
    for index, colour, label in groups:
        members = removed_by[shown] == index
        if members.any():
            axes.bar(places[members] - 0.2, 100 * before[shown][members], 0.4, color=colour, label=label)
    axes.bar(places + 0.2, 100 * after[shown], 0.4, color=_KEPT, label="after the last stage")
    labels = [_label(token, token_text) for token in first.top_ids[shown].tolist()]
    axes.set_xticks(places, labels, rotation=50, ha="right", rotation_mode="anchor", parse_math=False)
    for tick, index in zip(axes.get_xticklabels(), removed_by[shown].tolist(), strict=True):
        tick.set_color(colours.get(index, "black"))
    axes.set(xlim=(-0.7, len(shown) - 0.3), ylabel="probability, %")
    axes.legend(frameon=False)
    _style(axes, f"How the distribution moves: entropy {first.entropy_bits:.2f} to {last.entropy_bits:.2f} bits", "")


def _runs(members: NDArray[np.bool_]) -> list[tuple[float, int]]:
    """The left edge and width of each run of members, with the first member centred on rank 1."""
    edges = np.flatnonzero(np.diff(members, prepend=False, append=False)).reshape(-1, 2)
    return [(start + 0.5, stop - start) for start, stop in edges.tolist()]


def _label(token: int, token_text: TokenText | None) -> str:
    label = token_label(token, token_text)
    return label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"


def _figure(height: float) -> Any:
    # A bare Figure needs no display, and leaves pyplot's global state alone.
    figure = require("matplotlib.figure", "plot").Figure(figsize=(12, height), dpi=110, layout="constrained")
    figure.get_layout_engine().set(h_pad=0.12, w_pad=0.12)
    return figure


def _style(axes: Any, title: str, xlabel: str) -> None:
    axes.set_title(title, loc="left", fontweight="bold")
    axes.set_xlabel(xlabel)
    axes.spines[["top", "right"]].set_visible(False)
