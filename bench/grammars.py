"""Grammars against their goals, and against llama.cpp's own: python -m bench.grammars VOCABULARY.gguf"""

import argparse
import ctypes
import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from time import perf_counter
from typing import Any

import numpy as np

from bench.report import show
from bench.timing import Job, call_job, race
from pysample import SamplerChain
from pysample.extras import require
from pysample.text.vocabulary import vocabulary_of
from tests.grammars.hostile_grammars import HOSTILE

VOCABULARY_HELP = "a GGUF file of about 150k tokens, such as models/ggml-vocab-qwen2.gguf in llama.cpp's source"
SETTINGS = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8, "seed": 0}


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


_STRING = {"type": "string"}
SCHEMA = _object(
    name=_STRING,
    age={"type": "integer"},
    role={"enum": ["engineer", "designer", "manager"]},
    active={"type": "boolean"},
    address=_object(street=_STRING, city=_STRING),
    skills={"type": "array", "items": _STRING},
    summary=_STRING,
)
PERSON = {
    "name": "Ada Lovelace",
    "age": 36,
    "role": "engineer",
    "active": True,
    "address": {"street": "12 St James's Square", "city": "London"},
    "skills": ["mathematics", "translation", "programming"],
    "summary": "She wrote the first algorithm for a machine, and saw that it could work on more than numbers.",
}


def _milliseconds(call: Callable[[], object]) -> float:
    started = perf_counter()
    call()
    return 1000 * (perf_counter() - started)


def _reading(
    tokens: list[int], step: Callable[[int], object], prepare: Callable[[int], int], restart: Callable[[], object]
) -> Job:
    """`step` is timed on each token in turn, but for the first, which warms up."""
    left: list[int] = []

    def from_the_start() -> None:
        left[:] = reversed(tokens)
        restart()

    return Job(step, np.zeros((len(tokens) - 1, 1)), lambda _: prepare(left.pop()), from_the_start)


def _our_job(llama: Any, tokens: list[int], **grammar: Any) -> Job:
    """Mask and draw, on rows in which the text's next token stands out. Each round has a new chain."""
    noise = np.random.default_rng(0).normal(0, 2, llama.n_vocab()).astype(np.float32)
    row, chains = noise.copy(), []

    def write_row(token: int) -> int:
        row[:] = noise
        row[token] = 30
        return token

    def draw(token: int) -> None:
        if chains[-1].sample(row) != token:
            raise RuntimeError("The grammar did not let the text through.")

    return _reading(
        tokens, draw, write_row, lambda: chains.append(SamplerChain(tokenizer=llama, **grammar, **SETTINGS))
    )


def _llama_job(llama: Any, tokens: list[int], gbnf: str) -> Job:
    """Only the mask."""
    api = require("llama_cpp", "llama-cpp")
    sampler = api.llama_sampler_init_grammar(api.llama_model_get_vocab(llama.model), gbnf.encode(), b"root")
    entries = np.zeros(llama.n_vocab(), [("id", np.int32), ("logit", np.float32), ("p", np.float32)])
    entries["id"] = np.arange(len(entries))
    pointer = entries.ctypes.data_as(ctypes.POINTER(api.llama_token_data))
    masked: list[int] = []

    def accept_the_last(token: int) -> int:
        if masked:
            api.llama_sampler_accept(sampler, masked.pop())
        entries["logit"] = 0
        return token

    def mask(token: int) -> None:
        api.llama_sampler_apply(sampler, api.llama_token_data_array(pointer, len(entries), -1, False))
        masked.append(token)

    return _reading(tokens, mask, accept_the_last, lambda: (masked.clear(), api.llama_sampler_reset(sampler)))


def _a_token(llama: Any, rounds: int) -> list[dict[str, Any]]:
    gbnf = require("llama_cpp.llama_grammar", "llama-cpp").json_schema_to_gbnf(json.dumps(SCHEMA), list(PERSON))
    tokens = vocabulary_of(llama).encode_bytes(json.dumps(PERSON).encode())
    theirs = race({"mask": _llama_job(llama, tokens, gbnf)}, rounds=1)["mask"]
    jobs = {"json_schema": _our_job(llama, tokens, json_schema=SCHEMA), "GBNF": _our_job(llama, tokens, grammar=gbnf)}
    return [
        {"under": name, "mask and draw": ours, "llama.cpp's mask": theirs, "times quicker": theirs / ours, "goal": goal}
        for (name, ours), goal in zip(race(jobs, rounds).items(), (200, 50), strict=True)
    ]


def _late_over_early(llama: Any, rounds: int) -> float:
    """The same tokens of one long list of people, around the 100th token and around the 10,000th."""
    person = vocabulary_of(llama).encode_bytes(f" {json.dumps(PERSON)},".encode())
    opening = vocabulary_of(llama).encode_bytes(f"[{json.dumps(PERSON)},".encode())
    row = np.random.default_rng(0).normal(0, 2, llama.n_vocab()).astype(np.float32)

    def job(start: int) -> Job:
        chain = SamplerChain(tokenizer=llama, json_schema={"type": "array", "items": SCHEMA}, **SETTINGS)
        chain.accept(opening + person * (start // len(person) - 1))
        return _reading(person, lambda token: (chain.sample(row, accept=False), chain.accept(token)), int, list)

    spent = race({"early": job(100), "late": job(10_000)}, rounds)
    return float(spent["late"] / spent["early"])


def _refusal(llama: Any, setting: dict[str, Any]) -> None:
    with suppress(ValueError):
        SamplerChain(tokenizer=llama, **setting)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vocabulary", help=VOCABULARY_HELP)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    llama = require("llama_cpp", "llama-cpp").Llama(arguments.vocabulary, vocab_only=True, verbose=False)

    first = _milliseconds(lambda: SamplerChain(tokenizer=llama, json_schema=SCHEMA))
    show(f"A token, in microseconds, of {llama.n_vocab():,}", _a_token(llama, arguments.rounds))

    schemas = (_object(**{f"person {number}": SCHEMA}) for number in count())
    used = SamplerChain(tokenizer=llama, json_schema=SCHEMA)
    used.accept(used.vocabulary.encode_bytes(json.dumps(PERSON).encode()))
    jobs = {
        "new": call_job(lambda: SamplerChain(tokenizer=llama, json_schema=next(schemas))),
        "copy": call_job(used.copy),
    }
    spent = race(jobs, arguments.rounds)
    settings = {name: make() for name, make in HOSTILE.items()}
    slowest, name = max((_milliseconds(partial(_refusal, llama, setting)), name) for name, setting in settings.items())
    figures = [
        ("A tokenizer's first chain, ms", first, 1500),
        ("A later chain with a new schema, ms", spent["new"] / 1000, 5),
        ("A copy, ms", spent["copy"] / 1000, 0.2),
        ("The 10,000th token's time over the 100th's", _late_over_early(llama, arguments.rounds), 1),
        (f"The slowest of {len(HOSTILE)} refusals ({name}), ms", slowest, 500),
    ]
    show("Other goals", [{"what": what, "measured": measured, "goal": goal} for what, measured, goal in figures])


if __name__ == "__main__":
    main()
