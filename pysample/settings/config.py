"""A chain's settings, checked as a whole, and the stages that they switch on."""

import copy
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from pysample.inputs import values
from pysample.inputs.spelling import did_you_mean, shown
from pysample.settings import NAMES_ELSEWHERE, SETTINGS, ChainOptions, text
from pysample.settings.infill import Infill
from pysample.settings.rules import RULE_NAMES, check_rules
from pysample.settings.stages import DEFAULT_SEQUENCE, PICKERS, STAGES, Stage, parse_sequence
from pysample.text.vocabulary import Vocabulary, vocabulary_of

_DEFAULTS = {name: setting.default for name, setting in SETTINGS.items()}
_SWITCHES = {name: setting.stage for name, setting in SETTINGS.items() if setting.is_switch}

# A stage is on once one of its switches leaves its default, unless its window is 0.
_WINDOWS = {"penalties": "repeat_last_n", "dry": "dry_penalty_last_n"}


def _read(name: str, value: Any) -> Any:
    if name in SETTINGS:
        return None if value is None else SETTINGS[name].read(name, value)
    if name == "sampler_sequence":
        return None if value is None else parse_sequence(value)
    if name == "vocab_size":
        return None if value is None else values.whole(name, value, 1)
    if name == "tokenizer":
        return None if value is None else vocabulary_of(value)
    if name in ChainOptions.__annotations__:
        raise TypeError(f"update cannot change {name}. For a new seed, use reset(seed) or copy(seed).")
    if name.startswith("max_"):  # by spelling it is nearest to its opposite
        advice = " A chain draws one token a call; your loop sets the length."
    else:
        advice = did_you_mean(NAMES_ELSEWHERE.get(name, name), ChainOptions.__annotations__)
    raise TypeError(f"Unknown setting {name[:80]}={shown(value)}.{advice}")


class Config:
    """Never changes once made, so copies of a chain share it.

    `given` is what the user set, text included. `values` has every setting, and ids in place of a stage's text.
    """

    def __init__(self, changes: Mapping[str, Any], earlier: "Config | None" = None) -> None:
        given = (earlier.given if earlier else {}) | {name: _read(name, value) for name, value in changes.items()}
        self.given: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        self.sequence: tuple[Stage, ...] = self.given.get("sampler_sequence", DEFAULT_SEQUENCE)
        self.vocab_size: int | None = self.given.get("vocab_size")
        self.vocabulary: Vocabulary | None = self.given.get("tokenizer")

        self._defaults = _DEFAULTS | {"repeat_last_n": -1} if given.get("penalty_scope") == "output" else _DEFAULTS
        if self.vocabulary:
            self._defaults = self._defaults | {"eos_token_ids": tuple(self.vocabulary.end_of_generation())}
        is_same_text = earlier and text.AS_IDS_READS.isdisjoint(changes)
        self._ids: dict[str, Any] = (
            earlier._ids if earlier and is_same_text else text.as_ids(self.given, self.vocabulary)
        )
        self.values = SimpleNamespace()
        vars(self.values).update(self._defaults | self.given | self._ids)

        on = self._switched_on()
        self.picker = next((picker for picker in PICKERS if picker in on), None)
        in_order = [stage for stage in self.sequence if callable(stage) or (stage in on and stage not in PICKERS)]
        self.stages: tuple[Stage, ...] = (
            *(["logit_bias"] if "logit_bias" in on else []),
            *in_order,
            *([self.picker] if self.picker else []),
        )
        self._stage_names = self.stages
        self._check(on)
        if "infill" in on and self.vocabulary:
            infill = Infill(self.vocabulary, self.values.eos_token_ids)
            self.stages = tuple(infill if stage == "infill" else stage for stage in self.stages)
        self.has_user_stages = any(map(callable, self.stages))

    def _switched_on(self) -> dict[str | None, str]:
        """Each stage that is on, with a setting that switched it on."""
        given = self.given
        on = {_SWITCHES[name]: name for name in given if name in _SWITCHES and given[name] != _DEFAULTS[name]}
        for stage, window in _WINDOWS.items():
            if given.get(window) == 0:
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
                    f"{name}={shown(self.given[name])} would be ignored, because {stage!r} is not in sampler_sequence. "
                    "Add the stage, or leave the setting out."
                )
        if "infill" in on and not self.vocabulary:
            raise ValueError("infill needs tokenizer=.")
        for name in ("min_tokens", "min_length", "infill"):
            if self.given.get(name) and not self.values.eos_token_ids:
                raise ValueError(f"{name}={shown(self.given[name])} needs eos_token_ids, the tokens that end a reply.")
        if not self.given.keys().isdisjoint(RULE_NAMES):
            check_rules(self.given, self.vocabulary)

    def has_same_picker(self, other: "Config") -> bool:
        names = [name for name, setting in SETTINGS.items() if self.picker and setting.stage == self.picker]
        return self.picker == other.picker and all(vars(self.values)[n] == vars(other.values)[n] for n in names)

    def describe(self) -> dict[str, Any]:
        """What differs from the defaults, in the order in which it acts."""
        described: dict[str, Any] = {}
        if self.sequence != DEFAULT_SEQUENCE:
            described["sampler_sequence"] = list(self.sequence)
        described |= {name: self.given[name] for name in ("vocab_size", "tokenizer") if name in self.given}
        changed = [name for name, default in self._defaults.items() if self.given.get(name, default) != default]
        order = [*self._stage_names, None, *STAGES]
        for name in sorted(changed, key=lambda name: -1 if name in RULE_NAMES else order.index(SETTINGS[name].stage)):
            value = self.given[name]
            described[name] = copy.deepcopy(value) if name == "json_schema" else copy.copy(value)
        return described
