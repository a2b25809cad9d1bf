"""The command that streams text from a model."""

import re
import sys
import time
from argparse import Namespace
from typing import Any

import pysample
from pysample.cli.flags import build_chain
from pysample.cli.models import open_model
from pysample.reports.tables import percent, printable

_TERMINAL_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but tab and newline
_LOOP_OPTIONS = ("max_new_tokens", "stop", "draft", "banned_strings", "stop_on_loop")


class _Timed:
    """A model function that adds up its time."""

    def __init__(self, function: Any) -> None:
        self._function, self.context_length, self.seconds = function, function.context_length, 0.0

    def __call__(self, tokens: list[int], n: int) -> Any:
        started = time.perf_counter()
        logits = self._function(tokens, n)
        self.seconds += time.perf_counter() - started
        return logits


def generate(args: Namespace) -> None:
    """Stream text from a Hugging Face model or a GGUF file."""
    if not args.prompt:
        raise ValueError("the prompt is empty")
    model = open_model(args.model)
    chain = build_chain(args, model.tokenizer)  # before the weights, so that a mistake shows at once
    prompt = model.encode(args.prompt, raw=args.raw)
    function = _Timed(model.load(length=len(prompt) + args.max_new_tokens))
    chain.update(eos_token_ids=[*chain.end_tokens, *model.end_tokens()])
    chain.reset(chain.seed)  # so that the loop's fresh copy has the seed that is shown

    steps = pysample.generate(function, chain, prompt, **{name: getattr(args, name) for name in _LOOP_OPTIONS})
    count, started = 0, time.perf_counter()
    for step in steps:
        count += len(step.tokens)
        print(_TERMINAL_CONTROLS.sub(lambda match: printable(match[0]), step.text), end="", flush=True)
    seconds = time.perf_counter() - started
    print(flush=True)
    print(
        f"\n{count} tokens, {count / seconds:.1f} tokens a second, {percent(1 - function.seconds / seconds)} of the "
        f"time spent sampling (seed {chain.seed}, finish reason: {step.finish_reason})",
        file=sys.stderr,
    )
