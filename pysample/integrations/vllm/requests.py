"""A chain for each request in vLLM's slots, kept across preemption."""

import random
from array import array
from collections import deque
from typing import Any

from pysample.chain import SamplerChain
from pysample.integrations.vllm import settings
from pysample.integrations.vllm.served import ServedModel, logger

# What these carry from one draw to the next depends on logits that are gone, so the tokens cannot restore it.
_LEARNING = {"xtc_probability", "mirostat", "adaptive_target"}


def _chain_seed(seed: int) -> int:
    """vLLM's seeds may be negative, and a chain takes 2**32 - 1 to mean a random one. No two are mapped alike."""
    return 2**64 + seed if seed < 0 or seed == 2**32 - 1 else seed


class Request:
    """One occupant of a slot. It has a chain from its first draw on, when its tokens are known."""

    def __init__(self, params: Any, seed: int) -> None:
        self.params, self.seed = params, seed
        self.chain: SamplerChain | None = None
        self.tokens = array("i")  # the prompt, and every token handed to vLLM
        self.prompt_length = 0
        self.learns = False
        self.ending: list[int] = []  # once it has failed or stopped, these go round in place of draws
        self.ended_at = 0
        self.stopped = False

    def continues_at(self, position: int, token: int) -> bool:
        """Whether the row that follows `token` at `position` is the one that this request is waiting for."""
        return len(self.tokens) == position + 1 and self.tokens[-1] == token

    def record(self, token: int) -> None:
        self.tokens.append(token)
        if token == self.params.eos_token_id or token in self.params.stop_token_ids:
            # A scheduler that runs ahead asks for one token more, which it throws away.
            self.ending, self.stopped = [token], True

    def fail(self, error: Exception, model: ServedModel) -> None:
        logger.warning("pysample ends a request after %d tokens: %s", len(self.tokens) - self.prompt_length, error)
        # The end token is for a request that lacks the stop string. One that ignores its end token has it listed too.
        params = self.params
        ends = [params.eos_token_id, *params.stop_token_ids, *sorted(params.all_stop_token_ids), 0]
        self.ending = [*model.failure_tokens, next(token for token in ends if token is not None)]
        self.chain, self.ended_at = None, len(self.tokens)

    def next_of_ending(self) -> int:
        return self.ending[(len(self.tokens) - self.ended_at) % len(self.ending)]

    def worth_keeping(self) -> bool:
        """Whether it may come back, with something that its tokens would not restore."""
        used_up = len(self.tokens) - self.prompt_length >= self.params.max_tokens
        return (self.learns or bool(self.ending)) and not (self.stopped or used_up)

    def led_to(self, other: "Request") -> bool:
        """vLLM gives a plug-in no request id. But the same settings, seed and tokens make the same state."""
        return (
            (self.prompt_length, self.params.seed) == (other.prompt_length, other.params.seed)
            and self.params.extra_args[settings.KEY] == other.params.extra_args[settings.KEY]
            and self.tokens[: len(other.tokens)] == other.tokens
            and self.worth_keeping()
        )


class Requests:
    def __init__(self, model: ServedModel, slots: int, entropy: str) -> None:
        self.model = model
        self.in_slot: dict[int, Request] = {}
        # vLLM does not say whether a request left for good, so the latest that may return are kept.
        self._displaced: deque[Request] = deque(maxlen=max(256, 4 * slots))
        self._seeds = random.Random(entropy)

    def add(self, slot: int, params: Any) -> bool:
        if (before := self.in_slot.pop(slot, None)) and before.worth_keeping():
            self._displaced.appendleft(before)
        if settings.opted_in(params):
            seed = self._seeds.getrandbits(64) if params.seed is None else params.seed
            self.in_slot[slot] = Request(params, _chain_seed(seed))
        return slot in self.in_slot

    def start(self, slot: int, tokens: list[int], prompt_length: int) -> Request:
        """Gives the slot's request a chain that has read `tokens`, or fails it."""
        request = Request(self.in_slot[slot].params, self.in_slot[slot].seed)
        request.tokens, request.prompt_length = array("i", tokens), prompt_length
        try:
            earlier = self._earlier_self(request) if len(tokens) > prompt_length else None
            if earlier and earlier.chain:
                request.chain = earlier.chain.copy(request.seed if request.params.seed is None else None)
                request.chain.rewind(len(earlier.tokens) - len(tokens))
            elif earlier and earlier.ended_at < len(tokens):
                request.ending, request.ended_at = earlier.ending, earlier.ended_at
            else:
                request.chain = self._new_chain(request, tokens[:prompt_length], tokens[prompt_length:])
            request.learns = request.chain is not None and not _LEARNING.isdisjoint(request.chain.settings)
        except Exception as error:
            request.fail(error, self.model)
        self.in_slot[slot] = request
        return request

    def _earlier_self(self, request: Request) -> Request | None:
        """The request as it was when it was preempted. It may be further on, if vLLM dropped tokens in flight."""
        matches = (other for other in (*self._displaced, *self.in_slot.values()) if other.led_to(request))
        earlier = min(matches, key=lambda other: len(other.tokens), default=None)
        if earlier and earlier in self._displaced and len(earlier.tokens) == len(request.tokens):
            self._displaced.remove(earlier)
        return earlier

    def _new_chain(self, request: Request, prompt: list[int], reply: list[int]) -> SamplerChain:
        chain = SamplerChain(seed=request.seed)
        for _ in reply:  # each of these tokens used up one random number
            chain.sample([0.0], accept=False)
        chain.update(**settings.chain_keywords(request.params, self.model))
        chain.accept_prompt(prompt)
        chain.accept(reply)
        return chain
