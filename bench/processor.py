"""What transformers' logits processor costs on top of `sample_batch`. The goal is at most 4x.

"Called directly" times the processor alone. "In generate" is its own clock inside transformers' loop, where each step
of a small model has just pushed other things through the caches.
"""

import argparse
from time import perf_counter
from typing import Any

import numpy as np
import torch
from transformers import LlamaConfig, LlamaForCausalLM

from bench.report import show
from bench.timing import Job, race
from pysample import SamplerChain, sample_batch
from pysample.integrations.transformers import ChainLogitsProcessor, generate

WIDTH, PROMPT, STEPS = 120_000, 500, 20
CHAIN = SamplerChain(top_k=40, top_p=0.95, min_p=0.05, temperature=0.8, seed=1)


class DirectCalls:
    """A loop that appends each step's tokens, off the clock."""

    def __init__(self, height: int) -> None:
        self._processor = ChainLogitsProcessor(CHAIN)
        self._prompts = torch.ones((height, PROMPT), dtype=torch.long)
        self.restart()

    def restart(self) -> None:
        self._ids, self._scores = self._prompts, None

    def arguments(self, logits: Any) -> tuple[Any, Any]:
        if self._scores is not None:
            self._ids = torch.cat([self._ids, self._scores.argmax(1, keepdim=True)], 1)
        return self._ids, torch.from_numpy(logits)

    def call(self, arguments: tuple[Any, Any]) -> None:
        self._scores = self._processor(*arguments)


def in_generate(height: int) -> tuple[float, float]:
    """The median microseconds of `sample_batch` and of the processor, each straight after the model's step."""
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=WIDTH, eos_token_id=None, initializer_range=1.0, **sizes)).eval()
    prompts = torch.ones((height, PROMPT), dtype=torch.long)
    chains, processor = CHAIN.spawn(height), ChainLogitsProcessor(CHAIN)
    bare, clock = [], []

    def time_sample_batch(ids: Any, scores: Any) -> Any:
        started = perf_counter()
        sample_batch(chains, scores)
        bare.append(perf_counter() - started)
        return scores

    def read_clock(ids: Any, scores: Any) -> Any:
        clock.append(processor.seconds)
        return scores

    model.generate(prompts, max_new_tokens=3 * STEPS, logits_processor=[time_sample_batch])
    generate(model, processor, prompts, max_new_tokens=3 * STEPS, logits_processor=[read_clock])
    return float(np.median(bare)) * 1e6, float(np.median(np.diff(clock))) * 1e6


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    table = []
    for height in (1, 16):
        logits = 3 * np.random.default_rng(0).standard_normal((STEPS, height, WIDTH), np.float32)
        chains, direct = CHAIN.spawn(height), DirectCalls(height)
        jobs = {
            "sample_batch": Job(lambda rows, chains=chains: sample_batch(chains, rows), logits, torch.from_numpy),
            "processor": Job(direct.call, logits, direct.arguments, direct.restart),
        }
        measured = {"Called directly": race(jobs, rounds=5).values(), "In generate": in_generate(height)}
        for place, (bare, whole) in measured.items():
            table.append(
                {"Rows": str(height), "Where": place, "sample_batch": bare, "Processor": whole, "Ratio": whole / bare}
            )
    show(f"Microseconds a step on rows of {WIDTH:,} logits", table)


if __name__ == "__main__":
    main()
