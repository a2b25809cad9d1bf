"""The part of a chain's rules that no token changes: its settings as ids and markers, checked against each other."""

from typing import Any

import numpy as np

from pysample.inputs.spelling import shown
from pysample.rules import masks
from pysample.rules.budget import Budget
from pysample.rules.markers import marker_of
from pysample.rules.reader import Reader, Triggers
from pysample.rules.transcript import Tags, Transcript
from pysample.settings.config import Config
from pysample.settings.rules import RULE_NAMES, grammar_kind
from pysample.text import phrases

_INPUTS = (*RULE_NAMES, "tokenizer", "vocab_size", "eos_token_ids")


def inputs_of(config: Config) -> list[Any]:
    """All that a plan is made from."""
    return list(map(config.given.get, _INPUTS))


class Plan:
    def __init__(self, config: Config) -> None:
        self.inputs = inputs_of(config)
        self._vocabulary, self._vocab_size = config.vocabulary, config.vocab_size
        self._values = values = config.values
        self.ends: tuple[int, ...] = values.eos_token_ids
        self.kind = grammar_kind(config.given)
        if self.kind and not self.ends:
            raise ValueError(f"{self.kind} needs eos_token_ids, the tokens that end a reply. The tokenizer names none.")

        self.highest = ("", -1)  # the setting that names the highest id, and that id
        self.allowed = None if values.allowed_ids is None else masks.only(values.allowed_ids)
        self.forced: tuple[int, ...] = values.forced_tokens
        self._must_draw("forced_tokens", self.forced)
        if self.allowed is not None:
            self.highest = max(self.highest, ("allowed_ids", values.allowed_ids[-1]), key=lambda named: named[1])
            if outside := set(self.forced).difference(values.allowed_ids if self.forced else ()):
                raise ValueError(f"forced_tokens has id {min(outside)}, which is not in allowed_ids.")

        self.tags = self._tags() if values.reasoning_start else None
        self.budget = self._budget(self.tags) if self.tags and values.reasoning_budget >= 0 else None
        self.triggers = self._triggers() if values.grammar_triggers else None
        self.watched = np.array(sorted(self._watched()), np.int32)

    def _must_draw(self, name: str, tokens: tuple[int, ...]) -> None:
        highest = max(tokens, default=-1)
        if self._vocab_size and highest >= self._vocab_size:
            raise ValueError(f"{name} has id {highest}, which vocab_size={self._vocab_size} masks.")
        if highest > self.highest[1]:
            self.highest = name, highest

    # ---- Thinking ----

    def _tags(self) -> Tags:
        start, end = self._values.reasoning_start, self._values.reasoning_end
        tags = Tags(marker_of(start, self._vocabulary), marker_of(end, self._vocabulary))
        if not _transcript(tags, tags.start.tokens).found[-1].opens:
            raise ValueError(f"reasoning_start={shown(start)} can open no block: it ends in reasoning_end.")
        if len(_transcript(tags, tags.end.tokens).found) != 2 or _transcript(tags, tags.end.tokens).found[-1].opens:
            raise ValueError(f"reasoning_end={shown(end)} holds reasoning_start, so it would open a block.")
        return tags

    def _budget(self, tags: Tags) -> Budget:
        message = self._values.reasoning_message
        if isinstance(message, str):
            message = phrases.exact(self._vocabulary, message) if message and self._vocabulary else ()
        if len(_transcript(tags, message + tags.end.tokens).found) != 2:
            raise ValueError("reasoning_message may hold neither tag. The end tag follows it by itself.")
        self._must_draw("reasoning_message", message)
        self._must_draw("reasoning_end", tags.end.tokens)
        return Budget(self._values.reasoning_budget, message + tags.end.tokens, self._vocabulary)

    def _watched(self) -> set[int]:
        """The tokens that can end a stretch in which no rule has a say."""
        watched = set(self.tags.start.last_tokens if self.tags else ())
        if self.tags and self.kind:
            watched |= self.tags.start.first_tokens | self.tags.end.first_tokens
        if self.triggers:
            watched.update(self.triggers.ids, *(trigger.first_tokens for trigger in self.triggers.texts))
        return watched

    # ---- The grammar ----

    def _triggers(self) -> Triggers:
        given = self._values.grammar_triggers
        ids = frozenset(trigger for trigger in given if isinstance(trigger, int))
        return Triggers(ids, tuple(marker_of(text, self._vocabulary) for text in given if isinstance(text, str)))

    def new_reader(self) -> Reader | None:
        if self.kind is None or self._vocabulary is None:
            return None
        from pysample.grammars.matcher import Matcher

        matcher = Matcher(self.kind, getattr(self._values, self.kind), self._vocabulary, self.ends)
        return Reader(matcher, self.triggers, self._vocabulary)

    def check_against(self, reader: Reader) -> None:
        """Settings that would fail in every reply fail now."""
        for trigger in self._values.grammar_triggers:
            tokens = marker_of(trigger, self._vocabulary).tokens if isinstance(trigger, str) else (trigger,)
            if len((transcript := _transcript(self.tags, tokens)).found) > 1:
                raise ValueError(f"The trigger {shown(trigger)} holds a tag of thinking, which a grammar never reads.")
            _try(
                reader, transcript, f"The grammar reads from a trigger's start, so it must begin with {shown(trigger)}"
            )
        if self.forced and not self.tags:  # With tags, the prompt may have opened a block.
            _try(reader, _transcript(None, self.forced), "forced_tokens must fit the grammar")


def _transcript(tags: Tags | None, reply: tuple[int, ...]) -> Transcript:
    transcript = Transcript(tags)
    transcript.extend(list(reply), [1] * len(reply))
    return transcript


def _try(reader: Reader, transcript: Transcript, demand: str) -> None:
    try:
        reader.catch_up(transcript)
    except ValueError as error:
        raise ValueError(f"{demand}, but {error}") from None
    reader.truncate(-1)
