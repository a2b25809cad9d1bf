"""The tables of times: each chain against other libraries, and each public call."""

import pickle
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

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
from bench.report import Section, cell
from bench.timing import Job, race
from bench.workloads import EVERY_CHAIN, STATEFUL, WHOLE_HISTORY_DRY, WORKLOADS
from pysample import SamplerChain

_OTHER_CHAINS = ("temperature", "top-p", "penalties after top-p", "adaptive-p on the whole row")

# For each model, the microseconds of each contender.
Times: TypeAlias = dict[str, dict[str, Any]]


def _mean(times: Times, contender: str) -> float | None:
    """A geometric mean, so that the ratio of two means is the mean of the models' ratios."""
    each = [of_model[contender] for of_model in times.values()]
    return None if None in each else statistics.geometric_mean(each)


def _speedup(times: Times, rival: str) -> float | None:
    theirs, ours = _mean(times, rival), _mean(times, "pysample")
    return theirs / ours if theirs and ours else None


def _by_model(chain: str, times: Times) -> dict[str, str]:
    def both(of_model: dict[str, Any]) -> str:
        return cell(of_model["pysample"]) + (f" ({cell(of_model['llama.cpp'])})" if of_model["llama.cpp"] else "")

    return {"chain": chain} | {model: both(of_model) for model, of_model in times.items()}


def _labelled(setup: Setup) -> dict[str, Rows]:
    """Every other row of each model: a decode step, or a slow rival, takes far longer than the call."""
    return {f"{model}, {rows.shape[1] // 1000}k": rows[::2] for model, rows in setup.models.items()}


def loop(setup: Setup) -> Iterator[Section]:
    summary, by_model = [], []
    for name, settings in setup.chosen(WORKLOADS):
        cold: Times = {}
        warm: Times = {}
        for model, rows in _labelled(setup).items():
            jobs = {
                "pysample": pysample_job(settings, rows),
                "llama.cpp": llama_cpp_job(settings, rows, setup.tail_free),
            }
            warm[model] = race(jobs, setup.rounds)
            cold[model] = race(jobs | {"numpy.argmax": Job(np.ndarray.argmax, rows)}, setup.rounds, setup.model_step)
        by_model.append(_by_model(name, cold))
        summary.append(
            {"chain": name}
            | {f"{contender}, µs": _mean(cold, contender) for contender in ("pysample", "llama.cpp", "numpy.argmax")}
            | {"speed-up": _speedup(cold, "llama.cpp"), "with warm caches": _speedup(warm, "llama.cpp")}
        )
    yield Section(title="In a decode loop: geometric means over the models", rows=summary)
    yield Section(title="In a decode loop: µs a token, with llama.cpp's in brackets", rows=by_model)


def warm(setup: Setup) -> Iterator[Section]:
    summary, by_model = [], []
    for name, settings in setup.chosen(WORKLOADS):
        times: Times = {}
        for model, rows in _labelled(setup).items():
            jobs = {
                "pysample": pysample_job(settings, rows),
                "one read": read_job(rows),
                "llama.cpp": llama_cpp_job(settings, rows, setup.tail_free),
                "transformers": transformers_job(settings, rows),
                "NumPy backend": pysample_job(settings, rows, "numpy"),
            }
            times[model] = race(jobs, setup.rounds)
        by_model.append(_by_model(name, times))
        summary.append(
            {"chain": name}
            | {f"{contender}, µs": _mean(times, contender) for contender in ("pysample", "one read")}
            | {f"over {rival}": _speedup(times, rival) for rival in ("llama.cpp", "transformers", "NumPy backend")}
        )
    yield Section(title="With warm caches: geometric means over the models", rows=summary)
    yield Section(title="With warm caches: µs a token, with llama.cpp's in brackets", rows=by_model)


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
    for name, settings in setup.chosen({"default": WORKLOADS["default"]}):
        table = [
            {"input": kind, **_each_call(setup, new_chain(settings, 120_000), rows, convert)}
            for kind, convert in input_types().items()
        ]
        yield Section(title=f"Calls by input type, {name}, 120k logits: µs", rows=table)
    table = [
        {"chain": name, **_each_call(setup, new_chain(settings, 120_000), rows)}
        for name, settings in setup.chosen({name: EVERY_CHAIN[name] for name in _OTHER_CHAINS})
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
