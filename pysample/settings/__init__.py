"""The keywords that make a chain."""

from collections.abc import Iterable
from typing import Literal, get_args

from pysample.settings.rules import RuleSettings
from pysample.settings.samplers import SamplerSettings
from pysample.settings.setting import Setting
from pysample.settings.stages import Stage

Backend = Literal["c", "numpy"]
BACKENDS: tuple[Backend, ...] = get_args(Backend)


class Settings(SamplerSettings, RuleSettings, total=False):
    """The keywords of `SamplerChain`. None is the default."""

    tokenizer: object


class ChainChanges(Settings, total=False):
    """The keywords of `SamplerChain.update`."""

    sampler_sequence: str | Iterable[Stage] | None
    vocab_size: int | None


class ChainOptions(ChainChanges, total=False):
    """Every keyword that makes a chain."""

    seed: int | None
    backend: Backend


SETTINGS: dict[str, Setting] = {
    name: get_args(hint)[1] for name, hint in (SamplerSettings.__annotations__ | RuleSettings.__annotations__).items()
}

# What other engines call our settings, where a match by spelling would miss or mislead.
NAMES_ELSEWHERE = {
    "temp": "temperature",
    "typ_p": "typical_p",
    "typical": "typical_p",
    "tfs": "tfs_z",
    "repetition_penalty": "repeat_penalty",
    "rep_pen": "repeat_penalty",
    "penalty_repeat": "repeat_penalty",
    "penalty_last_n": "repeat_last_n",
    "mirostat_mode": "mirostat",
    "mirostat_ent": "mirostat_tau",
    "mirostat_lr": "mirostat_eta",
    "dynatemp_exp": "dynatemp_exponent",
    "min_new_tokens": "min_tokens",
    "allowed_token_ids": "allowed_ids",
    "thinking_token_budget": "reasoning_budget",
    "guided_json": "json_schema",
    "guided_regex": "regex",
    "guided_choice": "choices",
    "guided_grammar": "grammar",
}
