"""Rules with memory: a grammar, a thinking budget and forced tokens. Each gives a mask before the draw.

What they remember is a cache of the history, brought up to date when a mask is asked for. So both engines share them,
and a chain has nothing to commit to them or to undo.
"""

import os
from operator import is_
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from pysample.inputs.masks import both
from pysample.rules import masks
from pysample.rules.masks import Bits
from pysample.rules.plan import Plan, inputs_of
from pysample.rules.reader import Reader
from pysample.rules.transcript import Transcript
from pysample.settings.config import Config
from pysample.settings.rules import grammar_kind

_FOR_EVER = 2**31 - 1
_NO_IDS = np.empty(0, np.int32)

_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_count_fork)


class History(Protocol):
    def tail(self, start: int) -> tuple[list[int], list[int]]:
        """The tokens from `start` on, and for each 1 if it was generated or 0 if it is the prompt's."""


class Constraint(NamedTuple):
    bits: Bits | None  # the mask for the next draw, valid until the rules' next call. None allows all.
    overrides: bool  # the mask is one token that the budget forces, whatever the stages say
    free_draws: int  # with no mask: this many draws, the next included, need no rule ...
    watched: NDArray[np.int32]  # ... unless one of these ids (ascending) is drawn first
    highest: tuple[str, int]  # a setting, and an id of it that the row must have


class Rules:
    """`trusted` tokens of the history are still what was read. The chain lowers it before it rewinds."""

    def __init__(self, plan: Plan, transcript: Transcript, reader: Reader | None) -> None:
        self._plan, self._transcript, self._reader = plan, transcript, reader
        self.trusted = 0
        # False during a call, and so after one that an interrupt cut short. The next then starts from nothing.
        self._is_sound = True
        self._forks = _forks

    @classmethod
    def of(cls, config: Config, earlier: "Rules | None" = None) -> "Rules | None":
        """None if the config has no rule, and `earlier` itself if no setting of the rules has changed."""
        if earlier and all(map(is_, earlier._plan.inputs, inputs_of(config))):
            return earlier
        values = config.values
        if not (
            values.allowed_ids or values.forced_tokens or values.reasoning_budget >= 0 or grammar_kind(config.given)
        ):
            return None
        plan = Plan(config)
        if reader := plan.new_reader():
            plan.check_against(reader)
        return cls(plan, Transcript(plan.tags), reader)

    def copy(self) -> "Rules":
        self._mend()
        twin = Rules(self._plan, self._transcript.copy(), self._reader and self._reader.copy())
        twin.trusted = self.trusted
        return twin

    # ---- Following the history ----

    def _mend(self) -> None:
        if self._forks != _forks:
            # A grammar's copies share a lock in the engine, which a thread that the fork left behind may hold for ever.
            self._reader = self._plan.new_reader()
            self._forks = _forks
        if not self._is_sound:
            self._transcript, self.trusted = Transcript(self._plan.tags), 0
            if self._reader:
                self._reader.truncate(-1)
            self._is_sound = True

    def _follow(self, history: History) -> Transcript:
        """Begins a call. The reader may lag behind the transcript, but holds nothing that is not in it."""
        self._mend()
        self._is_sound = False
        transcript = self._transcript
        start = min(self.trusted, len(transcript.tokens))
        tokens, generated = history.tail(start)
        length = start + len(tokens)
        if ahead := len(transcript.tokens) - start:
            # What `check` has read is usually what was then accepted, and need not be read twice.
            if transcript.tail(start) == (tokens[:ahead], generated[:ahead]):
                tokens, generated = tokens[ahead:], generated[ahead:]
            else:
                if self._reader:
                    self._reader.truncate(start - transcript.reply_start)
                transcript.truncate(start)
        if tokens:
            reply_start = transcript.reply_start
            transcript.extend(tokens, generated)
            if self._reader and transcript.reply_start != reply_start:
                self._reader.truncate(-1)
        self.trusted = length
        return transcript

    # ---- What the chain asks ----

    def constraint(self, history: History) -> Constraint:
        transcript = self._follow(history)
        try:
            constraint = self._constraint(transcript)
        except ValueError:
            self._is_sound = True
            raise
        self._is_sound = True
        return constraint

    def _constraint(self, transcript: Transcript) -> Constraint:
        plan, reader = self._plan, self._reader
        if reader:
            _read_reply(reader, transcript)
        bits, free_draws, watched = None, _FOR_EVER, plan.watched

        if plan.budget and (left := plan.budget.left(transcript)) is not None:
            if left <= 0 and (token := plan.budget.forced(transcript, -left)) is not None:
                return Constraint(masks.one(token), True, 0, _NO_IDS, plan.highest)
            free_draws = min(max(left, 1), _FOR_EVER)
            watched = watched if reader else _NO_IDS  # A tag inside the block can only put off the forcing.

        if (position := len(transcript.tokens) - transcript.reply_start) < len(plan.forced):
            if reader:
                reader.try_token(transcript, plan.forced[position])
            return Constraint(masks.one(plan.forced[position]), False, 0, _NO_IDS, plan.highest)

        if reader:
            bits, is_unsettled = reader.mask(transcript)
            free_draws = 1 if is_unsettled else free_draws
        if plan.allowed is not None:
            bits = both(bits, plan.allowed)
        return Constraint(bits, False, free_draws if bits is None else 0, watched, plan.highest)

    def check(self, history: History, tokens: list[int]) -> None:
        """Raises ValueError if these may not be accepted next as generated tokens. Only a grammar refuses any.

        With no tokens it checks the reply so far, unless that has ended: a new grammar is then for the next reply.
        """
        if not self._reader:
            return
        transcript = self._follow(history)
        try:
            if tokens or not (transcript.tokens and transcript.tokens[-1] in self._plan.ends):
                _read_reply(self._reader, transcript)
                transcript.extend(tokens, [1] * len(tokens))
                self._reader.catch_up(transcript)
        except ValueError:
            self._is_sound = True
            raise
        self._is_sound = True


def _read_reply(reader: Reader, transcript: Transcript) -> None:
    try:
        reader.catch_up(transcript)
    except ValueError as error:
        raise ValueError(f"In the reply so far, {error} A prompt token starts a new reply.") from None
