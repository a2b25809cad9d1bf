"""The command that streams text from a Hugging Face model."""

import re
import sys
import time
from argparse import Namespace
from typing import Any

from pysample.cli.flags import build_chain
from pysample.cli.models import load_causal_model, load_tokenizer
from pysample.extras import require
from pysample.reports.tables import percent, printable

_TERMINAL_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but tab and newline


def generate(args: Namespace) -> None:
    """Stream text from a Hugging Face model."""
    from pysample.integrations import transformers as integration  # imports torch, which takes seconds

    tokenizer = load_tokenizer(args.model)
    chain = build_chain(args, tokenizer)
    inputs = _encode(tokenizer, args.prompt, chat=bool(tokenizer.chat_template) and not args.raw)
    model = load_causal_model(args.model)
    limit = min(args.max_new_tokens, _room_after(inputs["input_ids"].shape[1], model.config) or args.max_new_tokens)

    streamer = require("transformers", "transformers").TextStreamer(
        tokenizer, skip_prompt=True, skip_special_tokens=True
    )
    streamer.on_finalized_text = _print_text
    processor = integration.ChainLogitsProcessor(chain)
    started = time.perf_counter()
    integration.generate(model, processor, inputs.to(model.device), max_new_tokens=limit, streamer=streamer)
    seconds = time.perf_counter() - started
    print(
        f"\n{processor.tokens} tokens, {processor.tokens / seconds:.1f} tokens a second, "
        f"{percent(processor.seconds / seconds)} of the time spent sampling (seed {processor.chains[0].seed})",
        file=sys.stderr,
    )


def _encode(tokenizer: Any, prompt: str, chat: bool) -> Any:
    if not prompt:
        raise ValueError("the prompt is empty")
    if not chat:
        return tokenizer(prompt, return_tensors="pt", return_token_type_ids=False, verbose=False)
    messages = [{"role": "user", "content": prompt}]
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt", return_dict=True)


def _room_after(prompt_length: int, config: Any) -> int | None:
    """The number of tokens that fit after the prompt, if the model has a limit."""
    context: int = getattr(config, "max_position_embeddings", None) or 0
    if 0 < context <= prompt_length:
        raise ValueError(f"the prompt has {prompt_length:,} tokens, which fills the model's context of {context:,}")
    return context - prompt_length if context > 0 else None


def _print_text(text: str, stream_end: bool = False) -> None:
    print(_TERMINAL_CONTROLS.sub(lambda match: printable(match[0]), text), end="\n" if stream_end else "", flush=True)
