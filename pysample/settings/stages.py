"""Every stage, declared once, and the ways to write their order."""

import re
from collections.abc import Callable, Iterable, Mapping, Set
from itertools import islice
from typing import Literal, NamedTuple, TypeAlias

from numpy.typing import ArrayLike

from pysample.inputs.spelling import did_you_mean, shown

UserStage: TypeAlias = Callable[..., ArrayLike]  # of ids and logits, and of `history` if it has that parameter
Stage: TypeAlias = str | UserStage


class Declared(NamedTuple):
    """An edit changes single tokens. Shaping cuts or rescales them all. A picker shapes, and learns from the draw."""

    kind: Literal["edit", "shaping", "picker"]
    letter: str = ""  # llama.cpp's
    aliases: tuple[str, ...] = ()


# In the default order. Each backend finds a stage's code by its name.
STAGES = {
    "logit_bias": Declared("edit"),
    "penalties": Declared("edit", "e"),
    "dry": Declared("edit", "d"),
    "bans": Declared("edit"),
    "top_n_sigma": Declared("shaping", "s"),
    "top_h": Declared("shaping"),
    "top_k": Declared("shaping", "k"),
    "tail_free": Declared("shaping", "f", ("tfs", "tfs_z")),
    "typical": Declared("shaping", "y", ("typical_p", "typ_p", "typ")),
    "top_p": Declared("shaping", "p", ("nucleus",)),
    "min_p": Declared("shaping", "m"),
    "top_a": Declared("shaping"),
    "epsilon": Declared("shaping"),
    "eta": Declared("shaping"),
    "xtc": Declared("shaping", "x"),
    "infill": Declared("shaping", "i"),
    "temperature": Declared("shaping", "t", ("temp",)),
    "smoothing": Declared("shaping"),
    "mirostat": Declared("picker"),
    "adaptive_p": Declared("picker", "a"),
}
PICKERS = tuple(name for name, stage in STAGES.items() if stage.kind == "picker")
DEFAULT_SEQUENCE = tuple(name for name in STAGES if name not in ("logit_bias", *PICKERS))
LETTERS = {stage.letter: name for name, stage in STAGES.items() if stage.letter}
MAX_STAGES = 64  # each may cost a pass over the row, and an order can come from a request


def _plain(name: str) -> str:
    return re.sub(r"[-_\s]", "", name).lower()


# A picker always runs last, but one with a letter may be listed, as llama.cpp lists it.
_LISTABLE = [name for name, stage in STAGES.items() if name in DEFAULT_SEQUENCE or stage.letter]
_SPELLINGS = {spelling: name for name in _LISTABLE for spelling in (name, *STAGES[name].aliases)}
_BY_NAME = _SPELLINGS | {_plain(spelling): name for spelling, name in _SPELLINGS.items()} | LETTERS


def _parse_stage(stage: object) -> Stage:
    if callable(stage):
        return stage
    if not isinstance(stage, str):
        raise TypeError(f"sampler_sequence holds {shown(stage)}, which is neither a stage's name nor a function.")
    if name := _BY_NAME.get(stage) or _BY_NAME.get(_plain(stage)):
        return name
    if _plain(stage) in map(_plain, STAGES):
        raise ValueError(
            f"Leave {shown(stage)} out of sampler_sequence: the bias always comes first, and mirostat last."
        )
    raise ValueError(
        f"sampler_sequence holds the unknown stage {shown(stage)}.{did_you_mean(stage, _SPELLINGS)} "
        f"The stages are {', '.join(_LISTABLE)}, and their letters {''.join(LETTERS)}."
    )


def parse_sequence(value: str | Iterable[Stage] | None) -> tuple[Stage, ...]:
    """Canonical names and the user's functions, from a list, from names split by `;` or `,`, or from letters."""
    if value is None:
        return DEFAULT_SEQUENCE
    if isinstance(value, str):
        letters = value.strip().lower()
        is_letters = _plain(value) not in _BY_NAME and set(letters) <= LETTERS.keys()
        value = iter(letters) if is_letters else filter(None, map(str.strip, re.split("[;,]", value)))
    if not isinstance(value, Iterable) or isinstance(value, Set | Mapping):
        raise TypeError(f"sampler_sequence must be a list of stages in order, or a string, not {shown(value)}.")
    stages = list(islice(value, MAX_STAGES + 1))
    if len(stages) > MAX_STAGES:
        raise ValueError(f"sampler_sequence may hold at most {MAX_STAGES} stages.")
    return tuple(map(_parse_stage, stages))


def with_stages(sequence: Iterable[Stage], wanted: Iterable[str] = DEFAULT_SEQUENCE) -> list[Stage]:
    """The sequence, with each wanted stage that it lacks put before the first one that by default comes later."""
    stages = list(sequence)
    for name in wanted:
        if name not in stages:
            later = DEFAULT_SEQUENCE[DEFAULT_SEQUENCE.index(name) :]
            stages.insert(next((i for i, other in enumerate(stages) if other in later), len(stages)), name)
    return stages
