"""What a tokenizer and the rules cost: `python -m bench.rules TOKENIZER`, a GGUF file or a Hugging Face name."""

import argparse
import json
import pickle
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from bench.report import show
from bench.timing import Job, call_job, race
from pysample import SamplerChain, sample_batch
from pysample.extras import require
from pysample.text.breakers import DEFAULT_BREAKERS
from pysample.text.vocabulary import vocabulary_of

ORDINARY: dict[str, Any] = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8, "seed": 1}
PERSON = {"type": "object", "properties": {"name": {"type": "string"}, "age": {"type": "integer"}}}
PEOPLE = {"type": "array", "items": PERSON | {"required": ["name", "age"], "additionalProperties": False}}
TAGS: dict[str, Any] = {"reasoning_start": "<think>", "reasoning_end": "</think>"}


def _load(name: str) -> Any:
    if name.endswith(".gguf"):
        return require("llama_cpp", "llama-cpp").Llama(name, vocab_only=True, n_batch=1, verbose=False)
    return require("transformers", "transformers").AutoTokenizer.from_pretrained(name)


def _once(call: Callable[[], object]) -> float:
    started = perf_counter()
    call()
    return 1000 * (perf_counter() - started)


def _first_uses(make: Callable[..., SamplerChain]) -> None:
    words = [f"word number {number}" for number in range(2048)]
    firsts = {
        "A tokenizer's first chain, with a schema": partial(make, json_schema=PEOPLE),
        "DRY's default breakers": partial(make, dry_sequence_breakers=DEFAULT_BREAKERS),
        "64 text breakers": partial(make, dry_sequence_breakers=[f"Name {number}:" for number in range(64)]),
        "2,048 bad words": partial(make, bad_words=words),
        "Text tags, up to the first mask": lambda: make(json_schema=PEOPLE, **TAGS).take_forced(),
        "A pickle": lambda: pickle.dumps(make()),
    }
    show("The first time", [{"work": name, "ms": _once(call)} for name, call in firsts.items()])


def _later_uses(make: Callable[..., SamplerChain], far: SamplerChain) -> None:
    stored = pickle.dumps(make())
    calls: dict[str, Callable[[], object]] = {
        "A chain with no tokenizer": partial(SamplerChain, **ORDINARY),
        "With one": make,
        "And DRY's default breakers": partial(make, dry_multiplier=0.8, dry_sequence_breakers=DEFAULT_BREAKERS),
        "And a budget with text tags": partial(make, reasoning_budget=100, **TAGS),
        "Unpickling a chain with a tokenizer": partial(pickle.loads, stored),
        "update(temperature=...) under a schema": partial(far.update, temperature=0.7),
        "copy, 10,000 tokens into a schema": far.copy,
    }
    spent = race({name: call_job(call) for name, call in calls.items()}, rounds=5)
    show("Later", [{"work": name, "µs": value} for name, value in spent.items()])


def _draws(chain: SamplerChain, rows: Any) -> Job:
    """Each round draws from the same place."""
    length = len(chain.history)
    return Job(chain.sample, rows, restart=lambda: chain.rewind(len(chain.history) - length))


def _tokens(make: Callable[..., SamplerChain], near: SamplerChain, far: SamplerChain, rows: Any) -> None:
    thinking, idle, waiting = (
        make(reasoning_budget=10**6, **TAGS),
        make(reasoning_budget=100, **TAGS),
        make(regex="<tool_call>[0-9]+", grammar_triggers=["<tool_call>"]),
    )
    thinking.accept_prompt(vocabulary_of(thinking.vocabulary).encode("<think>", special=True))
    jobs = {
        "No rule": Job(make().sample, rows),
        "A budget, inside a block": Job(thinking.sample, rows),
        "A budget, outside": Job(idle.sample, rows),
        "Waiting for a trigger": Job(waiting.sample, rows),
        "A schema, at token 100": _draws(near, rows),
        "A schema, at token 10,000": _draws(far, rows),
    }
    show("A token", [{"chain": name, "µs": value} for name, value in race(jobs, rounds=5).items()])


def _budget_in_all(make: Callable[..., SamplerChain], rows: Any) -> None:
    """The rules read many tokens at once, now and then, which the median of single calls would hide."""
    start = vocabulary_of(make().vocabulary).encode("<think>", special=True)

    def block(chain: SamplerChain) -> None:
        chain.accept_prompt(start)
        for _ in range(200):
            chain.sample(rows[0])

    jobs = {}
    for name, settings in {"No rule": {}, "A budget": {"reasoning_budget": 200, **TAGS}}.items():
        jobs[f"{name}: a block of 200 tokens"] = call_job(partial(block, make(**settings)))
        jobs[f"{name}: a batch of 32"] = call_job(
            partial(sample_batch, [make(**settings) for _ in rows], rows, threads=1)
        )
    show("A budget that is not forcing", [{"work": name, "µs": value} for name, value in race(jobs, rounds=5).items()])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.rules", description=__doc__)
    parser.add_argument("tokenizer")
    tokenizer = _load(parser.parse_args().tokenizer)
    make = partial(SamplerChain, tokenizer=tokenizer, **ORDINARY)
    _first_uses(make)

    vocabulary = vocabulary_of(tokenizer)
    person = vocabulary.encode_bytes(f" {json.dumps({'name': 'Ada Lovelace', 'age': 36})},".encode())
    near, far = make(json_schema=PEOPLE), make(json_schema=PEOPLE)
    for chain, length in ((near, 100), (far, 10_000)):
        chain.accept(vocabulary.encode_bytes(b'[{"name": "", "age": 1},') + person * (length // len(person)))
    _later_uses(make, far)
    rows = np.random.default_rng(0).normal(0, 3, (32, len(vocabulary.token_bytes))).astype(np.float32)
    _tokens(make, near, far, rows)
    _budget_in_all(make, rows)


if __name__ == "__main__":
    main()
