"""The stages' settings, declared once: a type for editors, and the stage, default, range and help for all else."""

import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, TypedDict

from pysample.inputs import values
from pysample.settings.setting import Setting, above_zero, detail, ids, off_when_negative, real, share, whole, window
from pysample.settings.text import read_biases, read_breakers, read_words


def _read_scope(name: str, value: Any) -> str:
    return values.choice(name, value, ("context", "output"))


_ANY = -math.inf
_Ids = int | Iterable[int] | None
_Sequences = Iterable[int | Iterable[int]] | None


class SamplerSettings(TypedDict, total=False):
    """Every stage is off at its defaults."""

    logit_bias: Annotated[
        Mapping[Any, float] | None, Setting("logit_bias", {}, dict, read_biases, "add to these ids or texts; -inf bans")
    ]
    repeat_penalty: Annotated[float | None, above_zero(real("penalties", 1, "scale down tokens seen in the window"))]
    frequency_penalty: Annotated[float | None, real("penalties", 0, "subtract for each use of a token", _ANY)]
    presence_penalty: Annotated[float | None, real("penalties", 0, "subtract once from a token used", _ANY)]
    repeat_last_n: Annotated[int | None, window("penalties", "tokens that the penalties look back over")]
    penalty_scope: Annotated[
        Literal["context", "output"] | None,
        detail(
            Setting("penalties", "context", str, _read_scope, "frequency and presence count the context, or the output")
        ),
    ]
    penalty_exempt: Annotated[_Ids, detail(ids("penalties", "ids that are never penalised"))]
    dry_multiplier: Annotated[float | None, real("dry", 0, "penalty for extending a repeated sequence")]
    dry_base: Annotated[float | None, detail(real("dry", 1.75, "growth of that penalty with the repeat's length", 1))]
    dry_allowed_length: Annotated[int | None, detail(whole("dry", 2, "the shortest repeat that DRY penalises"))]
    dry_penalty_last_n: Annotated[int | None, window("dry", "tokens that DRY looks back over")]
    dry_sequence_breakers: Annotated[
        Iterable[str | int | Iterable[int]] | None,
        detail(Setting("dry", (), tuple, read_breakers, "texts or id sequences that a repeat cannot span")),
    ]
    no_repeat_ngram_size: Annotated[int | None, whole("bans", 0, "never repeat an n-gram of this size")]
    bad_words_ids: Annotated[
        _Sequences, Setting("bans", (), tuple, values.id_sequences, "id sequences that are never completed")
    ]
    bad_words: Annotated[
        Iterable[str] | None, Setting("bans", (), tuple, read_words, "words or phrases that are never completed")
    ]
    begin_suppress_tokens: Annotated[_Ids, ids("bans", "ids that cannot be the reply's first token")]
    min_tokens: Annotated[int | None, whole("bans", 0, "ban the end tokens until this many are generated")]
    min_length: Annotated[int | None, whole("bans", 0, "ban the end tokens until the history is this long")]
    eos_token_ids: Annotated[_Ids, detail(ids("bans", "the tokens that end a reply"))]
    top_n_sigma: Annotated[
        float | None, off_when_negative(real("top_n_sigma", 0, "keep this many deviations below the best", _ANY))
    ]
    top_h: Annotated[
        float | None, above_zero(share("top_h", 1, "keep this share of the best 100's entropy")._replace(default=None))
    ]
    top_k: Annotated[int | None, off_when_negative(whole("top_k", 0, "keep this many of the best", _ANY))]
    tfs_z: Annotated[float | None, share("tail_free", 1, "keep this share of the ranking's curvature")]
    typical_p: Annotated[float | None, share("typical", 1, "keep this mass of the most typical tokens")]
    top_p: Annotated[float | None, share("top_p", 1, "keep this mass of the best tokens")]
    min_p: Annotated[float | None, share("min_p", 0, "keep tokens with this share of the best one's probability")]
    top_a: Annotated[float | None, share("top_a", 0, "keep tokens with this share of the best probability, squared")]
    epsilon_cutoff: Annotated[float | None, share("epsilon", 0, "keep tokens with at least this probability")]
    eta_cutoff: Annotated[float | None, share("eta", 0, "like epsilon, but lower when the entropy is high")]
    xtc_probability: Annotated[float | None, share("xtc", 0, "how often XTC drops the likeliest tokens")]
    xtc_threshold: Annotated[float | None, detail(share("xtc", 0.1, "the probability from which XTC may drop a token"))]
    xtc_exempt: Annotated[_Ids, detail(ids("xtc", "ids that XTC never drops"))]
    infill: Annotated[
        bool | None, Setting("infill", False, bool, values.switch, "for code completion: keep likely text, or else end")
    ]
    temperature: Annotated[float | None, real("temperature", 1, "divide the logits by this; 0 is greedy")]
    dynatemp_range: Annotated[float | None, real("temperature", 0, "how far entropy may move the temperature")]
    dynatemp_exponent: Annotated[float | None, detail(real("temperature", 1, "the curve from entropy to temperature"))]
    smoothing_factor: Annotated[float | None, real("smoothing", 0, "lower logits by their squared gap to the best")]
    smoothing_curve: Annotated[float | None, detail(real("smoothing", 1, "from that square, 1, to a cube, 3", 1, 3))]
    mirostat: Annotated[int | None, whole("mirostat", 0, "mirostat's version, 1 or 2", high=2)]
    mirostat_tau: Annotated[float | None, detail(real("mirostat", 5, "the surprise that mirostat aims at, in bits"))]
    mirostat_eta: Annotated[float | None, detail(real("mirostat", 0.1, "mirostat's learning rate"))]
    adaptive_target: Annotated[
        float | None, off_when_negative(real("adaptive_p", -1, "prefer tokens near this probability", _ANY, 1))
    ]
    adaptive_decay: Annotated[float | None, detail(real("adaptive_p", 0.9, "how long adaptive-p remembers", high=0.99))]
    min_keep: Annotated[int | None, detail(whole(None, 1, "the fewest tokens that a cut by probability leaves"))]
