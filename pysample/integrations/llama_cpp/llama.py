"""A Llama whose methods sample with a chain."""

import random
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from pysample.chain import SamplerChain
from pysample.extras import require
from pysample.integrations.llama_cpp.completion import Completion, PromptText
from pysample.integrations.llama_cpp.keywords import (
    by_name,
    mark_the_servers_defaults,
    take_changes,
    with_marked_defaults,
)
from pysample.integrations.rows import fresh_chain

llama_cpp = require("llama_cpp", "llama-cpp")
_Llama: Any = llama_cpp.Llama

_NEED_THE_PROMPT = {"reasoning_start", "min_length"}
_COMPLETIONS_TO_RETRACE = 1000


def set_chain(llm: Any, chain: SamplerChain | None, *, include_prompt: bool | None = None) -> None:
    """Make `llm` draw every token with `chain`, or with its own sampler again if that is None.

    Each completion starts from a fresh copy, with the sampling keywords and the grammar that its caller passed.
    Like `Llama`'s own, the penalties see only generated tokens. With `include_prompt` they see the prompt too, as
    llama-server's do. That is the default for a chain with thinking tags or `min_length`, which depend on the prompt.
    """
    if not isinstance(llm, _Llama):
        raise TypeError(f"llm must be a llama_cpp.Llama, not {type(llm).__name__}.")
    if chain is not None and not isinstance(chain, SamplerChain):
        raise TypeError(f"chain must be a SamplerChain or None, not {type(chain).__name__}.")
    if earlier := vars(llm).pop("_pysample", None):
        llm.__class__ = earlier.own_class
    if chain is not None:
        # An unseeded chain gets a new seed with each fresh copy.
        takes_seed = fresh_chain(chain).seed != chain.seed and _was_chosen(llm._seed)
        llm._pysample = _State(type(llm), chain, include_prompt, PromptText(llm), "inherited" if takes_seed else None)
        llm.__class__ = _with_chain(llm._pysample.own_class)
        mark_the_servers_defaults()


@dataclass
class _State:
    own_class: type
    chain: SamplerChain
    include_prompt: bool | None
    prompt_text: PromptText
    llamas_seed: Literal["inherited", "set"] | None  # why the Llama's seed holds in place of the chain's
    by_hand: Completion | None = None  # for a caller's own loop of eval and sample
    chats_seed: int | None = None  # that of the chat in progress, which some chat handlers do not hand on


class _KeptSeed(int):
    """The Llama's seed, for a completion to put back after loading a cached state, which brings an old one."""


@cache
def _with_chain(own_class: type) -> type:
    """The class changes because `llm(...)` cannot be intercepted on an instance. A subclass's methods stay on top."""
    return _ChainLlama if own_class is _Llama else type(own_class.__name__, (own_class, _ChainLlama), {})


class _ChainLlama(_Llama):  # type: ignore[misc]
    """A Completion travels down to `sample` as the `grammar`, which Llama hands on without looking at it."""

    _pysample: _State
    _seed: int

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        own = super().__call__
        return own(**with_marked_defaults(own, by_name(own, args, kwargs)))

    def create_chat_completion(self, *args: Any, **kwargs: Any) -> Any:
        own = super().create_chat_completion
        keywords = with_marked_defaults(own, by_name(own, args, kwargs))
        if (wanted := keywords.get("response_format") or {}).get("type") == "json_schema":  # Llama would ignore it
            keywords["response_format"] = {"type": "json_object", "schema": wanted["json_schema"]["schema"]}
        self._pysample.chats_seed = keywords.get("seed")
        try:
            return own(**keywords)
        finally:
            self._pysample.chats_seed = None

    def create_completion(self, *args: Any, **kwargs: Any) -> Any:
        own = super().create_completion
        return own(**with_marked_defaults(own, by_name(own, args, kwargs)))

    def _create_completion(self, **keywords: Any) -> Any:
        if (seed := keywords.pop("seed", None)) is None:
            seed = self._pysample.chats_seed
        takes_llamas_seed = seed is None and self._pysample.llamas_seed
        seed = _seed_after(self._seed) if takes_llamas_seed else seed
        completion = self._completion(take_changes(keywords, self._pysample.chain, self), seed)
        if takes_llamas_seed:
            self._seed = seed
        # Given both these and a logit_bias, Llama would drop both.
        completion.processors += keywords.pop("logits_processor", None) or ()
        return super()._create_completion(**keywords, grammar=completion, seed=_KeptSeed(self._seed))

    def generate(self, *args: Any, **kwargs: Any) -> Any:
        own = super().generate
        keywords = by_name(own, args, kwargs)
        if not isinstance(completion := keywords.get("grammar"), Completion):
            completion = self._completion_of_tokens(take_changes(keywords, self._pysample.chain, self))
        completion.processors += keywords.pop("logits_processor", None) or ()
        return own(**keywords | {"grammar": completion})

    def sample(self, *args: Any, **kwargs: Any) -> int:
        keywords = by_name(super().sample, args, kwargs)
        if not self.n_tokens:
            raise ValueError("There are no logits to sample from: call eval() first.")
        index = keywords.pop("idx", None)
        context = self.input_ids[: self.n_tokens if index is None else index + 1]
        if not isinstance(completion := keywords.get("grammar"), Completion):
            return self._sample_by_hand(context, keywords)
        if not completion.goes_on_with(context):  # the caller sent tokens of its own into the generator
            completion.start_again()
        return completion.draw(self, context, completion.processors)

    def _sample_by_hand(self, context: Any, keywords: dict[str, Any]) -> int:
        state, processors = self._pysample, keywords.pop("logits_processor", None)
        changes = take_changes(keywords, state.chain, self)
        if unknown := keywords.keys() - {"penalize_nl"}:  # which Llama takes and does not use
            raise TypeError(f"sample() got an unexpected keyword argument {min(unknown)!r}")
        if state.by_hand is None or not state.by_hand.goes_on_with(context):
            state.by_hand = self._completion_of_tokens(changes)
        else:
            state.by_hand.change(changes, state.chain)
        return state.by_hand.draw(self, context, processors or ())

    def _completion(self, changes: dict[str, Any], seed: int | None) -> Completion:
        state = self._pysample
        chain = fresh_chain(state.chain)
        if seed is not None:
            chain.reset(seed)
        needs_prompt = not _NEED_THE_PROMPT.isdisjoint(chain.settings)
        sees_prompt = needs_prompt if state.include_prompt is None else state.include_prompt
        return Completion(chain, changes, state.prompt_text if sees_prompt else None)

    def _completion_of_tokens(self, changes: dict[str, Any]) -> Completion:
        """Here Llama uses its seed as it is. One from before set_chain moves on, so that each text is new."""
        llamas_seed = self._pysample.llamas_seed
        completion = self._completion(changes, self._seed if llamas_seed else None)
        if llamas_seed == "inherited":
            self._seed = _seed_after(self._seed)
        return completion

    def _init_sampler(self, *args: Any, **kwargs: Any) -> None:
        """llama.cpp's own sampler is not needed."""

    def set_seed(self, seed: int) -> None:
        super().set_seed(int(seed))
        if not isinstance(seed, _KeptSeed):
            self._pysample.llamas_seed, self._pysample.by_hand = "set", None

    def eval(self, tokens: Any) -> None:
        start = self.n_tokens
        try:
            super().eval(tokens)
        finally:  # the batches before an interrupt stay in the context
            self._pysample.prompt_text.evaluated(start, self.n_tokens)

    def reset(self) -> None:
        super().reset()
        self._pysample.prompt_text.evaluated(0, 0)
        self._pysample.by_hand = None

    def load_state(self, state: Any) -> None:
        super().load_state(state)
        self._pysample.prompt_text.evaluated(0, self.n_tokens)

    def __reduce__(self) -> tuple[Any, ...]:
        state = self._pysample
        return _loaded, (state.own_class, self.__getstate__(), state.chain, state.include_prompt)


def _loaded(own_class: Any, own_state: dict[str, Any], chain: SamplerChain, include_prompt: bool | None) -> Any:
    """Pickles name this function."""
    llm = own_class.__new__(own_class)
    llm.__setstate__(own_state)
    set_chain(llm, chain, include_prompt=include_prompt)
    return llm


def _was_chosen(seed: int) -> bool:
    """A Llama that was given no seed has one after its first completion, and the same one in each run of a program."""
    for unchosen in (llama_cpp.LLAMA_DEFAULT_SEED, -1):
        for _ in range(_COMPLETIONS_TO_RETRACE):
            if seed == unchosen:
                return False
            unchosen = _seed_after(unchosen)
    return True


def _seed_after(seed: int) -> int:
    """The seed that Llama gives a completion that has none."""
    return random.Random(seed).randint(0, 2**32)
