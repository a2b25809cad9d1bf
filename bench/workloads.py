"""The chains that are timed, as SamplerChain's keywords."""

from typing import Any, TypeAlias

from pysample.settings import SETTINGS
from pysample.settings.stages import parse_sequence

Chain: TypeAlias = dict[str, Any]

_DEFAULT: Chain = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8}  # llama.cpp's
_PENALTIES: Chain = {"repeat_penalty": 1.1, "frequency_penalty": 0.2, "presence_penalty": 0.4}

# One sampler, then the draw.
SAMPLERS: dict[str, Chain] = {
    "greedy": {"temperature": 0},
    "temperature": {"temperature": 0.8},
    "dynamic temperature": {"dynatemp_range": 0.5},
    "top-k 40": {"top_k": 40},
    "top-k 1000": {"top_k": 1000},
    "top-p": {"top_p": 0.95},
    "min-p": {"min_p": 0.05},
    "typical": {"typical_p": 0.9},
    "tail-free": {"tfs_z": 0.95},
    "top-n-sigma": {"top_n_sigma": 1},
    "epsilon": {"epsilon_cutoff": 3e-4},
    "eta": {"eta_cutoff": 1e-3},
    "XTC": {"xtc_probability": 0.5},
    "mirostat 1": {"mirostat": 1},
    "mirostat 2": {"mirostat": 2},
}
CHAINS: dict[str, Chain] = {
    "default": _DEFAULT,
    "six samplers": _DEFAULT | {"tfs_z": 0.97, "typical_p": 0.95, "dynatemp_range": 0.3},
    "default + logit bias": _DEFAULT | {"logit_bias": {token: token % 7 - 3.0 for token in range(0, 900, 3)}},
    "default + penalties": _DEFAULT | _PENALTIES,
    "default + 4k penalty window": _DEFAULT | {"repeat_penalty": 1.1, "repeat_last_n": 4096},
    "default + n-gram ban": _DEFAULT | {"no_repeat_ngram_size": 3},
    "DRY + min-p + XTC": {"dry_multiplier": 0.8, "dry_penalty_last_n": 4096, "min_p": 0.02, "xtc_probability": 0.5},
    "min-p + adaptive-p": {"min_p": 0.05, "adaptive_target": 0.5},
    "temperature 1.5 then top-p": {"sampler_sequence": "tp", "temperature": 1.5, "top_p": 0.95},
}
WORKLOADS = SAMPLERS | CHAINS

ORDERS: dict[str, Chain] = {
    "penalties after top-p": {"sampler_sequence": "pe", "top_p": 0.95} | _PENALTIES,
    "penalties after temperature": {"sampler_sequence": "te", "temperature": 0.8} | _PENALTIES,
    "DRY after typical": {"sampler_sequence": "yd", "typical_p": 0.9, "dry_multiplier": 0.8},
    "XTC first": _DEFAULT | {"sampler_sequence": "xkpmt", "xtc_probability": 1},
    "XTC then top-p": {"sampler_sequence": "xp", "xtc_probability": 1, "top_p": 0.95},
    "default reversed": _DEFAULT | {"sampler_sequence": "tmpk"},
    "top-k after top-p": {"sampler_sequence": "pk", "top_p": 0.95, "top_k": 40},
    "top-p twice": {"sampler_sequence": "ptp", "top_p": 0.95, "temperature": 1.5},
    "top-n-sigma after top-p": {"sampler_sequence": "ps", "top_p": 0.99, "top_n_sigma": 2},
    "typical after temperature": {"sampler_sequence": "t,y,p", "temperature": 1.5, "typical_p": 0.9, "top_p": 0.95},
    "dynamic temperature first": {"sampler_sequence": "tm", "dynatemp_range": 0.5, "min_p": 0.05},
    "adaptive-p on the whole row": {"adaptive_target": 0.5},
}

# Chains that look at the history, or learn as they go.
STATEFUL: dict[str, Chain] = {
    **{name: WORKLOADS[name] for name in ("default", "default + penalties", "default + n-gram ban", "mirostat 2")},
    "default + DRY": _DEFAULT | {"dry_multiplier": 0.8},
    "penalties on all history": _DEFAULT | _PENALTIES | {"repeat_last_n": -1},
}
WHOLE_HISTORY_DRY = {"DRY on all history": _DEFAULT | {"dry_multiplier": 0.8, "dry_penalty_last_n": -1}}

EVERY_CHAIN = WORKLOADS | ORDERS | STATEFUL | WHOLE_HISTORY_DRY


class Unsupported(Exception):
    """Another library cannot run this chain, or is not installed."""


def stages_on(settings: Chain) -> list[str]:
    """What another library has to run, in order. The last is a picker, "greedy" or "draw"."""
    on = {SETTINGS[name].stage for name in settings.keys() & SETTINGS.keys()}
    order = ["logit_bias", *parse_sequence(settings.get("sampler_sequence")), "mirostat", "adaptive_p"]
    stages = [str(stage) for stage in order if stage in on]
    if on & {"mirostat", "adaptive_p"}:
        return stages
    if stages[-1:] == ["temperature"] and settings.get("temperature") == 0 and not settings.get("dynatemp_range"):
        return [*stages[:-1], "greedy"]
    return [*stages, "draw"]
