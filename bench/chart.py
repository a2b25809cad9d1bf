"""Draw the README's chart of speed-ups over llama.cpp, from results that `python -m bench loop` saved."""

import argparse
import sys
from pathlib import Path
from typing import Any

from bench import report
from pysample.extras import require

_HEADLINE = (
    "greedy",
    "default",
    "default + penalties",
    "DRY + min-p + XTC",
    "temperature",
    "dynamic temperature",
    "top-k 1000",
    "top-p",
    "min-p",
    "typical",
    "tail-free",
    "top-n-sigma",
    "mirostat 2",
)
_BAR, _INK, _FAINT = "#0072B2", "#24292F", "#6E7781"


def draw(results: dict[str, Any]) -> Any:
    rows = report.suite(results, "loop")[0]["rows"]
    means = {row["chain"]: row["speed-up"] for row in rows if row["chain"] in _HEADLINE and row["speed-up"]}
    if not means:
        raise ValueError("These results hold no speed-ups over llama.cpp. Its side needs a C compiler.")
    chains = sorted(means, key=means.__getitem__)

    figure = require("matplotlib.figure", "plot").Figure((8, 1.3 + 0.3 * len(chains)), dpi=160, layout="constrained")
    figure.get_layout_engine().set(w_pad=0.12, h_pad=0.08)
    axes = figure.subplots()
    # On a log scale, bars start at 1: as fast as llama.cpp.
    bars = axes.barh(chains, [means[chain] - 1 for chain in chains], left=1, height=0.68, color=_BAR, zorder=2)
    labels = [f"{means[chain]:.{0 if means[chain] >= 10 else 1}f}x" for chain in chains]
    axes.bar_label(bars, labels, padding=4, color=_INK, weight="bold")
    axes.set(xscale="log", xlim=(min(1, *means.values()), 1.6 * max(means.values())), ylim=(-0.6, len(chains) - 0.4))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.minorticks_off()
    axes.grid(axis="x", color="#E3E6EA")
    axes.tick_params(length=0, labelcolor=_INK)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    machine = results["machine"]
    caption = (
        f"Log scale. Geometric mean over {machine['logits']}.\n"
        "A model decodes a token before each call. "
        f"{machine['cpu']} ({machine['isa']}), llama-cpp-python {machine['llama-cpp-python']}."
    )
    figure.supxlabel(caption, x=0.015, ha="left", color=_FAINT, size=7.5, parse_math=False)
    figure.suptitle(
        "Speed-up over llama.cpp's samplers, in a decode loop", x=0.015, ha="left", color=_INK, size=13, weight="bold"
    )
    return figure


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.chart", description=__doc__)
    parser.add_argument("results", type=Path, metavar="JSON")
    parser.add_argument("--output", type=Path, default=Path(__file__).parent.parent / "docs/images/speed.png")
    arguments = parser.parse_args()
    try:
        draw(report.load(arguments.results)).savefig(arguments.output)
    except (ImportError, OSError, ValueError) as error:
        sys.exit(f"bench.chart: {error}")


if __name__ == "__main__":
    main()
