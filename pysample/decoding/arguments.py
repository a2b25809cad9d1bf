"""Checks of `generate`'s arguments."""

import sys
from collections.abc import Iterable
from typing import Any

from pysample.decoding.drafts import Draft, FunctionDraft, LookupDraft
from pysample.inputs import values


def read_prompt(prompt_ids: Any) -> list[int]:
    if isinstance(prompt_ids, str | bytes):
        raise TypeError("prompt_ids must be token ids, not text. Encode it with the model's tokenizer.")
    prompt: list[int] = values.token_ids("prompt_ids", prompt_ids).tolist()
    if not prompt:
        raise ValueError("prompt_ids is empty. A model needs at least one token, such as its start token.")
    return prompt


def read_limit(max_new_tokens: int | None, model: object, prompt_length: int) -> int:
    """The most tokens that the reply may have."""
    limit = sys.maxsize if max_new_tokens is None else values.whole("max_new_tokens", max_new_tokens)
    context = getattr(model, "context_length", None)
    if not isinstance(context, int):
        return limit
    if prompt_length >= context:
        raise ValueError(f"The prompt has {prompt_length:,} tokens, which fills the model's context of {context:,}.")
    return min(limit, context - prompt_length)


def read_strings(name: str, given: str | Iterable[str] | None, has_tokenizer: bool) -> list[str]:
    if given is None:
        return []
    strings = list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
    for string in strings:
        if not isinstance(string, str):
            raise TypeError(f"{name} takes strings, not {type(string).__name__}.")
        if not string:
            raise ValueError(f"{name} holds an empty string, which is in every text.")
    if strings and not has_tokenizer:
        raise ValueError(f"{name} needs text. Make the chain with tokenizer=.")
    return strings


def read_loop(stop_on_loop: Any) -> tuple[int, int] | None:
    if stop_on_loop is None:
        return None
    if not isinstance(stop_on_loop, tuple | list) or len(stop_on_loop) != 2:
        raise TypeError(f"stop_on_loop must be a pair (longest, times), not {values.shown(stop_on_loop)}.")
    longest, times = stop_on_loop
    return values.whole("stop_on_loop's longest", longest, 1), values.whole("stop_on_loop's times", times, 2)


def read_draft(draft: Any, text: list[int]) -> Draft | None:
    if draft is None:
        return None
    if callable(draft):
        return FunctionDraft(draft, text)
    if not isinstance(draft, str):
        raise TypeError(f'draft must be "lookup" or a function, not {type(draft).__name__}.')
    values.choice("draft", draft, ("lookup",))
    return LookupDraft(text)
