"""Each sampler alone on the whole row, against top-p. The goal is at most twice its time."""

import argparse
from pathlib import Path
from typing import Any

from bench import logits, report
from bench.timing import Job, race
from pysample import SamplerChain

GOAL = 2
XTC = {"xtc_probability": 1, "xtc_threshold": 0.02}


def chains(likeliest: list[int]) -> dict[str, dict[str, Any]]:
    return {
        "top_p": {"top_p": 0.95},
        "top_h": {"top_h": 0.4},
        "top_a": {"top_a": 0.2},
        "smoothing": {"smoothing_factor": 0.3},
        "smoothing, curved": {"smoothing_factor": 0.3, "smoothing_curve": 1.5},
        "xtc_exempt": XTC | {"xtc_exempt": likeliest},
        "adaptive_p": {"adaptive_target": 0.5},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logits", type=Path, help="a folder of .npy files (default: recorded from small models)")
    folder = parser.parse_args().logits
    table = []
    for model, rows in (logits.from_folder(folder) if folder else logits.recorded()).items():
        settings = chains(rows.argmax(axis=1).tolist())
        spent = race({name: Job(SamplerChain(**each, seed=0).sample, rows) for name, each in settings.items()}, 3)
        for name, time in spent.items():
            ratio = time / spent["top_p"]
            verdict = "met" if ratio <= GOAL else "MISSED"
            table.append({"logits": model, "sampler": name, "µs": time, "times top-p": ratio, "goal": verdict})
    report.show("Each sampler on the whole row", table)


if __name__ == "__main__":
    main()
