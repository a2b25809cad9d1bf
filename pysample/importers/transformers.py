"""A transformers generation config, as a chain's options."""

import math
import os
from collections.abc import Mapping
from pathlib import Path

from pysample.importers import values
from pysample.importers.caller import STAGE_OF, Caller, temperature_first
from pysample.importers.keys import BEAMS, NO_SAMPLER, Keys, Unsupported
from pysample.importers.values import Options
from pysample.inputs.spelling import shown
from pysample.settings import SETTINGS

_ORDER = temperature_first("top_h top_k top_p min_p typical epsilon eta")
_WARPS = _ORDER[_ORDER.index("temperature") :]

# transformers applies the first in any case, and the second only with do_sample.
_EDIT_NUMBERS = {
    "repetition_penalty": "repeat_penalty",
    "no_repeat_ngram_size": "no_repeat_ngram_size",
    "random_seed": "seed",  # ONNX Runtime GenAI's
    "seed": "seed",
}
_WARP_NUMBERS = {
    name: name
    for name in ("temperature", "top_h", "top_k", "top_p", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff")
}
_MINIMUMS = {"min_new_tokens": "min_tokens", "min_length": "min_length"}

_ENCODER = "a chain does not see the encoder's input"
_KEYS = Keys(
    "transformers",
    {
        **_EDIT_NUMBERS,
        **_WARP_NUMBERS,
        **_MINIMUMS,
        **{key: key for key in ("do_sample", "bad_words_ids", "suppress_tokens", "begin_suppress_tokens")},
        "sequence_bias": "logit_bias",
        "forced_bos_token_id": "forced_tokens",
    },
    {
        **dict.fromkeys(("num_beams", "num_beam_groups"), Unsupported(BEAMS, (1,))),
        **dict.fromkeys(("constraints", "force_words_ids"), Unsupported(NO_SAMPLER, ([],))),
        **dict.fromkeys(("watermarking_config", "exponential_decay_length_penalty"), Unsupported(NO_SAMPLER)),
        "guidance_scale": Unsupported("guidance needs a second run of the model", (1,)),
        "assistant_ensemble_weight": Unsupported("mixing needs the assistant model's logits"),
        "penalty_alpha": Unsupported("contrastive search needs the model's hidden states", (0,)),
        "dola_layers": Unsupported("DoLa needs the model's hidden states"),
        "encoder_repetition_penalty": Unsupported(_ENCODER, (1,)),
        "encoder_no_repeat_ngram_size": Unsupported(_ENCODER, (0,)),
    },
    nests=("generation_config", "search"),
)


def chain_options(source: object, caller: Caller) -> Options:
    config = _KEYS.take(_read_config(source), caller)
    read = {"repeat_last_n": -1, **values.numbers(config, _EDIT_NUMBERS), **_token_rules(config, caller)}
    if values.switch(config, "do_sample") or any(_asks_for_sampling(*keyword) for keyword in caller.keywords.items()):
        read |= _warps(config)
    else:
        read["temperature"] = 0.0
    return caller.combine(read, _ORDER, values.token_ids("suppress_tokens", config.get("suppress_tokens", [])))


def unchecked_config(source: object) -> Options:
    """A generation config's keys on one level, whatever they ask for."""
    return _KEYS.flattened(_read_config(source))


def _read_config(source: object) -> Options:
    what = "the generation config"
    if isinstance(source, os.PathLike) or (isinstance(source, str) and _is_path(source)):
        path = Path(os.path.expanduser(source))
        if os.path.isdir(path):
            path /= "generation_config.json"
        if not os.path.exists(path):
            raise FileNotFoundError(
                f"{path} does not exist. For a model's name, pass GenerationConfig.from_pretrained(name)"
            )
        source, what = path.read_bytes(), str(path)
    elif hasattr(source, "to_dict"):
        source = source.to_dict()
    if not isinstance(source, Mapping | str | bytes):
        raise TypeError(f"source must be a GenerationConfig, a dict or a path, not {type(source).__name__}")
    config = values.read_object(what, source)
    # ONNX Runtime GenAI keeps the end tokens apart from the settings.
    if "search" in config and isinstance(model := config.get("model"), Mapping) and "eos_token_id" in model:
        config.setdefault("eos_token_id", model["eos_token_id"])
    return config


def _is_path(text: str) -> bool:
    return not values.is_json(text) and "\n" not in text and len(text) < 1024


def _asks_for_sampling(name: str, value: object) -> bool:
    """Whether a greedy chain would make this keyword pointless."""
    narrows = STAGE_OF.get(name) in _WARPS or name in ("mirostat", "adaptive_target")
    return name == "temperature" or (narrows and value != SETTINGS[name].default)


def _warps(config: Options) -> Options:
    read = {"top_k": 50, **values.numbers(config, _WARP_NUMBERS)}
    # transformers skips a stage at such values, where a chain would refuse them.
    off = [name for name in ("top_p", "typical_p") if read.get(name, 0) >= 1]
    off += [name for name in ("epsilon_cutoff", "eta_cutoff") if not 0 < read.get(name, 0) < 1]
    return {name: value for name, value in read.items() if name not in off}


def _token_rules(config: Options, caller: Caller) -> Options:
    """The biases, the bans, and the rules for the reply's start and end."""
    ends = caller.end_tokens(values.token_ids("eos_token_id", config.get("eos_token_id", [])))
    # A flat list could be one word or many.
    entries = values.items("bad_words_ids", config.get("bad_words_ids", []))
    words = [values.token_ids("bad_words_ids", values.items("each entry of bad_words_ids", word)) for word in entries]
    spared = {(end,) for end in ends}  # transformers never bans the end.
    words = [word for word in words if tuple(word) not in spared]
    biases = {}
    for sequence, value in values.pairs("sequence_bias", config.get("sequence_bias", [])):
        tokens, bias = values.token_ids("sequence_bias", sequence), values.number("each bias in sequence_bias", value)
        if len(tokens) == 1:
            biases[tokens[0]] = bias
        elif bias == -math.inf:
            words.append(tokens)
        else:
            raise ValueError(f"cannot honour sequence_bias for {shown(tokens)}: a chain can ban it, but not bias it")

    rules: Options = {"logit_bias": biases, "bad_words_ids": words, "eos_token_ids": ends}
    # The count of new tokens takes precedence, and neither does anything for a model with no end token.
    minimums = values.numbers(config, _MINIMUMS)
    if ends and "min_tokens" not in caller.keywords:
        rules |= {"min_tokens": minimums["min_tokens"]} if "min_tokens" in minimums else minimums
    rules["begin_suppress_tokens"] = values.token_ids("begin_suppress_tokens", config.get("begin_suppress_tokens", []))
    if "forced_bos_token_id" in config:
        if rules["begin_suppress_tokens"]:
            raise ValueError(
                "cannot honour begin_suppress_tokens beside forced_bos_token_id, which moves them to the second token"
            )
        rules["forced_tokens"] = [values.number("forced_bos_token_id", config["forced_bos_token_id"], int)]
    return rules
