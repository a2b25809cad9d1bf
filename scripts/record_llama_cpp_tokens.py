"""Record the tokens that real llama.cpp draws, for tests/test_llama_cpp_tokens.py.

Needs llama-cpp-python and a C compiler. pysample draws nothing here.
"""

import argparse
import json
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]

import llama_cpp_recipe as recipe  # noqa: E402

from bench.llama import TAIL_FREE_HELP, LlamaSampler, load_tail_free  # noqa: E402

# llama.cpp sums in float32, which moves cuts and draws in the tail of a wide row. So only chains that narrow the row
# before they sum it are recorded on wide rows too.
NARROW, WIDE = 500, 40_000

DEFAULT = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8}
PENALTIES = {"repeat_penalty": 1.3, "frequency_penalty": 0.2, "presence_penalty": 0.4}
SIX = {"top_k": 60, "tfs_z": 0.99, "typical_p": 0.9, "top_p": 0.9, "min_p": 0.08, "temperature": 1.4}
XTC = {"xtc_probability": 0.5, "xtc_threshold": 0.05}

ON_NARROW_ROWS: dict[str, dict[str, Any]] = {
    "plain draw": {},
    "temperature": {"temperature": 1.3},
    "dynamic temperature": {"temperature": 1.2, "dynatemp_range": 0.8, "dynatemp_exponent": 1.5},
    "top-p": {"top_p": 0.9},
    "typical": {"typical_p": 0.8},
    "tail-free": {"tfs_z": 0.95},
    "XTC": XTC,
    "mirostat 1": {"mirostat": 1, "mirostat_tau": 3, "mirostat_eta": 0.2},
    "mirostat 2": {"mirostat": 2, "mirostat_tau": 3, "mirostat_eta": 0.2},
    "mirostat 2 after temperature": {"temperature": 1.4, "mirostat": 2},
    "adaptive-p": {"adaptive_target": 0.3},
    "min_keep in top-p": {"top_p": 0.1, "min_keep": 5},
    "min_keep in typical": {"typical_p": 0.1, "min_keep": 5},
    "min_keep in tail-free": {"tfs_z": 0.3, "min_keep": 5},
    "six samplers reversed": SIX | {"sampler_sequence": "tmpyfk", "top_k": 4},
    "temperature then top-p": {"sampler_sequence": "tp", "temperature": 1.5, "top_p": 0.8},
    "penalties after top-p": PENALTIES | {"sampler_sequence": "pe", "top_p": 0.9},
    "XTC first": DEFAULT | XTC | {"sampler_sequence": "xkpmt"},
    "top-p twice": {"sampler_sequence": "ptp", "top_p": 0.9, "temperature": 2},
}
ON_ALL_ROWS: dict[str, dict[str, Any]] = {
    "greedy": {"temperature": 0},
    "greedy with penalties": PENALTIES | {"temperature": 0},
    "top-k": {"top_k": 5},
    "top-k 200": {"top_k": 200},
    "min-p": {"min_p": 0.05},
    "top-n-sigma": {"top_n_sigma": 2, "temperature": 1.5},
    "default": DEFAULT,
    "six samplers": SIX | {"dynatemp_range": 0.5},
    "logit bias": DEFAULT | {"logit_bias": {token: 3.0 * (token % 7) - 6 for token in range(0, NARROW, 25)}},
    "repeat penalty": DEFAULT | {"repeat_penalty": 1.8, "repeat_last_n": 10},
    "frequency penalty": DEFAULT | {"frequency_penalty": 0.5},
    "negative presence penalty": DEFAULT | {"presence_penalty": -1.5},
    "DRY": DEFAULT | {"dry_multiplier": 0.8},
    "DRY in a window": DEFAULT
    | {"dry_multiplier": 0.3, "dry_base": 9, "dry_allowed_length": 1, "dry_penalty_last_n": 20},
    "min-p then XTC": XTC | {"min_p": 0.02},
    "min-p then adaptive-p": {"min_p": 0.02, "adaptive_target": 0.4, "adaptive_decay": 0.5},
    "min_keep in min-p": {"min_p": 0.9, "min_keep": 5},
    "min_keep in XTC": XTC | {"top_k": 6, "min_keep": 4},
    "temperature then min-p": {"sampler_sequence": "tm", "temperature": 2, "min_p": 0.2},
    "penalties after temperature": PENALTIES | {"sampler_sequence": "kte", "top_k": 20, "temperature": 0.6},
    "DRY after top-k": {"sampler_sequence": "kd", "top_k": 3, "dry_multiplier": 2},
    "everything": SIX | PENALTIES | XTC | {"dry_multiplier": 0.8},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tail_free", type=load_tail_free, metavar="DIR", help=TAIL_FREE_HELP)
    tail_free = parser.parse_args().tail_free
    lines = []
    for seed, (name, settings) in enumerate((ON_NARROW_ROWS | ON_ALL_ROWS).items()):
        for width in (NARROW, WIDE) if name in ON_ALL_ROWS else (NARROW,):
            tokens = recipe.draw_tokens(LlamaSampler(settings, width, seed, tail_free), width)
            case = {"name": name, "width": width, "seed": seed, "settings": settings, "tokens": tokens}
            lines.append(json.dumps(case, separators=(",", ":")))
    source = json.dumps(f"llama-cpp-python {version('llama-cpp-python')}, with tail-free from 0.2.90")
    checksums, cases = json.dumps({width: recipe.checksum(width) for width in (NARROW, WIDE)}), ",\n".join(lines)
    recipe.RECORDING.write_text(f'{{"source": {source},\n"checksums": {checksums},\n"cases": [\n{cases}\n]}}\n')
    print(f"Recorded {len(lines)} cases in {recipe.RECORDING}")


if __name__ == "__main__":
    main()
