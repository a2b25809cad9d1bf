"""Making a llama-cpp-python `Llama` sample with a chain."""

import inspect
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pysample import SamplerChain
from pysample.extras import require

llama_cpp = require("llama_cpp", "llama-cpp")

# Every way of completing text goes through these.
_METHODS = ("create_completion", "generate", "sample")

# Llama's methods hand each other all of their settings, so only a value that is no method's default shows a wish.
_OWN_DEFAULTS: dict[str, tuple[float | None, ...]] = {
    **dict.fromkeys(("temp", "temperature"), (0.8, 0.2)),
    **dict.fromkeys(("typical_p", "tfs_z", "repeat_penalty"), (1.0,)),
    **dict.fromkeys(("frequency_penalty", "presence_penalty", "mirostat_mode"), (0,)),
    "top_k": (40,),
    "top_p": (0.95,),
    "min_p": (0.05,),
    "mirostat_tau": (5.0,),
    "mirostat_eta": (0.1,),
    "seed": (None,),
}


def set_chain(llm: Any, chain: SamplerChain | None, *, include_prompt: bool = False) -> None:
    """Make `llm` draw every token with `chain`, or with its own sampler again if that is None.

    Each completion starts from a fresh copy: a seeded chain gives the same text each time, an unseeded one new text.
    Like `Llama`'s own, the penalties see only generated tokens. With `include_prompt` they see the prompt too, as
    llama-server's do.
    """
    if not isinstance(llm, llama_cpp.Llama):
        raise TypeError(f"llm must be a llama_cpp.Llama, not {type(llm).__name__}.")
    if chain is None:
        for name in _METHODS:
            vars(llm).pop(name, None)
    elif isinstance(chain, SamplerChain):
        methods = _ChainMethods(llm, chain, include_prompt)
        vars(llm).update({name: getattr(methods, name) for name in _METHODS})
    else:
        raise TypeError(f"chain must be a SamplerChain or None, not {type(chain).__name__}.")


class _ChainMethods:
    """Stand-ins for one Llama's methods."""

    def __init__(self, llm: Any, chain: SamplerChain, include_prompt: bool) -> None:
        self._llm: Any = weakref.ref(llm)  # a cycle would keep gigabytes of weights alive until a garbage collection
        self._template = self._chain = chain
        self._include_prompt = include_prompt
        self._next_context = b""  # the tokens that the next call sees if it goes on with this completion

    def create_completion(self, *args: Any, **kwargs: Any) -> Any:
        return self._call_own("create_completion", args, kwargs)

    def generate(self, *args: Any, **kwargs: Any) -> Any:
        tokens = self._call_own("generate", args, kwargs)
        self._next_context = b""
        return tokens

    def sample(self, *, idx: int | None = None, logits_processor: Any = None, **settings: Any) -> int:
        """Draw the token after position `idx`, which is not the last one while a draft model's guesses are checked."""
        _refuse_own_settings(settings)
        llm = self._llm()
        if not llm.n_tokens:
            raise ValueError("There are no logits to sample from: call eval() first.")
        context = llm.input_ids[: llm.n_tokens if idx is None else idx + 1]
        logits = _logits_in_place(llm, len(context) - 1)
        for processor in logits_processor or ():
            logits = processor(context, logits.copy())

        if context.tobytes() != self._next_context:
            self._chain = self._template.copy()
            self._chain.reset()
            if self._include_prompt:
                self._chain.accept_prompt(context)
        token = self._chain.sample(logits)
        self._next_context = context.tobytes() + context.dtype.type(token).tobytes()
        return token

    def _call_own(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        llm = self._llm()
        method = getattr(type(llm), name)
        _refuse_own_settings(inspect.signature(method).bind(llm, *args, **kwargs).arguments)
        return method(llm, *args, **kwargs)


def _logits_in_place(llm: Any, position: int) -> NDArray[np.float32]:
    pointer = llama_cpp.llama_get_logits_ith(llm.ctx, position - llm.n_tokens)
    if not pointer:
        raise ValueError(f"llama.cpp kept no logits for position {position}. Load the model with logits_all=True.")
    return np.ctypeslib.as_array(pointer, shape=(llm.n_vocab(),))


def _refuse_own_settings(arguments: dict[str, Any]) -> None:
    if arguments.get("grammar") is not None:
        raise ValueError(
            "A grammar, which response_format and tools also use, runs inside llama.cpp's own sampler. "
            "Call set_chain(llm, None) first."
        )
    for name, value in arguments.items():
        if name in _OWN_DEFAULTS and value not in _OWN_DEFAULTS[name]:
            raise TypeError(f"{name}={value!r} would be ignored, because a chain is sampling. Set it on the chain.")
