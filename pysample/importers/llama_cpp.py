"""llama.cpp's defaults, a llama-server request or a command line, as a chain's options."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pysample.importers import llama_cpp_flags, llama_cpp_script, structured, values
from pysample.importers.caller import STAGE_OF, Caller
from pysample.importers.keys import Keys
from pysample.importers.values import Options
from pysample.inputs.spelling import shown
from pysample.settings.stages import DEFAULT_SEQUENCE, LETTERS, MAX_STAGES, Stage, parse_sequence
from pysample.settings.text import as_ids, check_size, needed, read_breakers
from pysample.text.breakers import DEFAULT_BREAKERS

# Every other default of llama.cpp's is pysample's too, and so is its order.
_DEFAULTS = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8}

# A request calls most numbers what pysample does. Of two keys for one setting, the later wins.
_NUMBERS = {name: name for name in (*llama_cpp_flags.NUMBERS, "min_keep") if name != "reasoning_budget"}
_NUMBERS |= dict.fromkeys(("thinking_budget_tokens", "reasoning_budget_tokens"), "reasoning_budget")
_KEYS = Keys(
    "llama.cpp",
    {
        **_NUMBERS,
        **{key: key for key in ("logit_bias", "dry_sequence_breakers", "ignore_eos", "grammar", "json_schema")},
        **structured.KEYS,
        **dict.fromkeys(("grammar_triggers", "grammar_lazy"), "grammar_triggers"),
        **dict.fromkeys(("reasoning_budget_end_tags", "reasoning_budget_end_tag"), "reasoning_end"),
        "reasoning_budget_start_tag": "reasoning_start",
        "reasoning_budget_message": "reasoning_message",
        "samplers": "sampler_sequence",
        "thinking": "",
    },
    {},
    # What /props, /slots and a completion report, then what the Responses API and OpenAI's client add to a request.
    nests=("default_generation_settings", "params", "generation_settings", "extra_body", "extra_params"),
)

# llama.cpp clamps to these ranges, or acts beyond them as it does at their ends.
_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("top_p", "min_p", "typical_p", "tfs_z", "xtc_probability", "xtc_threshold"), (0.0, 1.0)),
    **dict.fromkeys(("temperature", "dynatemp_range"), (0.0, math.inf)),
    "top_k": (0, math.inf),
    "mirostat": (0, 2),
    "adaptive_target": (-math.inf, 1.0),
}
_ANTHROPIC_BUDGET = 10000
_TOKEN_TRIGGER, _WORD_TRIGGER = 0, 1


def chain_options(source: object, caller: Caller, suppressed: Iterable[int] = ()) -> Options:
    keywords = caller.keywords
    body = _KEYS.take(_request_body(source, caller), caller)
    read = _DEFAULTS | _clamped(values.numbers(body, _NUMBERS)) | _grammar(body)
    read |= _thinking(body, read, caller)
    if "logit_bias" in body and "logit_bias" not in keywords:
        read["logit_bias"] = _logit_bias(body["logit_bias"], caller)
    if values.switch(body, "ignore_eos"):
        if "grammar" in read or "json_schema" in read:
            raise ValueError("ignore_eos cannot go with a grammar, whose text could then never end")
        suppressed = [*suppressed, *caller.needed_end_tokens("ignore_eos")]

    sequence: Sequence[Stage] = DEFAULT_SEQUENCE
    if "samplers" in body:
        sequence = _sequence(body["samplers"], caller.strict)
        read["infill"] = "infill" in sequence or None
    mirostat = keywords.get("mirostat", read.get("mirostat"))
    if mirostat:  # Only a fixed temperature runs before it, whatever `samplers` lists.
        read = {name: value for name, value in read.items() if name == "temperature" or name not in STAGE_OF}
        sequence = DEFAULT_SEQUENCE
    if mirostat or "adaptive_p" not in keywords.get("sampler_sequence", sequence):
        read.pop("adaptive_target", None)

    options = caller.combine(read, sequence, suppressed)
    if options.get("dry_multiplier") and options.get("dry_penalty_last_n") != 0:
        breakers = keywords.get("dry_sequence_breakers", body.get("dry_sequence_breakers", DEFAULT_BREAKERS))
        options["dry_sequence_breakers"] = _breakers(breakers, caller)
    return options


def _request_body(source: object, caller: Caller) -> Options:
    if isinstance(source, bytes):
        text = source.decode(json.detect_encoding(source), "replace")
        source = source if values.is_json(text) or not text.strip() else text  # An empty file is no script.
    if isinstance(source, list | tuple) or (isinstance(source, str) and not values.is_json(source)):
        return llama_cpp_script.request_body(source, caller)
    if not isinstance(source, Mapping | str | bytes | None):
        raise TypeError(f"source must be a request body (a dict or JSON text) or a command line, not {shown(source)}")
    return {} if source is None else values.read_object("the request body", source)


def _clamped(read: Options) -> Options:
    for name, (low, high) in _RANGES.items():
        if name in read and not low <= read[name] <= high:
            read[name] = min(max(read[name], low), high)
    if read.get("dry_base", 1) < 1:
        del read["dry_base"]
    if "seed" in read:
        read["seed"] %= 2**32
    return read


def _sequence(samplers: Any, strict: bool) -> Sequence[Stage]:
    # Here text is letters first, so "temp" is four stages.
    if isinstance(samplers, str):
        samplers = list(samplers) if set(samplers) <= LETTERS.keys() else re.findall(r"[^;,\s][^;,]*", samplers)
    if not isinstance(samplers, list | tuple) or len(samplers) > MAX_STAGES:
        return parse_sequence(samplers)
    # Front ends list the stage under its old name too. llama.cpp knows only one, and so runs it once.
    names = [name for name in samplers if name != "typical_p" or "typ_p" not in samplers]
    if strict:
        return parse_sequence(names)
    known: list[Stage] = []
    for name in names:
        with suppress(ValueError):
            known += parse_sequence([name])
    return known


def _logit_bias(entries: Any, caller: Caller) -> dict[int, float]:
    if isinstance(entries, list):
        entries = [_reported_bias(entry) if type(entry) is dict else entry for entry in entries]
    total: dict[int, float] = {}
    texts: dict[str, float] = {}
    digits_are_ids = isinstance(entries, Mapping)  # A JSON key is always text. In a pair, digits are text to tokenize.
    for target, value in values.pairs("logit_bias", entries):
        bias = -math.inf if value is False else values.number("each bias in logit_bias", value)
        if not isinstance(target, str) or (digits_are_ids and re.fullmatch(r"\s*[+-]?[0-9]+", target)):
            token = values.number("each token in logit_bias", target, int)
            total[token] = total.get(token, 0.0) + bias
        else:
            texts[target] = texts.get(target, 0.0) + bias
    check_size("logit_bias", texts)
    # Unlike a chain's own text, this never means a special token.
    for text, bias in texts.items():
        for token in needed(caller.vocabulary, "logit_bias", text).encode(text):
            total[token] = total.get(token, 0.0) + bias
    return total


def _reported_bias(entry: Options) -> object:
    """The server reports a bias as an object, and a ban as null."""
    if entry.keys() != {"token", "bias"}:
        return entry
    return entry["token"], False if entry["bias"] is None else entry["bias"]


def _breakers(breakers: Any, caller: Caller) -> Any:
    if isinstance(breakers, str):
        # Front ends keep the list as JSON text, some without its brackets.
        listed = re.fullmatch(r'(?s)\s*+(?:\[\s*+(".*|\]\s*)|(".*",\s*+".*))', breakers)
        text = listed and (f"[{listed[1]}" if listed[1] else f"[{listed[2]}]")
        breakers = values.parse_json("dry_sequence_breakers", text) if text else [breakers]
    name = "dry_sequence_breakers"
    read = {name: read_breakers(name, values.items(name, breakers) if type(breakers) is list else breakers)}
    if not caller.vocabulary and any(isinstance(breaker, str) for breaker in read[name]):
        raise ValueError(f"DRY's sequence breakers {shown(breakers)} are text: pass tokenizer=, or {name}=() for none")
    return (read | as_ids(read, caller.vocabulary))[name]


def _grammar(body: Options) -> Options:
    own = {key: body[key] for key in ("json_schema", "grammar") if body.get(key, "") != ""}
    # Front ends send both fields blank. Outside a chat, the server reads no schema beside a grammar, even an empty one.
    if own.get("json_schema") == {} and "grammar" in body and "messages" not in body:
        del own["json_schema"]
    read = structured.one_grammar(body, own)
    if read.get("json_schema") == {}:
        read["json_schema"] = structured.ANY_OBJECT
    if read and values.switch(body, "grammar_lazy"):
        read["grammar_triggers"] = list(
            map(_trigger, values.items("grammar_triggers", body.get("grammar_triggers", [])))
        )
        if not read["grammar_triggers"]:
            raise ValueError("grammar_lazy needs grammar_triggers")
    return read


def _trigger(entry: Any) -> Any:
    trigger = values.fields("each of grammar_triggers", entry)
    if trigger.get("type") == _TOKEN_TRIGGER:
        return values.number("a trigger's token", trigger.get("token"), int)
    if trigger.get("type") == _WORD_TRIGGER and isinstance(trigger.get("value"), str):
        return trigger["value"]
    raise ValueError(f"grammar_triggers may hold tokens (type 0) and words (type 1), not patterns: {shown(entry)}")


def _thinking(body: Options, numbers: Options, caller: Caller) -> Options:
    read = {}
    anthropic = values.fields("thinking", body["thinking"]) if isinstance(body.get("thinking"), Mapping) else {}
    if anthropic.get("type") == "enabled" and "reasoning_budget" not in numbers:
        read["reasoning_budget"] = values.number(
            "budget_tokens", anthropic.get("budget_tokens", _ANTHROPIC_BUDGET), int
        )
    ends = body.get("reasoning_budget_end_tags", [body.get("reasoning_budget_end_tag")])
    ends = [tag for tag in values.items("reasoning_budget_end_tags", ends) if tag]
    if any(tag != ends[0] for tag in ends) and "reasoning_end" not in caller.keywords:
        raise ValueError("cannot honour several reasoning_budget_end_tags: choose one with reasoning_end=")
    texts = {"reasoning_start": body.get("reasoning_budget_start_tag"), "reasoning_end": ends and ends[0]}
    if (numbers | read | caller.keywords).get("reasoning_budget", -1) != -1:
        texts["reasoning_message"] = body.get("reasoning_budget_message")
    return read | {name: text for name, text in texts.items() if text}
