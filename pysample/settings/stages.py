"""The stages' names, and the ways to write their order."""

import re
from collections.abc import Callable, Iterable, Mapping, Set
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pysample.inputs.spelling import did_you_mean

UserStage: TypeAlias = Callable[[NDArray[np.int64], NDArray[np.float64]], ArrayLike]
Stage: TypeAlias = str | UserStage

# In the default order: each stage's letter in llama.cpp, and its other names.
_STAGES = {
    "penalties": ("e", ()),
    "dry": ("d", ()),
    "bans": ("", ()),
    "top_n_sigma": ("s", ()),
    "top_k": ("k", ()),
    "tail_free": ("f", ("tfs", "tfs_z")),
    "typical": ("y", ("typical_p", "typ_p", "typ")),
    "top_p": ("p", ("nucleus",)),
    "min_p": ("m", ()),
    "epsilon": ("", ()),
    "eta": ("", ()),
    "xtc": ("x", ()),
    "temperature": ("t", ("temp",)),
    "adaptive_p": ("a", ()),
}
DEFAULT_SEQUENCE = tuple(stage for stage in _STAGES if stage != "adaptive_p")


def _plain(name: str) -> str:
    return re.sub(r"[-_\s]", "", name).lower()


_BY_LETTER = {letter: stage for stage, (letter, _) in _STAGES.items() if letter}
_SPELLINGS = {name: stage for stage, (_, aliases) in _STAGES.items() for name in (stage, *aliases)}
_BY_NAME = {_plain(name): stage for name, stage in _SPELLINGS.items()} | _BY_LETTER


def _parse_stage(stage: object) -> Stage:
    if callable(stage):
        return stage
    if not isinstance(stage, str):
        raise TypeError(f"sampler_sequence holds {stage!r}, which is neither a stage's name nor a function.")
    if _plain(stage) in ("logitbias", "mirostat"):
        raise ValueError(f"Leave {stage!r} out of sampler_sequence: the bias always comes first, and mirostat last.")
    if _plain(stage) not in _BY_NAME:
        raise ValueError(
            f"sampler_sequence holds the unknown stage {stage!r}.{did_you_mean(stage, _SPELLINGS)} "
            f"The stages are {', '.join(_STAGES)}, and their letters {''.join(_BY_LETTER)}."
        )
    return _BY_NAME[_plain(stage)]


def parse_sequence(value: str | Iterable[Stage] | None) -> tuple[Stage, ...]:
    """Canonical names and the user's functions, from a list, from names split by `;` or `,`, or from letters."""
    if value is None:
        return DEFAULT_SEQUENCE
    if isinstance(value, str):
        letters = value.strip().lower()
        is_letters = _plain(value) not in _BY_NAME and set(letters) <= _BY_LETTER.keys()
        value = list(letters) if is_letters else [name.strip() for name in re.split("[;,]", value) if name.strip()]
    if not isinstance(value, Iterable) or isinstance(value, Set | Mapping):
        raise TypeError(f"sampler_sequence must be a list of stages in order, or a string, not {value!r}.")
    return tuple(map(_parse_stage, value))
