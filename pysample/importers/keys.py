"""Which of a source's keys may be passed over: those that would leave sampling as it is."""

import difflib
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from pysample.settings import NAMES_ELSEWHERE, SETTINGS


class Unsupported(NamedTuple):
    """A sampling feature that a chain cannot honour, and the values at which it does nothing."""

    reason: str
    off: tuple[object, ...] = ()


GRAMMAR = "a chain runs no grammar; give sample() the grammar engine's mask as bitmask="
BEAMS = "a chain draws one token at a time; use pysample.beam_search"
NO_SAMPLER = "pysample has no such sampler"
THINKING = "a chain does not force tokens to end the model's thinking"

# Chat requests ask both llama-server and vLLM for a grammar in these ways.
CHAT_GRAMMARS = {
    "response_format": Unsupported(GRAMMAR, ({}, {"type": "text"})),
    "tool_choice": Unsupported(GRAMMAR, ("none", "auto")),
}

# Other front ends' samplers, which travel in requests to any server.
_FOREIGN_SAMPLERS = {
    "top_a": Unsupported(NO_SAMPLER, (0,)),
    "top_h": Unsupported(NO_SAMPLER),
    "smoothing_factor": Unsupported(NO_SAMPLER, (0,)),
    "guidance_scale": Unsupported("guidance needs a second run of the model", (1,)),
    "grammar": Unsupported(GRAMMAR, ("",)),
    "json_schema": Unsupported(GRAMMAR),
}

# What pysample's settings are called elsewhere.
_SETTING_CALLED = {name: name for name in SETTINGS} | NAMES_ELSEWHERE

# Real keys that are not about sampling, yet are spelled much like one that is.
_LOOK_ALIKES = re.compile(r"max_(tokens|new_tokens|length)|n_keep|speed|top_n|ts|reasoning_budget_.*|.*_token_id")

# Stricter than for a hint in a message: here a likeness is what turns a key into an error.
_NEAR_MISS = 0.8


class Keys(NamedTuple):
    """The keys of one kind of source."""

    engine: str
    read: Collection[str]
    unsupported: Mapping[str, Unsupported]

    def check(self, source: Mapping[str, Any], keywords: Collection[str]) -> None:
        """Raise for a key that asks for sampling the chain would not do, unless one of `keywords` replaces it."""
        unsupported = {**_FOREIGN_SAMPLERS, **self.unsupported}
        for key, value in source.items():
            if key in self.read:
                continue
            if feature := unsupported.get(key) or unsupported.get(_plain(key)):
                if value not in feature.off:
                    raise ValueError(f"cannot honour {key}: {feature.reason}")
            elif name := _SETTING_CALLED.get(_plain(key)):
                if name not in keywords and not _is_off(name, value):
                    raise ValueError(f"{self.engine} does not read {key!r}. {self._advice(name)}")
            elif near := _nearest(key, [*_SETTING_CALLED, *unsupported, *self.read]):
                advice = self._advice(_SETTING_CALLED[near]) if near in _SETTING_CALLED else f"Did you mean {near!r}?"
                raise ValueError(f"{self.engine} does not read {key!r}. {advice}")

    def _advice(self, name: str) -> str:
        for known in self.read:
            if _SETTING_CALLED.get(_plain(known)) == name:
                return f"Did you mean {known!r}?"
        return f"To have it anyway, or to set it aside, pass the keyword {name}=."


def _plain(key: str) -> str:
    return key.lower().strip("-\u2013\u2014 ").replace("-", "_")


def _is_off(name: str, value: object) -> bool:
    # Only for settings that every engine leaves off: a misspelt temperature of 1 would become llama.cpp's 0.8.
    return name not in ("temperature", "top_k", "top_p", "min_p") and value in (SETTINGS[name].default, [], {})


def _nearest(key: str, known: list[str]) -> str | None:
    if _LOOK_ALIKES.fullmatch(_plain(key)):
        return None
    spellings = {_plain(name): name for name in known}
    close = difflib.get_close_matches(_plain(key), spellings, n=1, cutoff=_NEAR_MISS)
    # Two swapped letters cost a short name too much of its likeness.
    close += [name for name in spellings if sorted(name) == sorted(_plain(key)) and name[0] == _plain(key)[0]]
    return spellings[close[0]] if close else None
