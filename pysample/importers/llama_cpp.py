"""llama.cpp's defaults, a llama-server request or a command line, as a chain's options."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pysample.importers import llama_cpp_flags, values
from pysample.importers.keys import CHAT_GRAMMARS, THINKING, Keys, Unsupported
from pysample.importers.overrides import combine, given, stage_of
from pysample.importers.values import Options
from pysample.settings.stages import DEFAULT_SEQUENCE, Stage, parse_sequence
from pysample.text.breakers import DEFAULT_BREAKERS, sequence_breakers
from pysample.text.vocabulary import vocabulary_of

# Every other default of llama.cpp's is pysample's too, and so is its order.
_DEFAULTS = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8}

# A request calls its numbers what pysample does. Only min_keep has no flag.
_LISTS = ("sampler_sequence", "logit_bias", "dry_sequence_breakers")
_NUMBERS = {name: name for name in (*llama_cpp_flags.FLAGS, "min_keep") if name not in _LISTS}
_KEYS = Keys(
    "llama.cpp",
    [*_NUMBERS, "samplers", "logit_bias", "dry_sequence_breakers", "ignore_eos"],
    {
        **CHAT_GRAMMARS,
        **dict.fromkeys(("reasoning_budget_tokens", "thinking_budget_tokens"), Unsupported(THINKING, (-1,))),
        "sampler_order": Unsupported("llama.cpp reads the order from 'samplers'", ([],)),
    },
)

# llama.cpp clamps to these ranges, or acts beyond them as it does at their ends.
_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("top_p", "min_p", "typical_p", "tfs_z", "xtc_probability", "xtc_threshold"), (0.0, 1.0)),
    **dict.fromkeys(("temperature", "dynatemp_range"), (0.0, math.inf)),
    "top_k": (0, math.inf),
    "mirostat": (0, 2),
    "adaptive_target": (-math.inf, 1.0),
}


def chain_options(
    source: object, tokenizer: object, overrides: Mapping[str, Any], suppressed: Iterable[int] = ()
) -> Options:
    keywords = given(overrides)
    body = _request_body(source, keywords)
    _KEYS.check(body, keywords)
    read = _DEFAULTS | _clamped(values.numbers(body, _NUMBERS))
    if "logit_bias" in body and "logit_bias" not in keywords:
        read["logit_bias"] = _logit_bias(body["logit_bias"], tokenizer)
    if values.switch(body, "ignore_eos"):
        ends = [] if tokenizer is None else vocabulary_of(tokenizer).end_of_generation()
        suppressed = [*suppressed, *values.end_tokens("ignore_eos", keywords, ends)]

    sequence = _sequence(body.get("samplers", DEFAULT_SEQUENCE))
    mirostat = keywords.get("mirostat", read.get("mirostat"))
    if mirostat:  # Only a fixed temperature runs before it, whatever `samplers` lists.
        read = {name: value for name, value in read.items() if name == "temperature" or not stage_of(name)}
        sequence = DEFAULT_SEQUENCE
    if mirostat or "adaptive_p" not in keywords.get("sampler_sequence", sequence):
        read.pop("adaptive_target", None)

    options = combine(read, sequence, keywords, suppressed)
    if options.get("dry_multiplier") and options.get("dry_penalty_last_n") != 0:
        breakers = keywords.get("dry_sequence_breakers", body.get("dry_sequence_breakers", DEFAULT_BREAKERS))
        options["dry_sequence_breakers"] = _breakers(breakers, tokenizer)
    return options


def _request_body(source: object, keywords: Options) -> Options:
    if isinstance(source, list | tuple) or (isinstance(source, str) and not values.is_json(source)):
        return llama_cpp_flags.request_body(source, keywords)
    if not isinstance(source, Mapping | str | bytes | None):
        raise TypeError(f"source must be a request body (a dict or JSON text) or a command line, got {source!r}")
    return {} if source is None else values.read_request(source)


def _clamped(read: Options) -> Options:
    for name, (low, high) in _RANGES.items():
        if name in read:
            read[name] = min(max(read[name], low), high)
    if read.get("dry_base", 1) < 1:
        del read["dry_base"]
    if "seed" in read:
        read["seed"] %= 2**32
    return read


def _sequence(samplers: Any) -> Sequence[Stage]:
    # Here text is letters first, so "temp" is four stages.
    is_letters = isinstance(samplers, str) and re.fullmatch("[edskfypmxta]*", samplers)
    return parse_sequence(list(samplers) if is_letters else samplers)


def _logit_bias(entries: object, tokenizer: object) -> dict[int, float]:
    total: dict[int, float] = {}
    for target, value in values.pairs("logit_bias", entries):
        bias = -math.inf if value is False else values.real(f"the logit_bias of {target!r}", value)
        # A JSON key is always text, so there digits are an id. In a pair they are text to tokenize.
        if not isinstance(target, str) or (isinstance(entries, Mapping) and re.fullmatch(r"\s*[+-]?[0-9]+", target)):
            tokens = [values.whole("each token in logit_bias", target)]
        else:
            tokens = values.needed_vocabulary(tokenizer, f"logit_bias holds the text {target!r}").encode(target)
        for token in tokens:
            total[token] = total.get(token, 0.0) + bias
    return total


def _breakers(breakers: Any, tokenizer: object) -> Any:
    """Text becomes ids. Ids pass through."""
    if isinstance(breakers, str):
        breakers = [breakers]
    if not isinstance(breakers, list | tuple) or not any(isinstance(breaker, str) for breaker in breakers):
        return breakers
    if tokenizer is None:
        raise ValueError(
            f"DRY's sequence breakers {list(breakers)} are text: pass tokenizer=, or dry_sequence_breakers=() for none"
        )
    return sequence_breakers(tokenizer, breakers)
