"""Laying the caller's keywords over what was read from a source."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pysample.importers.values import Options
from pysample.settings import SETTINGS, ChainOptions
from pysample.settings.stages import DEFAULT_SEQUENCE, Stage, parse_sequence


def given(overrides: Mapping[str, Any]) -> Options:
    """The keywords with a value: None leaves what was read. An unknown one stays, for the chain to refuse."""
    known = ChainOptions.__annotations__
    return {
        name: parse_sequence(value) if name == "sampler_sequence" else value
        for name, value in overrides.items()
        if value is not None or name not in known
    }


def stage_of(name: str) -> str | None:
    """The stage that needs a place in the sequence for this keyword to act, if any."""
    stage = SETTINGS[name].stage if name in SETTINGS else None
    return stage if stage in DEFAULT_SEQUENCE else None


def combine(read: Options, sequence: Sequence[Stage], keywords: Options, suppressed: Iterable[int] = ()) -> Options:
    """The chain's options, from the settings `read`, the source's stage order and the caller's keywords.

    A stage that the order leaves out is off, unless a keyword sets it. `suppressed` tokens are apart from the source's
    `logit_bias`, so they stay banned when a keyword replaces that.
    """
    stages = list(keywords.get("sampler_sequence", sequence))
    options = {name: value for name, value in read.items() if stage_of(name) in (None, *stages)}
    if "sampler_sequence" not in keywords:
        for stage in map(stage_of, keywords):
            if stage and stage not in stages:
                later = DEFAULT_SEQUENCE[DEFAULT_SEQUENCE.index(stage) :]
                stages.insert(next((i for i, other in enumerate(stages) if other in later), len(stages)), stage)
    options |= keywords | {"sampler_sequence": stages}
    if bans := dict.fromkeys(suppressed, -math.inf):
        options["logit_bias"] = {**options.get("logit_bias", {}), **bans}
    return options
