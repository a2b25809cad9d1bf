"""The decode loop: a plain loop's tokens, with fewer calls to the model."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal

import numpy as np

from pysample import errors
from pysample.chain import SamplerChain
from pysample.decoding import arguments
from pysample.decoding.drafts import Draft
from pysample.decoding.stems import Stems
from pysample.decoding.text import ReplyText, token_bytes_in_reply
from pysample.decoding.tokens import Lender

FinishReason = Literal["end", "stop", "length", "loop"]

_RUNTIMES = ("transformers.", "llama_cpp.")  # their models are callable too, with other arguments
_MOST_FORCED = 64  # at a time, since a grammar can force tokens for ever


@dataclass(frozen=True, slots=True)
class Step:
    """What has become final since the last step. `text` can lag behind `tokens`, and is empty without a tokenizer."""

    tokens: list[int]
    text: str
    finish_reason: FinishReason | None


def generate(
    model: Callable[[list[int], int], Any],
    chain: SamplerChain,
    prompt_ids: Any,
    max_new_tokens: int | None = None,
    *,
    stop: str | Iterable[str] | None = None,
    draft: Literal["lookup"] | Callable[[list[int]], Any] | None = None,
    banned_strings: str | Iterable[str] | None = None,
    stop_on_loop: tuple[int, int] | None = None,
) -> Iterator[Step]:
    """Stream the reply to a prompt, drawn with a fresh copy of `chain`.

    `model(tokens, n)` returns the logits after each of the last `n` tokens. `tokens` may share only a prefix with the
    previous call's. `draft` guesses the next tokens, which saves calls and changes no token. `banned_strings` never
    appear, in any letter case. `stop_on_loop=(longest, times)` ends a reply that repeats a block of tokens.
    """
    if not callable(model) or any(kind.__module__.startswith(_RUNTIMES) for kind in type(model).__mro__):
        raise TypeError(
            f"model must be a function of (tokens, n), not {type(model).__name__}. "
            "model_function in pysample.integrations.transformers and .llama_cpp makes one."
        )
    if not isinstance(chain, SamplerChain):
        raise TypeError(f"chain must be a SamplerChain, not {type(chain).__name__}.")
    prompt, has_tokenizer = arguments.read_prompt(prompt_ids), chain.vocabulary is not None
    return _Loop(
        model,
        chain,
        prompt,
        arguments.read_limit(max_new_tokens, model, len(prompt)),
        arguments.read_strings("stop", stop, has_tokenizer),
        arguments.read_strings("banned_strings", banned_strings, has_tokenizer),
        arguments.read_loop(stop_on_loop),
        draft,
    ).steps()


class _Loop:
    def __init__(
        self,
        model: Callable[[list[int], int], Any],
        chain: SamplerChain,
        prompt: list[int],
        limit: int,
        stop: list[str],
        banned: list[str],
        stop_on_loop: tuple[int, int] | None,
        draft: Any,
    ) -> None:
        self._chain = chain.copy()
        self._chain.reset()
        self._chain.accept_prompt(prompt)
        self._end_tokens = frozenset(chain.end_tokens)
        self._bytes_of = token_bytes_in_reply(chain, stop + banned)
        self._text = ReplyText(stop, banned)

        self._tokens, self._start = prompt, len(prompt)  # the reply is added to this list, from `_start` on
        self._limit, self._stop_on_loop = self._start + limit, stop_on_loop
        self._model, self._lender = model, Lender(self._tokens)
        self._draft = arguments.read_draft(draft, self._tokens)
        self._stems = Stems(self._chain)
        self._follows_forced = self._forced_run_is_over = False
        self._width = 0  # of the model's rows, once a draft needs it
        self._denials: list[tuple[int, list[int]]] = []  # places in `_tokens`, ascending, and the ids denied there
        self._reason: FinishReason | None = None if limit else "length"

    def steps(self) -> Iterator[Step]:
        given = 0
        while True:
            if not self._reason and not self._take_forced():
                self._draw()
            final, text = self._text.final_after(given, is_finished=bool(self._reason))
            if final > given or self._reason:
                yield Step(self._tokens[self._start + given : self._start + final], text, self._reason)
                given = final
            if self._reason:
                return

    # With bans, the chain draws one token at a time. A draw past the token that completes a banned string would use up
    # a random number that a plain loop still has after going back.

    def _take_forced(self) -> bool:
        if self._denied() or self._forced_run_is_over:
            return False
        limit = 1 if self._text.has_bans else min(self._room(), _MOST_FORCED)
        forced = self._chain.take_forced(limit)
        self._record_all(forced)
        self._follows_forced |= bool(forced)
        self._forced_run_is_over = len(forced) < limit  # which spares the grammar a mask
        return bool(forced)

    def _draw(self) -> None:
        guesser, guesses = self._guess()
        self._follows_forced = self._forced_run_is_over = False
        logits = self._lender.call(self._model, guesses, len(guesses) + 1)
        if self._draft and not self._width:
            self._width = _shape(logits)[-1]
        before = len(self._tokens)
        if self._text.has_bans:
            self._draw_one_by_one(_rows(logits, len(guesses) + 1) if guesses else [logits], guesses)
        elif guesses:
            self._record_all(self._chain.verify(_rows(logits, len(guesses) + 1), guesses))
        else:
            self._record(self._chain.sample(logits))
        if guesser and guesses:
            guesser.notice_outcome(len(guesses), kept=max(0, len(self._tokens) - before - 1))

    def _guess(self) -> tuple[Draft | Stems | None, list[int]]:
        if self._room() == 1:
            return None, []
        guesses = []
        if self._draft and self._width:  # only ids that the model can read, which its first row shows
            proposed = self._draft.guess(self._room() - 1)
            guesses = list(takewhile(lambda token: token < self._width and token not in self._end_tokens, proposed))
        if self._follows_forced and (stem := self._stems.guess()) and guesses[:1] != stem:
            return self._stems, stem
        return self._draft, guesses

    def _draw_one_by_one(self, rows: Any, guesses: list[int]) -> None:
        for row, guess in zip(rows, [*guesses, None], strict=True):
            place = len(self._tokens)
            while len(self._tokens) == place:  # a ban that goes back only to here needs no new row
                self._record(self._sample_undenied(row))
            if self._reason or len(self._tokens) < place or self._tokens[place] != guess:
                return

    def _sample_undenied(self, row: Any) -> int:
        if not (denied := self._denied()):
            return self._chain.sample(row)
        try:
            return self._chain.sample(row, deny=denied)
        except ValueError as error:
            if error.args != (errors.NOTHING_LEFT,):
                raise
            raise ValueError(
                f"After {len(self._tokens) - self._start} tokens of the reply, every token that the chain allows has "
                "led to one of banned_strings. Does a grammar or a forced text need that string?"
            ) from None

    def _record_all(self, tokens: list[int]) -> None:
        for token in tokens:
            if not self._reason:
                self._record(token)

    def _record(self, token: int) -> None:
        self._tokens.append(token)
        is_end = token in self._end_tokens
        ban_place = self._text.add(b"" if is_end else self._bytes_of(token), is_end)
        if ban_place is not None:
            self._go_back(self._start + ban_place)
        elif self._text.stopped:
            self._reason = "stop"
        elif is_end:
            self._reason = "end"
        elif self._stop_on_loop and _ends_in_loop(self._tokens, self._start, *self._stop_on_loop):
            self._reason = "loop"
        elif not self._room():
            self._reason = "length"

    def _go_back(self, place: int) -> None:
        """Deny the token at `place`. Denials after it are void, and those before it stay, so this cannot cycle."""
        while self._denials and self._denials[-1][0] > place:
            self._denials.pop()
        token = self._tokens[place]
        self._chain.rewind(len(self._tokens) - place)
        del self._tokens[place:]
        if denied := self._denied():
            denied.append(token)
        else:
            self._denials.append((place, [token]))
        self._lender.notice_rewind()
        if self._draft:
            self._draft.notice_rewind()

    def _denied(self) -> list[int]:
        """The ids that may not come next."""
        return self._denials[-1][1] if self._denials and self._denials[-1][0] == len(self._tokens) else []

    def _room(self) -> int:
        return self._limit - len(self._tokens)


def _shape(logits: Any) -> tuple[int, ...]:
    """NumPy would copy a list of rows to tell this, and cannot if they are bfloat16 tensors."""
    return (len(logits), *_shape(logits[0])) if isinstance(logits, list | tuple) and logits else tuple(np.shape(logits))


def _rows(logits: Any, n: int) -> Any:
    shape = _shape(logits)
    if shape[:-1] not in ((n,), (1, n)):
        raise ValueError(f"model(tokens, {n}) must return {n} rows of logits, but their shape is {shape}.")
    return logits[0] if len(shape) == 3 else logits


def _ends_in_loop(tokens: list[int], start: int, longest: int, times: int) -> bool:
    last = tokens[-1]
    return any(
        all(tokens[-back] == tokens[-back - size] for back in range(2, size * (times - 1) + 1))
        for size in range(1, min(longest, (len(tokens) - start) // times) + 1)
        if tokens[-1 - size] == last
    )
