"""What becomes of each key in a source: it is read, passed over because sampling stays as it is, or refused."""

import difflib
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from pysample.importers import values
from pysample.importers.caller import Caller
from pysample.importers.values import Options
from pysample.inputs.spelling import shown
from pysample.inputs.values import unquoted
from pysample.settings import NAMES_ELSEWHERE, SETTINGS

MAX_KEYS = 1000
_MAX_NESTED_VALUES = 100_000
_MAX_DEPTH = 64
_MAX_LISTED = 40  # keys in one error
_LONGEST_NAME = 64
_CONTAINERS = (dict, list, tuple, Mapping)  # the quick checks first


class Unsupported(NamedTuple):
    """A feature of the engine that a chain cannot honour, and the values at which it does nothing."""

    reason: str
    off: tuple[object, ...] = ()


BEAMS = "a chain draws one token at a time; use pysample.beam_search"
NO_SAMPLER = "pysample has no such sampler"

# Front ends send each setting under several servers' names at once.
_ALSO_CALLED = {
    "seed": "seed sampler_seed random_seed",
    "sampler_sequence": "sampler_sequence samplers sampler_order sampler_priority",
    "ignore_eos": "ignore_eos ban_eos_token",
    "logit_bias": "custom_token_bans sequence_bias",
    "repeat_last_n": "rep_pen_range repetition_penalty_range",
    "top_n_sigma": "nsigma",
    "dynatemp_range": "dynamic_temperature dynatemp_low dynatemp_high",
    "allowed_ids": "allowed_token_ids",
    "grammar": "grammar_string guided_grammar",
    "json_schema": "guided_json",
    "regex": "guided_regex",
    "choices": "guided_choice",
    "tool_choice": "tool_choice function_call",
    "reasoning_budget": "reasoning_budget_tokens thinking_budget thinking_token_budget budget_tokens",
    "": "do_sample response_format structured_outputs structural_tag logits_processors banned_strings",
}
_SETTING_CALLED = (
    {name: name for name in SETTINGS if name != "eos_token_ids"}
    | NAMES_ELSEWHERE
    | {alias: name for name, aliases in _ALSO_CALLED.items() for alias in aliases.split()}
)
# The temperature's stage is always on, so these have a switch of their own.
_SWITCH_OF = dict.fromkeys(("dynatemp_low", "dynatemp_high", "dynatemp_exponent"), "dynamic_temperature")

# A key with one of these words is some engine's sampler, whether or not pysample has heard of it.
_SAMPLER_WORD = re.compile(
    r"(^|_)(penalty|pen|repeat|repetition|temperature|(dyna|min_|max_)temp|mirostat|xtc|dry|ras|tfs|typical|sigma|skew"
    r"|cutoff|smoothing|top_[a-z]|samplers?|logit_bias|^(output_)?format$|bann?(ed|s)?|suppress|grammar|guided|regex|ebnf|guidance|cfg|beams?)(_|$)"
)
# Real keys that leave the distribution alone, yet have such a word or are spelled much like a setting.
_LOOK_ALIKE = re.compile(
    r"max_(new_)?(tokens|length)|n_keep|top_n|speed|in_file|sequences|dry_run|(length|diversity)_penalty|repetition_detection"
    r"|reasoning(_(effort|format|control|preserve))?|.*_token_id|(stop|eos)_token_ids|.*_(backend|type)"
)
# What a model reads, or what describes data: any key may occur in there.
_CONTENT = re.compile(
    r".*messages|prompt|system|instructions|documents|input_extra|prediction|tools|functions|text|.*schema|.*metadata"
    r"|(chat_template|mm_processor|media_io)_kwargs|\w+(_to_|2)\w+|.*token_ids"
)

# Stricter than for a hint in a message: here a likeness is what turns a key into an error.
_NEAR_MISS = 0.81


def letters(key: str) -> str:
    """What all spellings of a name share: top_k, topK, --top-k and --top-k5."""
    return re.sub("[^a-z]", "", key[:_LONGEST_NAME].lower())


class Keys:
    """The keys of one kind of source.

    `read` maps each key that the importer reads, or knows to be harmless, to the settings that it gives. `nests` are
    objects whose keys count as the source's own. An engine that is not `lenient` refuses what it does not know.
    """

    def __init__(
        self,
        engine: str,
        read: Mapping[str, str],
        unsupported: Mapping[str, Unsupported],
        nests: tuple[str, ...] = (),
        lenient: bool = True,
    ) -> None:
        self._engine, self._unsupported, self._nests, self._lenient = engine, unsupported, nests, lenient
        self._read = {key: settings.split() for key, settings in read.items()}
        own = dict.fromkeys(unsupported, "") | {key: settings[0] for key, settings in self._read.items() if settings}
        self._own_spelling = {letters(key): key for key in own}
        self._setting = {letters(key): name for key, name in (own | _SETTING_CALLED).items()}
        self._meaning = lru_cache(4096)(self._work_out_meaning)

    def take(self, source: Options, caller: Caller) -> Options:
        """The source's keys on one level, less those set aside. Raises if any asks for what the chain would not do."""
        source = self.flattened(source, caller.ignore)
        if len(source) > MAX_KEYS:
            raise ValueError(f"a source may hold at most {MAX_KEYS} keys, not {len(source)}")
        problems = list(self._problems(source, caller))
        if not problems:
            return source
        sentences = [sentence for sentence, _ in problems[:_MAX_LISTED]]
        if len(problems) > _MAX_LISTED:
            sentences.append(f"There are {len(problems) - _MAX_LISTED} more.")
        strict = self._lenient and any(engine_ignores for _, engine_ignores in problems)
        also = f", and strict=False all that {self._engine} would ignore" if strict else ""
        raise ValueError(f"{' '.join(sentences)} ignore=[...] sets keys aside{also}.")

    def flattened(self, source: Options, ignore: Collection[str] = ()) -> Options:
        for nest in self._nests:
            if isinstance(source.get(nest), Mapping) and nest not in ignore:
                outer = {key: value for key, value in source.items() if key != nest}
                source = outer | values.fields(nest, source[nest])
        return {key: value for key, value in source.items() if key not in ignore} if ignore else source

    def _problems(self, source: Options, caller: Caller) -> Iterator[tuple[str, bool]]:
        """A sentence on each key that cannot be passed over, and whether the engine would ignore that key."""
        given = {name for key in source.keys() & self._read.keys() for name in self._read[key]} | caller.keywords.keys()
        nested, stages_off = _Nested(self._setting), None
        for key, value in source.items():
            if key in self._read:
                continue
            if feature := self._unsupported.get(key):
                if unquoted(value) not in feature.off:
                    yield f"Cannot honour {key}: {feature.reason}.", False
            elif caller.strict or not self._lenient:
                if meaning := self._meaning(key[:_LONGEST_NAME]):
                    name, spelling = meaning
                    if name in given or _leaves_off(key, name, value) or source.get(_SWITCH_OF.get(key, "")) is False:
                        continue
                    # A detail, such as mirostat_tau, does nothing beside a switch that says that its stage is off.
                    stages_off = self._stages_said_off(source) if stages_off is None else stages_off
                    if name not in SETTINGS or SETTINGS[name].stage not in stages_off:
                        yield f"{self._engine} does not read {shown(key)}.{self._advice(name, spelling)}", True
                elif isinstance(value, _CONTAINERS) and (inner := nested.sampling_key(key, value)):
                    yield f"{self._engine} does not look for {shown(inner)} inside {shown(key)}.", True

    def _work_out_meaning(self, key: str) -> tuple[str, str] | None:
        """The setting that a key is about, or "" if pysample lacks it, and the known spelling that it is near."""
        plain = letters(key)
        if plain in self._setting:
            return self._setting[plain], plain
        words = re.sub("[^a-z0-9]+", "_", re.sub("(?<=[a-z])(?=[A-Z])", "_", key).lower()).strip("_")
        if _LOOK_ALIKE.fullmatch(words):
            return None
        # A slip leaves the start or the end as it was, and comparing with every name would be slow.
        names = [name for name in self._setting if name[0] == plain[:1] or name[-3:] == plain[-3:]]
        close = difflib.get_close_matches(plain, names, n=1, cutoff=_NEAR_MISS)
        # Two swapped letters cost a short name too much of its likeness.
        close += [name for name in names if len(name) == len(plain) and sorted(name) == sorted(plain)]
        if close:
            return self._setting[close[0]], close[0]
        return ("", "") if _SAMPLER_WORD.search(words) else None

    def _stages_said_off(self, source: Options) -> set[str]:
        """The stages of which the source holds a switch, and none that is on."""
        is_off: dict[str, bool] = {}
        for key, value in source.items():
            name, _ = self._meaning(key[:_LONGEST_NAME]) or ("", "")
            if name in SETTINGS and SETTINGS[name].is_switch and (stage := SETTINGS[name].stage):
                is_off[stage] = is_off.get(stage, True) and _leaves_off(key, name, value)
        return {stage for stage in is_off if is_off[stage]}

    def _advice(self, name: str, spelling: str) -> str:
        own = self._own_spelling.get(spelling) or next((key for key in self._read if name in self._read[key]), None)
        if own:
            return f" Did you mean {own!r}?"
        return f" To have it anyway, pass the keyword {name}=." if name in SETTINGS else ""


def _leaves_off(key: str, name: str, value: Any) -> bool:
    # Engines have these on by default: a misspelt temperature of 1 would become llama.cpp's 0.8.
    if name in ("temperature", "top_k", "top_p", "min_p") or value is None:
        return False
    if key == "do_sample":
        return value is True
    if isinstance(value, _CONTAINERS):
        return not value or value == {"type": "text"}
    if (value := unquoted(value)) in ("", "none", "auto", "text"):
        return True
    if name not in SETTINGS:
        is_factor = key.endswith(("penalty", "scale", "slope", "beams"))
        return bool(value == -1 if name == "seed" else value == 0 or (is_factor and value == 1))
    setting = SETTINGS[name]
    # To some engines a window of 0 is none, and to others the whole history.
    is_count = name.endswith(("last_n", "min_keep"))
    if value == setting.default or (value == 0 and not setting.default) or (is_count and value in (0, -1)):
        return True
    with suppress(TypeError, ValueError):
        return bool(setting.read(name, value) == setting.default)
    return False


class _Nested:
    """The search for settings inside the values of one source."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._names, self._values_left = names, _MAX_NESTED_VALUES

    def sampling_key(self, key: str, value: Any, depth: int = 0) -> str | None:
        is_object = isinstance(value, Mapping)
        # As a list `input` is the Responses API's messages. As an object it is where some hosts keep the settings.
        if _CONTENT.fullmatch(key[:_LONGEST_NAME]) or (key == "input" and not is_object):
            return None
        self._values_left -= len(value)
        if depth > _MAX_DEPTH or self._values_left < 0:
            raise ValueError(
                f"outside its content, a source may nest {_MAX_DEPTH} deep and hold {_MAX_NESTED_VALUES} values"
            )
        for name, inner in value.items() if is_object else (("", item) for item in value):
            if name and inner is not None and letters(str(name)) in self._names:
                return str(name)
            if name == "type" and inner == "json_schema":  # as in Anthropic's output_config
                return "json_schema"
            if isinstance(inner, _CONTAINERS) and inner and (found := self.sampling_key(str(name), inner, depth + 1)):
                return found
        return None
