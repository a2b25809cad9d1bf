"""Whether a penalty's cost follows the history: 128,000 tokens against 100, with the whole history as the window."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench import logits, model, report
from bench.timing import Job, race
from pysample import SamplerChain

SHORT, LONG, DISTINCT = 100, 128_000, 31_000
# The stages after the penalty, and how many times as long a long history may take.
CHAINS: dict[str, tuple[dict[str, Any], float | None]] = {
    "greedy": ({"temperature": 0}, 1.5),
    "top-k": ({"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8}, 1.5),
    "min-p": ({"min_p": 0.05}, 1.5),
    "top-p": ({"top_p": 0.95}, 2.5),
    "temperature": ({"temperature": 0.9}, None),
}
PENALTIES: dict[str, dict[str, Any]] = {
    "repeat": {"repeat_penalty": 1.1},
    "presence": {"presence_penalty": 0.5},
    "frequency": {"frequency_penalty": 0.1},
    "all three": {"repeat_penalty": 1.1, "presence_penalty": 0.5, "frequency_penalty": 0.1},
}
HISTORIES = {
    "zipf": "ids drawn by Zipf's law, so that low ones are common, as in a BPE vocabulary (26,000 to 33,000 distinct)",
    "scattered": "31,000 ids from anywhere in the row",
    "likeliest": "the rows' 31,000 likeliest ids, the likeliest most often: the worst case",
}


def history_of(kind: str, rows: logits.Rows) -> NDArray[np.int64]:
    rng, width = np.random.default_rng(0), rows.shape[1]
    if kind == "zipf":
        return rng.zipf(1.15, LONG) % width
    likelihood = np.exp(rows - rows.max(axis=1, keepdims=True)).sum(axis=0)
    ids = (np.argsort(-likelihood) if kind == "likeliest" else rng.permutation(width))[:DISTINCT]
    weights = 1 / np.arange(1, len(ids) + 1)
    repeats = rng.choice(ids, LONG - len(ids) - len(rows), p=weights / weights.sum())
    return np.concatenate([rng.permutation(np.concatenate([ids, repeats])), rows.argmax(axis=1)])


def job(settings: dict[str, Any], history: NDArray[np.int64], rows: logits.Rows) -> Job:
    chain = SamplerChain(**settings, repeat_last_n=-1, seed=0)
    chain.accept(history)
    return Job(chain.sample, rows, restart=lambda: chain.rewind(len(chain.history) - len(history)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logits", type=Path, help="a folder of .npy files (default: recorded from small models)")
    kinds = "; ".join(f"{kind}: {meaning}" for kind, meaning in HISTORIES.items())
    parser.add_argument("--history", choices=HISTORIES, default="zipf", help=kinds)
    parser.add_argument("--gguf", type=Path, metavar="FILE", help=f"to time in a decode loop: {model.GGUF_HELP}")
    arguments = parser.parse_args()
    model_step = model.decode_step(arguments.gguf) if arguments.gguf else None
    table = []
    for source, recorded in (logits.from_folder(arguments.logits) if arguments.logits else logits.recorded()).items():
        rows = recorded[:16]
        history = history_of(arguments.history, rows)
        for name, (stages, goal) in CHAINS.items():
            line: dict[str, Any] = {"logits": source, "before": name, "goal": goal}
            for kind, penalty in PENALTIES.items():
                spent = race({str(n): job(stages | penalty, history[-n:], rows) for n in (SHORT, LONG)}, 3, model_step)
                line[kind] = f"{spent[str(LONG)] / spent[str(SHORT)]:.2f} ({spent[str(LONG)]:.1f} µs)"
            table.append(line)
    report.show("Times as long with a long history", table)


if __name__ == "__main__":
    main()
