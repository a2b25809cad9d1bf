"""A transformers generation config, as a chain's options."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pysample.importers import values
from pysample.importers.keys import BEAMS, NO_SAMPLER, Keys, Unsupported
from pysample.importers.overrides import combine, given, stage_of
from pysample.importers.values import Options
from pysample.settings import SETTINGS

# transformers' order. The stages it lacks have a place too, for keywords that switch them on.
_EDITS = ("penalties", "dry", "bans")
_WARPS = ("temperature", "top_n_sigma", "top_k", "tail_free", "top_p", "min_p", "typical", "epsilon", "eta", "xtc")

# transformers applies the first in any case, and the second only with do_sample.
_EDIT_NUMBERS = {
    "repetition_penalty": "repeat_penalty",
    "no_repeat_ngram_size": "no_repeat_ngram_size",
    "min_new_tokens": "min_tokens",
    "seed": "seed",
}
_WARP_NUMBERS = {
    name: name for name in ("temperature", "top_k", "top_p", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff")
}

_BY_POSITION = "a chain has no rule for one position; give that step's sample() the tokens it may draw as allow="
_ENCODER = "a chain does not see the encoder's input"
_KEYS = Keys(
    "transformers",
    [
        *_EDIT_NUMBERS,
        *_WARP_NUMBERS,
        *("do_sample", "min_length", "eos_token_id", "bad_words_ids", "sequence_bias", "suppress_tokens"),
    ],
    {
        "num_beams": Unsupported(BEAMS, (1,)),
        "constraints": Unsupported(NO_SAMPLER),
        "force_words_ids": Unsupported(NO_SAMPLER),
        "penalty_alpha": Unsupported("contrastive search needs the model's hidden states", (0,)),
        "dola_layers": Unsupported("DoLa needs the model's hidden states"),
        "watermarking_config": Unsupported(NO_SAMPLER),
        "exponential_decay_length_penalty": Unsupported(NO_SAMPLER),
        "encoder_repetition_penalty": Unsupported(_ENCODER, (1,)),
        "encoder_no_repeat_ngram_size": Unsupported(_ENCODER, (0,)),
        "forced_bos_token_id": Unsupported(_BY_POSITION),
        "forced_eos_token_id": Unsupported(_BY_POSITION),
        "forced_decoder_ids": Unsupported(_BY_POSITION, ([],)),
        "begin_suppress_tokens": Unsupported(_BY_POSITION, ([], ())),
    },
)


def chain_options(source: object, overrides: Mapping[str, Any]) -> Options:
    keywords = given(overrides)
    config = _config(source)
    _KEYS.check(config, keywords)
    read = {"repeat_last_n": -1, **values.numbers(config, _EDIT_NUMBERS), **_token_rules(config, keywords)}
    if values.switch(config, "do_sample") or any(_asks_for_sampling(*keyword) for keyword in keywords.items()):
        read |= _warps(config)
    else:
        read["temperature"] = 0.0
    suppressed = values.token_ids("suppress_tokens", config.get("suppress_tokens", []))
    return combine(read, (*_EDITS, *_WARPS), keywords, suppressed)


def _config(source: object) -> Options:
    if isinstance(source, os.PathLike) or (isinstance(source, str) and not values.is_json(source)):
        path = Path(source).expanduser()
        if path.is_dir():
            path /= "generation_config.json"
        if not path.exists():
            raise FileNotFoundError(
                f"{path} does not exist. For a model's name, pass GenerationConfig.from_pretrained(name)"
            )
        return values.read_object(path.read_bytes(), str(path))
    if hasattr(source, "to_dict"):
        source = source.to_dict()
    if not isinstance(source, Mapping | str | bytes):
        raise TypeError(f"source must be a GenerationConfig, a dict or a path, not {type(source).__name__}")
    return values.read_object(source, "the generation config")


def _asks_for_sampling(name: str, value: object) -> bool:
    """Whether a greedy chain would make this keyword pointless."""
    narrows = stage_of(name) in _WARPS or name in ("mirostat", "adaptive_target")
    return name == "temperature" or (narrows and value != SETTINGS[name].default)


def _warps(config: Options) -> Options:
    read = {"top_k": 50, **values.numbers(config, _WARP_NUMBERS)}
    # transformers skips a stage at such values, where a chain would refuse them.
    off = [name for name in ("top_p", "typical_p") if read.get(name, 0) >= 1]
    off += [name for name in ("epsilon_cutoff", "eta_cutoff") if not 0 < read.get(name, 0) < 1]
    return {name: value for name, value in read.items() if name not in off}


def _token_rules(config: Options, keywords: Options) -> Options:
    """The biases, the bad words and the end tokens."""
    ends = values.token_ids("eos_token_id", keywords.get("eos_token_ids", config.get("eos_token_id", [])))
    words = [values.token_ids("bad_words_ids", word) for word in _lists("bad_words_ids", config)]
    words = [word for word in words if len(word) != 1 or word[0] not in ends]  # transformers never bans the end.
    biases = {}
    for sequence, value in values.pairs("sequence_bias", config.get("sequence_bias", [])):
        tokens, bias = values.token_ids("sequence_bias", sequence), values.real("each bias in sequence_bias", value)
        if len(tokens) == 1:
            biases[tokens[0]] = bias
        elif bias == -math.inf:
            words.append(tokens)
        else:
            raise ValueError(f"cannot honour sequence_bias for {tokens}: a chain can ban a sequence, but not bias it")

    rules: Options = {"logit_bias": biases, "bad_words_ids": words}
    min_tokens = keywords.get("min_tokens", config.get("min_new_tokens"))
    if min_tokens:
        rules["eos_token_ids"] = ends
    # A prompt has at least one token, so a min_length of 1 is always met.
    elif min_tokens is None and values.whole("min_length", config.get("min_length", 0)) > 1:
        raise ValueError("cannot honour min_length, which counts the prompt: pass min_tokens=, which counts the output")
    return rules


def _lists(key: str, config: Options) -> list[list[Any]]:
    # A flat list could be one word or many.
    return [values.items(f"each entry of {key}", entry) for entry in values.items(key, config.get(key, []))]
