"""Time pysample against its NumPy backend, and against llama.cpp and transformers if they are installed.

suites:
  loop     each chain against llama.cpp, with a real model decoding a token before each call; needs --gguf
  warm     the same with warm caches, and against the others too
  calls    every public call, on each input type
  goals    the ratios that the project holds itself to; --goals picks among them

"one read" is the limit: a call from Python to a C loop, compiled for this CPU, that ORs the row with vector loads.
llama.cpp's candidate array is filled in C. Both need a C compiler. Everything runs on one thread unless it says so.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from bench import logits, model, report, suites
from bench.contenders import Setup
from bench.goals import GOALS, goals
from bench.llama import TAIL_FREE_HELP, load_tail_free
from bench.workloads import EVERY_CHAIN

_SUITES = ("loop", "warm", "calls", "goals")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="the suites to run (default: all)")
    add("--gguf", type=Path, metavar="FILE", help=model.GGUF_HELP)
    add("--goals", nargs="+", choices=GOALS, metavar="GOAL", help=f"only these goals: {', '.join(GOALS)}")
    add("--chains", nargs="+", choices=EVERY_CHAIN, metavar="CHAIN", help="only these chains, named as in the tables")
    add("--logits", type=Path, metavar="DIR", help="a folder of .npy files (default: record four models, once)")
    add("--tail-free", metavar="DIR", help=TAIL_FREE_HELP)
    add("--rounds", type=int, default=3, help="the fewest rounds of each race (default: 3)")
    add("--markdown", action="store_true", help="print the tables as Markdown")
    add("--output", type=Path, metavar="JSON", help="where to save the results (default: in bench/results)")
    add("--show", type=Path, metavar="JSON", help="print saved results, and time nothing")
    return parser


def _run(arguments: argparse.Namespace) -> None:
    if unknown := set(arguments.suites) - set(_SUITES):
        raise ValueError(f"There is no suite {min(unknown)!r}. The suites are {', '.join(_SUITES)}.")
    if arguments.rounds < 1:
        raise ValueError(f"--rounds must be at least 1, not {arguments.rounds}.")
    names = list(dict.fromkeys(arguments.suites + (["goals"] if arguments.goals else []) or _SUITES))
    if "loop" in names and not arguments.gguf:
        raise ValueError("The suite 'loop' runs a model. Pass --gguf FILE, or name the other suites.")
    model_step = model.decode_step(arguments.gguf) if "loop" in names else None
    tail_free = load_tail_free(arguments.tail_free) if arguments.tail_free else None
    models = logits.from_folder(arguments.logits) if arguments.logits else logits.recorded()
    setup = Setup(models, arguments.rounds, arguments.chains, tail_free, model_step)
    runners: dict[str, Callable[[Setup], Iterator[report.Section]]] = {
        "loop": suites.loop,
        "warm": suites.warm,
        "calls": suites.calls,
        "goals": partial(goals, names=arguments.goals or list(GOALS)),
    }
    output = arguments.output or Path(__file__).with_name("results") / time.strftime("%Y-%m-%d-%H%M%S.json")
    output.parent.mkdir(parents=True, exist_ok=True)
    inputs = {"logits": ", ".join(models)} | ({"model in the loop": arguments.gguf.name} if model_step else {})
    results: dict[str, Any] = {"machine": report.machine() | inputs, "suites": {}}
    print(report.render(report.about(results), arguments.markdown))
    for name in names:
        for section in runners[name](setup):
            if section["rows"]:
                print(report.render(section, arguments.markdown), flush=True)
                results["suites"].setdefault(name, []).append(section)
                output.write_text(json.dumps(results, indent=1))  # an interrupted run keeps what it has
    print(f"Saved in {output}" if results["suites"] else "These suites time none of these chains.", file=sys.stderr)


def _show(arguments: argparse.Namespace) -> None:
    results = report.load(arguments.show)
    print(report.render(report.about(results), arguments.markdown))
    for name in arguments.suites or results["suites"]:
        for section in report.suite(results, name):
            if rows := [row for row in section["rows"] if not arguments.chains or row.get("chain") in arguments.chains]:
                print(report.render(report.Section(title=section["title"], rows=rows), arguments.markdown))


def main() -> None:
    arguments = _parser().parse_args()
    try:
        (_show if arguments.show else _run)(arguments)
    except (ImportError, OSError, ValueError) as error:
        sys.exit(f"bench: {error}")


if __name__ == "__main__":
    main()
