"""Tokens a second through transformers' generate(), with its built-in sampling and with a chain.

Built-in greedy decoding is the ceiling, since it does no sampling. Rounds take turns so that drift hits all alike.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from pysample import SamplerChain
from pysample.integrations.transformers import ChainLogitsProcessor, generate

SETTINGS: dict[str, dict[str, Any]] = {
    "top-k 40, top-p 0.95, repeat 1.1": {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "repetition_penalty": 1.1},
    "top-p 0.95": {"temperature": 0.8, "top_k": 0, "top_p": 0.95},
}


def tokens_a_second(runs: list[Callable[[], Any]], prompt_length: int, rounds: int) -> list[float]:
    """The median rate of each run, after a round to warm up."""
    rates: list[list[float]] = [[] for _ in runs]
    for _ in range(rounds + 1):
        for run, measured in zip(runs, rates, strict=True):
            started = time.perf_counter()
            output = run()
            measured.append(output[:, prompt_length:].numel() / (time.perf_counter() - started))
    return [statistics.median(measured[1:]) for measured in rates]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(args.model)
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    model.generation_config.eos_token_id = None  # so that every run makes the same number of tokens
    print(f"{args.model}, torch threads: {torch.get_num_threads()}, tokens a second\n")
    print("| Settings | Rows | Greedy | Built-in | pysample | Gain | Share spent in pysample |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for rows in args.rows:
        inputs = tokenizer(["Once upon a time"] * rows, return_tensors="pt")
        call = {**inputs, "max_new_tokens": args.tokens}
        for name, settings in SETTINGS.items():
            processor = ChainLogitsProcessor(SamplerChain.from_transformers({"do_sample": True, **settings}))
            runs: list[Callable[[], Any]] = [
                partial(model.generate, **call, do_sample=False),
                partial(model.generate, **call, do_sample=True, **settings),
                partial(generate, model, processor, **call),
            ]
            greedy, builtin, ours = tokens_a_second(runs, inputs.input_ids.shape[1], args.rounds)
            share = processor.seconds / processor.tokens * ours
            print(
                f"| {name} | {rows} | {greedy:.1f} | {builtin:.1f} | {ours:.1f} | {ours / builtin:.2f}x | {share:.1%} |"
            )


if __name__ == "__main__":
    main()
