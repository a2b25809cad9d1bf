"""`verify` against the loops that users would otherwise write. Times are for one position."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from bench import logits, report
from bench.timing import call_job, race
from pysample import SamplerChain, draw

WIDTH, GUESSES = 120_000, 4
CHAINS: dict[str, dict[str, Any]] = {
    "top-k 40": {"top_k": 40, "temperature": 0.7},
    "temperature alone": {"temperature": 0.7},
}


def checking(settings: dict[str, Any], rows: Any) -> dict[str, float]:
    """Every guess is right, so both draw from every row."""
    settings = settings | {"seed": 0}
    guesses = [SamplerChain(**settings).sample(row, u=0) for row in rows]
    rows = rows.copy()
    rows[range(len(rows)), guesses] = rows.max(axis=1) + 30
    first, second = SamplerChain(**settings), SamplerChain(**settings)
    guesses.pop()
    assert len(first.verify(rows, guesses)) == len(rows)
    jobs = {
        "by hand": call_job(lambda: [second.sample(row) for row in rows]),
        "verify": call_job(lambda: first.verify(rows, guesses)),
    }
    return {name: time / len(rows) for name, time in race(jobs, 30).items()}


def rejecting(settings: dict[str, Any], rows: Any) -> dict[str, float]:
    """The draft's own work is included. Its logits are the target's with noise, so that some guesses are rejected."""
    rng = np.random.default_rng(0)
    drafts = rows + rng.normal(0, 0.7, rows.shape).astype(np.float32)
    target, draft = SamplerChain(**settings, seed=0), SamplerChain(**settings, seed=1)

    def by_hand() -> None:
        for row, draft_row in zip(rows[:-1], drafts, strict=False):
            q, guess = draft.distribution(draft_row).dense(), draft.sample(draft_row)
            p = target.distribution(row).dense()
            is_kept = rng.random() * q[guess] < p[guess]
            target.accept(guess if is_kept else draw(np.maximum(p - q, 0), rng.random()), logits=row)

    def with_verify() -> None:
        for position, draft_row in enumerate(drafts[:-1]):
            q, guess = draft.distribution(draft_row), draft.sample(draft_row)
            target.verify(rows[position : position + 2], [guess], proposed=[q])

    spent = race({"by hand": call_job(by_hand, 2), "verify": call_job(with_verify, 8)}, 3)
    return {name: time / GUESSES for name, time in spent.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logits", type=Path, help="a folder of .npy files (default: recorded from small models)")
    folder = parser.parse_args().logits
    models = logits.from_folder(folder) if folder else logits.recorded()
    nearest = min(models.values(), key=lambda rows: abs(rows.shape[1] - WIDTH))
    rows, table = logits.resized(nearest[: GUESSES + 1], WIDTH), []
    for form, measure in {"guesses alone": checking, "with proposed": rejecting}.items():
        for name, settings in CHAINS.items():
            spent = measure(settings, rows)
            times = {f"{way}, µs": time for way, time in spent.items()}
            table.append({"form": form, "chain": name, **times, "speed-up": spent["by hand"] / spent["verify"]})
    report.show(f"Speculative checks at {WIDTH:,} logits", table)


if __name__ == "__main__":
    main()
