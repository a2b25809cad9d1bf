"""The project's speed goals, each a ratio of two times from one race."""

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bench import logits
from bench.contenders import Setup, input_types, llama_cpp_job, new_chain, pysample_job
from bench.logits import Rows
from bench.report import Section
from bench.timing import Job, race
from bench.workloads import ORDERS, STATEFUL, WHOLE_HISTORY_DRY, WORKLOADS, Chain
from pysample import SamplerChain, isa, sample_batch
from pysample.core import lib

# A label, and the two jobs whose times are divided.
Cases: TypeAlias = Iterator[tuple[str, Job | None, Job | None]]

_TOP_P = WORKLOADS["top-p"]
_COMMON = {name: WORKLOADS[name] for name in ("greedy", "default", "top-p")}


def _masked(settings: Chain, rows: Rows, allow: Any = None, bitmask: Any = None) -> Job:
    chain = new_chain(settings, rows.shape[1])
    return Job(lambda row: chain.sample(row, allow=allow, bitmask=bitmask), rows)


def _bitmask(setup: Setup) -> Cases:
    rows = setup.rows(120_000)
    for share in (0.01, 0.99):
        words = np.packbits(np.random.default_rng(0).random(120_000) < share, bitorder="little").view("<i4")
        for name, settings in setup.chosen(WORKLOADS):
            yield f"{name}, {share:.0%} allowed", _masked(settings, rows, bitmask=words), _masked(settings, rows)


def _allow(setup: Setup) -> Cases:
    rows, last = setup.rows(157_000), range(157_000 - 4096, 157_000)
    scattered = np.sort(np.random.default_rng(0).choice(157_000, 4096, replace=False))
    for form, ids in {"range": last, "consecutive ids": np.array(last), "scattered ids": scattered}.items():
        for name, settings in setup.chosen(_COMMON):
            yield f"{name}, {form}", _masked(settings, rows, allow=ids), _masked(settings, rows.take(np.array(ids), 1))


def _at_token(settings: Chain, rows: Rows, ids: Any) -> Job:
    """A loop of `sample` that starts each round with `ids` as its history."""
    chain = SamplerChain(**settings, seed=0)
    chain.accept(ids)
    drawn: list[int] = []

    def restart() -> None:
        chain.rewind(len(drawn))
        drawn.clear()

    return Job(lambda row: drawn.append(chain.sample(row)), rows, restart=restart)


def _steady(setup: Setup) -> Cases:
    rows, ids = setup.rows(50_000), logits.history(100_000, 50_000)
    for name, settings in setup.chosen(STATEFUL):
        yield name, _at_token(settings, rows, ids), _at_token(settings, rows, ids[:100])


def _half(setup: Setup) -> Cases:
    rows, types = setup.rows(120_000), input_types()
    for half in (name for name in types if name.endswith("16")):
        full = "torch float32" if "torch" in half else "float32"
        # Both sides get the rounded values, since rounding makes ties.
        rounded = np.array(types[half](rows).tolist(), np.float32)
        for name, settings in setup.chosen(_COMMON):
            narrow, wide = (pysample_job(settings, rounded)._replace(convert=types[kind]) for kind in (half, full))
            yield f"{name}, {half}", narrow, wide


def _torch(setup: Setup) -> Cases:
    rows, types = setup.rows(50_000), input_types()
    for name, settings in setup.chosen(_COMMON) if "torch float32" in types else []:
        tensor, array = (pysample_job(settings, rows)._replace(convert=types[t]) for t in ("torch float32", "float32"))
        yield name, tensor, array


def _batches(rows: Rows, height: int) -> Rows:
    return np.resize(rows, (max(1, len(rows) // height), height, rows.shape[1]))


def _batch_job(settings: Chain, batches: Rows, call: Callable[[list[SamplerChain], Any], object]) -> Job:
    return Job(partial(call, [new_chain(settings, batches.shape[2]) for _ in batches[0]]), batches)


def _loop(chains: list[SamplerChain], batch: Rows) -> list[int]:
    return [chain.sample(row) for chain, row in zip(chains, batch, strict=True)]


def _batch(setup: Setup) -> Cases:
    rows = setup.rows(50_000)
    for height in (1, 2, 4, 16, 64):
        for name, settings in setup.chosen(_COMMON):
            job = partial(_batch_job, settings, _batches(rows, height))
            yield f"{name}, batch of {height}", job(partial(sample_batch, threads=1)), job(_loop)


def _threads(setup: Setup) -> Cases:
    job = partial(_batch_job, _TOP_P, _batches(setup.rows(120_000), 64))
    yield "top-p", job(partial(sample_batch, threads=1)), job(partial(sample_batch, threads=2))


def _against_llama_cpp(setup: Setup, chains: dict[str, Chain], shapes: dict[str, Rows]) -> Cases:
    for name, settings in setup.chosen(chains):
        for shape, rows in shapes.items():
            yield f"{name}, {shape}", llama_cpp_job(settings, rows, setup.tail_free), pysample_job(settings, rows)


def _orders(setup: Setup) -> Cases:
    return _against_llama_cpp(setup, ORDERS, {"120k": setup.rows(120_000)})


def _awkward(setup: Setup) -> Cases:
    return _against_llama_cpp(setup, WORKLOADS, logits.awkward(setup.rows(120_000)[:2]))


def _short(setup: Setup) -> Cases:
    return _against_llama_cpp(setup, WORKLOADS, {"1,024": setup.rows(1024)})


def _portable(setup: Setup) -> Cases:
    before = isa()
    lib.ps_isa_use(b"portable")
    try:
        yield from _against_llama_cpp(setup, WORKLOADS, {"120k": setup.rows(120_000)})
    finally:
        lib.ps_isa_use(before.encode())


def _tenfold(rows: Rows) -> Rows:
    """Ten near copies of each logit, so that a cut by mass keeps ten times the tokens too."""
    tiled = np.tile(rows, 10)
    return tiled + np.random.default_rng(0).random(tiled.shape, np.float32) / np.float32(100)


def _selection(setup: Setup) -> Cases:
    rows = setup.rows(25_000)[:1]
    narrow, wide = logits.awkward(rows), logits.awkward(_tenfold(rows))
    for name, settings in setup.chosen({name: WORKLOADS[name] for name in ("top-k 1000", "top-p", "typical")}):
        for shape in narrow:
            yield f"{name}, {shape}", pysample_job(settings, wide[shape]), pysample_job(settings, narrow[shape])


def _history(setup: Setup) -> Cases:
    rows, text = setup.rows(50_000), logits.history(100_000, 50_000)
    for name, settings in setup.chosen(STATEFUL | WHOLE_HISTORY_DRY):
        for kind, ids in {"text": text, "one token repeated": np.zeros_like(text)}.items():
            yield f"{name}, {kind}", _at_token(settings, rows, ids), _at_token(settings, rows, ids[:10_000])

        def move(ids: Any, settings: Chain = settings) -> None:
            chain = SamplerChain(**settings)
            chain.accept_prompt(ids)
            pickle.loads(pickle.dumps(chain.copy()))

        yield f"{name}, accept_prompt, copy and pickle", Job(move, text[None]), Job(move, text[None, :10_000])


class Goal(NamedTuple):
    cases: Callable[[Setup], Cases]
    over: str
    under: str
    bound: str  # "at most" or "at least"
    limit: float
    where: str


GOALS = {
    "bitmask": Goal(_bitmask, "bitmask", "no mask", "at most", 1.5, "120k logits"),
    "allow": Goal(_allow, "4,096 allowed of 157k", "a row of those 4,096", "at most", 2, "the same logits"),
    "steady": Goal(_steady, "token 100,000", "token 100", "at most", 1.1, "50k logits"),
    "half": Goal(_half, "half precision", "float32", "at most", 1.1, "120k logits"),
    "torch": Goal(_torch, "torch tensor", "NumPy array", "at most", 1.5, "50k logits"),
    "batch": Goal(_batch, "batch", "loop", "at most", 1, "50k logits, one thread"),
    "threads": Goal(_threads, "one thread", "two threads", "at least", 1.6, "64 rows of 120k logits"),
    "orders": Goal(_orders, "llama.cpp", "pysample", "at least", 3, "unusual orders"),
    "awkward": Goal(_awkward, "llama.cpp", "pysample", "at least", 3, "awkward rows of 120k logits"),
    "short": Goal(_short, "llama.cpp", "pysample", "at least", 1, "short rows"),
    "portable": Goal(_portable, "llama.cpp", "portable path", "at least", 1, "every workload"),
    "selection": Goal(_selection, "250k logits", "25k logits", "at most", 20, "awkward rows; quadratic is 100"),
    "history": Goal(_history, "100,000 tokens", "10,000 tokens", "at most", 20, "50k logits; quadratic is 100"),
}


def _measure(goal: Goal, setup: Setup) -> Iterator[dict[str, Any]]:
    for label, first, second in goal.cases(setup):
        if first and second:
            over, under = f"{goal.over}, µs", f"{goal.under}, µs"
            times: dict[str, Any] = race({over: first, under: second}, setup.rounds)
            ratio = times[over] / times[under]
            met = ratio <= goal.limit if goal.bound == "at most" else ratio >= goal.limit
            yield {"case": label, **times, "ratio": ratio, "met": "yes" if met else "NO"}


def goals(setup: Setup, names: list[str]) -> Iterator[Section]:
    """A table of cases for each goal, and then the worst case of each."""
    summary = []
    for name in names:
        goal = GOALS[name]
        rows, ratio = list(_measure(goal, setup)), f"{goal.over} / {goal.under} ({goal.where})"
        yield Section(title=f"{name}: {ratio}, {goal.bound} {goal.limit}", rows=rows)
        worst = (max if goal.bound == "at most" else min)(rows, key=lambda row: row["ratio"], default={})
        summary.append(
            {
                "ratio of times": ratio,
                "goal": f"{goal.bound} {goal.limit}",
                "median": float(np.median([row["ratio"] for row in rows])) if rows else None,
                "worst": worst.get("ratio"),
                "worst case": worst.get("case", ""),
                "met": f"{sum(row['met'] == 'yes' for row in rows)} of {len(rows)}" if rows else "not measured",
            }
        )
    yield Section(title="Goals", rows=summary)
