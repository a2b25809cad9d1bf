"""Every setting, declared once: its type for editors, and its stage, default, range and help for everything else."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, get_args

from pysample.inputs import values
from pysample.sequence import Stage

Backend = Literal["c", "numpy"]
BACKENDS: tuple[Backend, ...] = get_args(Backend)


class Setting(NamedTuple):
    stage: str | None
    default: Any
    kind: type
    read: Callable[[str, Any], Any]  # from a name and what the user gave, to the plain value or an error
    help: str
    is_switch: bool = True  # whether leaving the default switches the stage on


def _real(stage: str, default: float, help: str, low: float = 0, high: float = math.inf) -> Setting:
    return Setting(stage, float(default), float, lambda name, value: values.real(name, value, low, high), help)


def _whole(stage: str | None, default: int, help: str, low: float = 0, high: float = math.inf) -> Setting:
    return Setting(stage, default, int, lambda name, value: values.whole(name, value, low, high), help)


def _share(stage: str, default: float, help: str) -> Setting:
    return _real(stage, default, help, high=1)


def _detail(setting: Setting) -> Setting:
    """One that matters only once another has switched its stage on."""
    return setting._replace(is_switch=False)


def _window(stage: str, help: str) -> Setting:
    return _detail(_whole(stage, 64, f"{help}; -1 is all, 0 off", low=-1))


def _off_when_negative(setting: Setting) -> Setting:
    """All the ways of writing "off" become the default."""
    return setting._replace(read=lambda name, value: n if (n := setting.read(name, value)) >= 0 else setting.default)


def _read_repeat_penalty(name: str, value: Any) -> float:
    if (penalty := values.real(name, value, -math.inf, math.inf)) <= 0:
        raise ValueError(f"{name} must be above 0, not {value!r}; 1 is off.")
    return penalty


def _read_scope(name: str, value: Any) -> str:
    return values.choice(name, value, ("context", "output"))


_ANY = -math.inf
_Ids = int | Iterable[int] | None
_Sequences = Iterable[int | Iterable[int]] | None


class Settings(TypedDict, total=False):
    """The keywords of `SamplerChain`. None is the default, and every stage is off at its defaults."""

    logit_bias: Annotated[
        Mapping[int, float] | None, Setting("logit_bias", {}, dict, values.biases, "add to these ids; -inf bans")
    ]
    repeat_penalty: Annotated[
        float | None, Setting("penalties", 1.0, float, _read_repeat_penalty, "scale down tokens seen in the window")
    ]
    frequency_penalty: Annotated[float | None, _real("penalties", 0, "subtract for each use of a token", _ANY)]
    presence_penalty: Annotated[float | None, _real("penalties", 0, "subtract once from a token used", _ANY)]
    repeat_last_n: Annotated[int | None, _window("penalties", "tokens that the penalties look back over")]
    penalty_scope: Annotated[
        Literal["context", "output"] | None,
        _detail(
            Setting("penalties", "context", str, _read_scope, "frequency and presence count the context, or the output")
        ),
    ]
    penalty_exempt: Annotated[
        _Ids, _detail(Setting("penalties", (), tuple, values.id_set, "ids that are never penalised"))
    ]
    dry_multiplier: Annotated[float | None, _real("dry", 0, "penalty for extending a repeated sequence")]
    dry_base: Annotated[float | None, _detail(_real("dry", 1.75, "growth of that penalty with the repeat's length", 1))]
    dry_allowed_length: Annotated[int | None, _detail(_whole("dry", 2, "the shortest repeat that DRY penalises"))]
    dry_penalty_last_n: Annotated[int | None, _window("dry", "tokens that DRY looks back over")]
    dry_sequence_breakers: Annotated[
        _Sequences, _detail(Setting("dry", (), tuple, values.id_sequences, "id sequences that a repeat cannot span"))
    ]
    no_repeat_ngram_size: Annotated[int | None, _whole("bans", 0, "never repeat an n-gram of this size")]
    bad_words_ids: Annotated[
        _Sequences, Setting("bans", (), tuple, values.id_sequences, "id sequences that are never completed")
    ]
    min_tokens: Annotated[int | None, _whole("bans", 0, "ban the end tokens until this many are generated")]
    eos_token_ids: Annotated[_Ids, _detail(Setting("bans", (), tuple, values.id_set, "the end tokens, for min_tokens"))]
    top_n_sigma: Annotated[
        float | None, _off_when_negative(_real("top_n_sigma", 0, "keep this many deviations below the best", _ANY))
    ]
    top_k: Annotated[int | None, _off_when_negative(_whole("top_k", 0, "keep this many of the best", _ANY))]
    tfs_z: Annotated[float | None, _share("tail_free", 1, "keep this share of the ranking's curvature")]
    typical_p: Annotated[float | None, _share("typical", 1, "keep this mass of the most typical tokens")]
    top_p: Annotated[float | None, _share("top_p", 1, "keep this mass of the best tokens")]
    min_p: Annotated[float | None, _share("min_p", 0, "keep tokens with this share of the best one's probability")]
    epsilon_cutoff: Annotated[float | None, _share("epsilon", 0, "keep tokens with at least this probability")]
    eta_cutoff: Annotated[float | None, _share("eta", 0, "like epsilon, but lower when the entropy is high")]
    xtc_probability: Annotated[float | None, _share("xtc", 0, "how often XTC drops the likeliest tokens")]
    xtc_threshold: Annotated[
        float | None, _detail(_share("xtc", 0.1, "the probability from which XTC may drop a token"))
    ]
    temperature: Annotated[float | None, _real("temperature", 1, "divide the logits by this; 0 is greedy")]
    dynatemp_range: Annotated[float | None, _real("temperature", 0, "how far entropy may move the temperature")]
    dynatemp_exponent: Annotated[
        float | None, _detail(_real("temperature", 1, "the curve from entropy to temperature"))
    ]
    mirostat: Annotated[int | None, _whole("mirostat", 0, "mirostat's version, 1 or 2", high=2)]
    mirostat_tau: Annotated[float | None, _detail(_real("mirostat", 5, "the surprise that mirostat aims at, in bits"))]
    mirostat_eta: Annotated[float | None, _detail(_real("mirostat", 0.1, "mirostat's learning rate"))]
    adaptive_target: Annotated[
        float | None, _off_when_negative(_real("adaptive_p", -1, "prefer tokens near this probability", _ANY, 1))
    ]
    adaptive_decay: Annotated[
        float | None, _detail(_real("adaptive_p", 0.9, "how long adaptive-p remembers", high=0.99))
    ]
    min_keep: Annotated[int | None, _detail(_whole(None, 1, "the fewest tokens that a cut by probability leaves"))]


class ChainChanges(Settings, total=False):
    """The keywords of `SamplerChain.update`."""

    sampler_sequence: str | Iterable[Stage] | None
    vocab_size: int | None


class ChainOptions(ChainChanges, total=False):
    """Every keyword that makes a chain."""

    seed: int | None
    backend: Backend


SETTINGS: dict[str, Setting] = {name: get_args(hint)[1] for name, hint in Settings.__annotations__.items()}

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
}
