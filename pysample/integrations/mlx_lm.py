"""Generating with mlx-lm, with a chain in place of its sampler."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pysample.chain import SamplerChain
from pysample.extras import require
from pysample.integrations.rows import fresh_chain

mx = require("mlx.core", "mlx")
mlx_lm = require("mlx_lm", "mlx")


def generate(model: Any, chain: SamplerChain, tokenizer: Any, prompt: Any, **kwargs: Any) -> str:
    """`mlx_lm.generate(model, tokenizer, prompt, **kwargs)`, with every token drawn by a fresh copy of `chain`."""
    text: str = mlx_lm.generate(model, tokenizer, **_with_chain(chain, tokenizer, prompt, kwargs))
    return text


def stream_generate(model: Any, chain: SamplerChain, tokenizer: Any, prompt: Any, **kwargs: Any) -> Iterator[Any]:
    """The same for `mlx_lm.stream_generate`. Each response's `logprobs` are the model's, as with mlx-lm's samplers."""
    responses: Iterator[Any] = mlx_lm.stream_generate(model, tokenizer, **_with_chain(chain, tokenizer, prompt, kwargs))
    return responses


def _with_chain(chain: SamplerChain, tokenizer: Any, prompt: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    if kwargs.get("sampler") is not None:
        raise TypeError("sampler= would be ignored, because the chain draws the tokens. Set its options on the chain.")
    if kwargs.get("draft_model") is not None:
        raise ValueError("draft_model cannot be used with a chain: mlx-lm would draw the draft's tokens with it too.")
    # Encoded here, as mlx-lm would, because some of its releases show a processor only the prompt's last token.
    if isinstance(prompt, str):
        has_start = tokenizer.bos_token is not None and prompt.startswith(tokenizer.bos_token)
        prompt = tokenizer.encode(prompt, add_special_tokens=not has_start)
    if len(prompt) == 0:
        raise ValueError("The prompt is empty. With input_embeddings, pass the ids that they stand for as well.")
    draws = _Draws(fresh_chain(chain), np.asarray(prompt))
    processors = [*(kwargs.get("logits_processors") or ()), draws.look]
    return kwargs | {"prompt": prompt, "logits_processors": processors, "sampler": draws.sample}


class _Draws:
    """mlx-lm hands a sampler log-probabilities, on which a repeat penalty acts differently, and a processor the logits.

    It also draws one token ahead. That is the one a plain loop would draw next, and the chain ends with the call.
    """

    def __init__(self, chain: SamplerChain, prompt: Any) -> None:
        chain.accept_prompt(prompt)
        self._chain = chain
        self._logits: Any = None

    def look(self, tokens: Any, logits: Any) -> Any:
        self._logits = logits
        return logits

    def sample(self, logprobs: Any) -> Any:
        return mx.array([self._chain.sample(np.asarray(self._logits.astype(mx.float32)))], mx.uint32)
