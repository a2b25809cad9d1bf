"""`pysample.generate` against llama-cpp-python's own completion, and with guesses against without.

Both sides have llama.cpp's default samplers and the same `Llama`. The prompt is in the cache before the clock starts.
Runs take turns, and each has the median of its times.
"""

import argparse
import json
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import llama_cpp

import pysample
from bench import model, report
from bench.prompts import ORIGINAL, QUOTING, SCHEMAS
from bench.workloads import WORKLOADS
from pysample.cli.models import GgufModel
from pysample.integrations.model_functions.llama_cpp import model_function

_SAMPLERS = WORKLOADS["default"]


class Bench:
    def __init__(self, gguf: Path, rounds: int, length: int) -> None:
        self._llm = model.load(gguf, context=8192)
        self._function = model_function(self._llm)
        pysample.SamplerChain(tokenizer=self._llm, json_schema={})  # a tokenizer's tables are made once
        self._prompt = partial(GgufModel(str(gguf)).encode, raw=False)
        self._rounds, self._length = rounds, length
        self._calls, self._seconds_in_model = 0, 0.0

    def _model(self, tokens: list[int], n: int) -> Any:
        started = perf_counter()
        logits = self._function(tokens, n)
        self._calls, self._seconds_in_model = self._calls + 1, self._seconds_in_model + perf_counter() - started
        return logits

    def _ours(self, prompt: list[int], draft: Any = None, **settings: Any) -> int:
        self._calls = 0
        chain = pysample.SamplerChain(tokenizer=self._llm, seed=1, **_SAMPLERS | settings)
        return sum(
            len(step.tokens) for step in pysample.generate(self._model, chain, prompt, self._length, draft=draft)
        )

    def _theirs(self, prompt: list[int], grammar: Any = None) -> int:
        reply = self._llm.create_completion(prompt, max_tokens=self._length, seed=1, grammar=grammar, **_SAMPLERS)
        ended = reply["choices"][0]["finish_reason"] == "stop"  # it draws an end token too, but does not count it
        return int(reply["usage"]["completion_tokens"] + ended)

    def _compare(self, case: str, message: str, runs: dict[str, Callable[[list[int]], int]]) -> dict[str, Any]:
        """The second run against the first."""
        prompt = self._prompt(message)
        rates: dict[str, list[float]] = {name: [] for name in runs}
        for _ in range(self._rounds):
            for name, run in runs.items():
                self._function([*prompt[:-1], 0], 1)  # each side has the prompt's last token to read
                started = perf_counter()
                tokens = run(prompt)
                rates[name].append(tokens / (perf_counter() - started))
        medians = {f"{name}, tokens/s": statistics.median(each) for name, each in rates.items()}
        first, second = medians.values()
        return {"case": case, "tokens in calls": f"{tokens} in {self._calls}", **medians, "ratio": second / first}

    def schemas(self) -> Iterator[dict[str, Any]]:
        """Under a JSON schema (goal: 3 for a record of short fields)"""
        for case, (message, schema) in SCHEMAS.items():
            grammar = llama_cpp.LlamaGrammar.from_json_schema(json.dumps(schema), verbose=False)
            theirs, ours = partial(self._theirs, grammar=grammar), partial(self._ours, json_schema=schema)
            yield self._compare(case, message, {"llama-cpp-python": theirs, "pysample": ours})

    def plain(self) -> Iterator[dict[str, Any]]:
        """Plain text (goal: 1)"""
        for case, message in ORIGINAL.items():
            yield self._compare(case, message, {"llama-cpp-python": self._theirs, "pysample": self._ours})

    def _lookup(self, prompts: dict[str, str], **settings: Any) -> Iterator[dict[str, Any]]:
        runs = {"no draft": partial(self._ours, **settings), "lookup": partial(self._ours, draft="lookup", **settings)}
        return (self._compare(case, message, dict(runs)) for case, message in prompts.items())

    def quoting(self) -> Iterator[dict[str, Any]]:
        """Lookup, where the reply quotes the prompt, greedy (goal: 1.5)"""
        return self._lookup(QUOTING, temperature=0)

    def original(self) -> Iterator[dict[str, Any]]:
        """Lookup, where it does not (goal: 0.95)"""
        return self._lookup(ORIGINAL)

    def overhead(self) -> Iterator[dict[str, Any]]:
        """All that is not the model, sampling included (goal: under 3% of a step, whatever the length)"""
        every_option: dict[str, Any] = {
            "stop": ["\n\n\n\n", "THE END"],
            "banned_strings": [f"phrase number {number}" for number in range(1000)],
            "stop_on_loop": (50, 50),
            "draft": "lookup",
        }
        chain = pysample.SamplerChain(tokenizer=self._llm, seed=1, min_tokens=self._length, **_SAMPLERS)
        prompt = self._prompt(ORIGINAL["story"])

        def short_context(tokens: list[int], n: int) -> Any:
            """The same step at any length: the model sees only the real prompt and the reply."""
            return self._model(tokens[padding:], n)

        for name, options in {"no options": {}, "every option": every_option}.items():
            for padding in (0, 100_000):
                long_prompt = [token % 1000 for token in range(padding)] + prompt
                steps = pysample.generate(short_context, chain, long_prompt, self._length, **options)
                next(steps)
                self._calls, self._seconds_in_model, started = 0, 0.0, perf_counter()
                tokens = sum(len(step.tokens) for step in steps)
                own = (perf_counter() - started - self._seconds_in_model) / tokens
                share = 100 * own / (self._seconds_in_model / self._calls)
                yield {
                    "case": f"{name}, after {len(long_prompt):,} tokens",
                    "µs a token": own * 1e6,
                    "% of a step": share,
                }


def main() -> None:
    suites = ("schemas", "plain", "quoting", "original", "overhead")
    parser = argparse.ArgumentParser("python -m bench.generate", description=__doc__)
    parser.add_argument("--gguf", type=Path, required=True, metavar="FILE", help=model.GGUF_HELP)
    parser.add_argument("--suites", nargs="+", choices=suites, default=suites)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tokens", type=int, default=160, help="the most in a reply (default: 160)")
    arguments = parser.parse_args()
    bench = Bench(arguments.gguf, arguments.rounds, arguments.tokens)
    for suite in (getattr(bench, name) for name in arguments.suites):
        report.show(suite.__doc__, list(suite()))


if __name__ == "__main__":
    main()
