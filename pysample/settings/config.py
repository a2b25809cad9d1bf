"""A chain's settings, checked as a whole, and the stages that they switch on."""

import math
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from pysample.inputs import values
from pysample.inputs.spelling import did_you_mean
from pysample.settings import NAMES_ELSEWHERE, SETTINGS, ChainOptions
from pysample.settings.stages import DEFAULT_SEQUENCE, Stage, parse_sequence

PICKERS = ("mirostat", "adaptive_p")
_DEFAULTS = {name: setting.default for name, setting in SETTINGS.items()}

# A stage is on once one of its switches leaves its default, unless its window is 0.
_WINDOWS = {"penalties": "repeat_last_n", "dry": "dry_penalty_last_n"}


def _read(name: str, value: Any) -> Any:
    if name in SETTINGS:
        return None if value is None else SETTINGS[name].read(name, value)
    if name == "sampler_sequence":
        return parse_sequence(value)
    if name == "vocab_size":
        return None if value is None else values.whole(name, value, 1, math.inf)
    if name in ChainOptions.__annotations__:
        raise TypeError(f"update cannot change {name}. For a new seed, use reset(seed) or copy(seed).")
    if name.startswith("max_"):  # by spelling it is nearest to its opposite
        raise TypeError(f"Unknown setting {name}={value!r}. A chain draws one token a call; your loop sets the length.")
    suggestion = did_you_mean(NAMES_ELSEWHERE.get(name, name), ChainOptions.__annotations__)
    raise TypeError(f"Unknown setting {name}={value!r}.{suggestion}")


class Config:
    """Never changes once made, so copies of a chain share it."""

    def __init__(self, changes: Mapping[str, Any], earlier: "Config | None" = None) -> None:
        given = (earlier.given if earlier else {}) | {name: _read(name, value) for name, value in changes.items()}
        self.given: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        self.sequence: tuple[Stage, ...] = self.given.get("sampler_sequence", DEFAULT_SEQUENCE)
        self.vocab_size: int | None = self.given.get("vocab_size")
        self._defaults = _DEFAULTS | {"repeat_last_n": -1} if given.get("penalty_scope") == "output" else _DEFAULTS
        self.values = SimpleNamespace(**self._defaults | self.given)

        on = self._switched_on()
        self.picker = next((picker for picker in PICKERS if picker in on), None)
        in_order = [stage for stage in self.sequence if callable(stage) or (stage in on and stage not in PICKERS)]
        self.stages: tuple[Stage, ...] = (
            *(["logit_bias"] if "logit_bias" in on else []),
            *in_order,
            *([self.picker] if self.picker else []),
        )
        self.has_user_stages = any(map(callable, self.stages))
        self._check(on)

    def _switched_on(self) -> dict[str | None, str]:
        """Each stage that is on, with a setting that switched it on."""
        changed = [name for name, value in self.given.items() if value != _DEFAULTS.get(name, value)]
        on = {SETTINGS[name].stage: name for name in changed if SETTINGS[name].is_switch}
        for stage, window in _WINDOWS.items():
            if self.given.get(window) == 0:
                on.pop(stage, None)
        return on

    def _check(self, on: dict[str | None, str]) -> None:
        if all(picker in on for picker in PICKERS):
            raise ValueError(
                f"mirostat={self.values.mirostat} and adaptive_target={self.values.adaptive_target} both replace "
                "the draw. Choose one."
            )
        for stage, name in on.items():
            if stage not in self.stages:
                raise ValueError(
                    f"{name}={self.given[name]!r} would be ignored, because {stage!r} is not in sampler_sequence. "
                    "Add the stage, or leave the setting out."
                )
        if self.values.min_tokens and not self.values.eos_token_ids:
            raise ValueError(f"min_tokens={self.values.min_tokens} needs eos_token_ids, the tokens to hold back.")

    def has_same_picker(self, other: "Config") -> bool:
        names = [name for name, setting in SETTINGS.items() if self.picker and setting.stage == self.picker]
        return self.picker == other.picker and all(vars(self.values)[n] == vars(other.values)[n] for n in names)

    def describe(self) -> dict[str, Any]:
        """What differs from the defaults, in the order in which it acts."""
        described: dict[str, Any] = {}
        if self.sequence != DEFAULT_SEQUENCE:
            described["sampler_sequence"] = list(self.sequence)
        if self.vocab_size:
            described["vocab_size"] = self.vocab_size
        changed = [name for name, default in self._defaults.items() if self.given.get(name, default) != default]
        order = [*self.stages, None, *DEFAULT_SEQUENCE, *PICKERS]
        for name in sorted(changed, key=lambda name: order.index(SETTINGS[name].stage)):
            described[name] = dict(self.given[name]) if name == "logit_bias" else self.given[name]
        return described
