"""The tables of times: each chain against other libraries, and each public call."""

import pickle
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from bench import logits
from bench.contenders import (
    CALLS,
    Setup,
    input_types,
    llama_cpp_job,
    new_chain,
    pysample_job,
    read_job,
    transformers_job,
)
from bench.logits import Rows
from bench.report import Section
from bench.timing import SWEEP_MEGABYTES, Job, race
from bench.workloads import ORDERS, STATEFUL, WHOLE_HISTORY_DRY, WORKLOADS
from pysample import SamplerChain

WARM = "warm caches"
SPEEDUPS_BY_MODEL = "Speed-up over llama.cpp by model"
_WIDTHS = (1000, 4000, 16_000, 64_000, 256_000)
_RIVALS = ("llama.cpp", "transformers", "NumPy backend")


def _times(setup: Setup, rows: Rows, swept: bool = False) -> list[dict[str, Any]]:
    table = []
    for name, settings in setup.chosen(WORKLOADS):
        jobs = {
            "one read": read_job(rows),
            "pysample": pysample_job(settings, rows),
            "llama.cpp": llama_cpp_job(settings, rows, setup.tail_free),
            "transformers": transformers_job(settings, rows),
            "NumPy backend": pysample_job(settings, rows, "numpy"),
        }
        table.append({"chain": name, **race(jobs, setup.rounds, swept)})
    return table


def _speedup(rival: str, *rows: dict[str, Any]) -> float | None:
    return statistics.geometric_mean(row[rival] / row["pysample"] for row in rows) if rows[0][rival] else None


def models(setup: Setup, swept: bool = False) -> Iterator[Section]:
    caches, tables = f"{SWEEP_MEGABYTES} MB read between calls" if swept else WARM, []
    for model, rows in setup.models.items():
        tables.append(_times(setup, rows[::4] if swept else rows, swept))  # sweeping takes longer than most calls
        yield Section(title=f"{model}, {rows.shape[1]:,} logits, {caches}: µs a token", rows=tables[-1])
    by_model, overall = [], []
    for times in zip(*tables, strict=True):
        chain = {"chain": times[0]["chain"]}
        speedups = {model: _speedup("llama.cpp", row) for model, row in zip(setup.models, times, strict=True)}
        by_model.append(chain | speedups)
        overall.append(chain | {f"over {rival}": _speedup(rival, *times) for rival in _RIVALS})
    yield Section(title=f"{SPEEDUPS_BY_MODEL}, {caches}", rows=by_model)
    yield Section(title=f"Speed-up, {caches}: geometric mean of {', '.join(setup.models)}", rows=overall)


def sizes(setup: Setup) -> Iterator[Section]:
    model, rows = list(setup.models.items())[-1]
    for width in _WIDTHS:
        title = f"{model} resized to {width:,} logits, {WARM}: µs a token"
        yield Section(title=title, rows=_times(setup, logits.resized(rows[::2], width)))


def _each_call(setup: Setup, chain: SamplerChain, rows: Rows, convert: Any = None) -> dict[str, float | None]:
    return race({name: Job(partial(call, chain), rows, convert) for name, call in CALLS.items()}, setup.rounds)


def _state_calls(setup: Setup, settings: dict[str, Any]) -> dict[str, float | None]:
    prompt, chain = logits.history(100_000, 120_000), new_chain(settings, 120_000, length=100_000)
    stored = pickle.dumps(chain)
    calls: dict[str, Callable[[Any], object]] = {
        "construction": lambda _: SamplerChain(**settings),
        "copy": lambda _: chain.copy(),
        "update": lambda temperature: chain.update(temperature=temperature),
        "pickle": lambda _: pickle.dumps(chain),
        "unpickle": lambda _: pickle.loads(stored),
    }
    jobs = {name: Job(call, np.array([0.7, 0.9]), float) for name, call in calls.items()}
    for name, ids in {"accept_prompt, array": prompt, "accept_prompt, list": prompt.tolist()}.items():
        jobs[name] = Job(partial(SamplerChain.accept_prompt, ids=ids), np.zeros(2), calls["construction"])
    return race(jobs, setup.rounds)


def _import_milliseconds(module: str, rounds: int, first: str = "sys") -> float:
    code = f"import time, {first}; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    return 1000 * statistics.median(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(rounds))


def calls(setup: Setup) -> Iterator[Section]:
    rows = setup.rows(120_000)[::2]
    for name, settings in setup.chosen({name: WORKLOADS[name] for name in ("default", "top-p")}):
        table = [
            {"input": kind, **_each_call(setup, new_chain(settings, 120_000), rows, convert)}
            for kind, convert in input_types().items()
        ]
        yield Section(title=f"Calls by input type, {name}, 120k logits: µs", rows=table)
    table = [
        {"chain": name, **_each_call(setup, new_chain(settings, 120_000), rows)}
        for name, settings in setup.chosen(WORKLOADS | ORDERS)
    ]
    yield Section(title="Calls by chain, 120k logits: µs", rows=table)
    table = [
        {"chain": name, **_state_calls(setup, settings)}
        for name, settings in setup.chosen(STATEFUL | WHOLE_HISTORY_DRY)
    ]
    yield Section(title="Calls on a chain's state, with 100,000 tokens of history: µs", rows=table)
    imports = {
        "numpy": _import_milliseconds("numpy", setup.rounds),
        "pysample, after numpy": _import_milliseconds("pysample", setup.rounds, first="numpy"),
    }
    yield Section(title="Import in a new process: ms", rows=[imports])
