"""What the caller passes beside the source, and how it is laid over what was read."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pysample.grammars import KINDS
from pysample.importers import values
from pysample.importers.values import Options
from pysample.settings import SETTINGS, ChainOptions
from pysample.settings.stages import DEFAULT_SEQUENCE, STAGES, Stage, parse_sequence, with_stages
from pysample.text.vocabulary import Vocabulary, vocabulary_of

# The stage that needs a place in the sequence for a setting to act.
STAGE_OF = {name: setting.stage for name, setting in SETTINGS.items() if setting.stage in DEFAULT_SEQUENCE}
del STAGE_OF["eos_token_ids"]  # Grammars and the decode loop read them too.

_THINKING_TAGS = {"reasoning_start": "<think>", "reasoning_end": "</think>"}


def temperature_first(cuts: str) -> list[Stage]:
    """The order of an engine that scales before it makes these cuts, with a place for every stage that it lacks."""
    first = [stage for stage in DEFAULT_SEQUENCE if STAGES[stage].kind == "edit"] + ["temperature", "smoothing"]
    return [*first, *with_stages(cuts.split(), [stage for stage in DEFAULT_SEQUENCE if stage not in first])]


class Caller:
    def __init__(self, keywords: Mapping[str, Any], ignore: Iterable[str], strict: bool) -> None:
        # None leaves what was read. An unknown keyword stays, for the chain to refuse.
        known = ChainOptions.__annotations__
        self.keywords = {name: value for name, value in keywords.items() if value is not None or name not in known}
        if "sampler_sequence" in self.keywords:
            self.keywords["sampler_sequence"] = parse_sequence(self.keywords["sampler_sequence"])
        if "tokenizer" in self.keywords:
            self.keywords["tokenizer"] = vocabulary_of(self.keywords["tokenizer"])
        self.vocabulary: Vocabulary | None = self.keywords.get("tokenizer")
        self.ignore = {ignore} if isinstance(ignore, str) else set(map(str, ignore or ()))
        self.strict = strict

    def end_tokens(self, of_model: Iterable[int] = ()) -> list[int]:
        """The keyword's, else those that the source gives for its model, else the tokenizer's."""
        if "eos_token_ids" in self.keywords:
            return values.token_ids("eos_token_ids", self.keywords["eos_token_ids"])
        return list(of_model) or (self.vocabulary.end_of_generation() if self.vocabulary else [])

    def needed_end_tokens(self, key: str, of_model: Iterable[int] = ()) -> list[int]:
        if ends := self.end_tokens(of_model):
            return ends
        raise ValueError(f"{key} needs the model's end tokens: pass eos_token_ids=, or a tokenizer= that knows them")

    def combine(self, read: Options, sequence: Sequence[Stage], suppressed: Iterable[int] = ()) -> Options:
        """The chain's options, from the settings `read`, the source's stage order and the keywords.

        A stage that the order leaves out is off, unless a keyword sets it. `suppressed` tokens are apart from the
        source's `logit_bias`, so they stay banned when a keyword replaces that.
        """
        keywords = self.keywords
        stages = keywords.get("sampler_sequence", sequence)
        listed = (None, *stages)
        options = {name: value for name, value in read.items() if STAGE_OF.get(name) in listed}
        if any(kind in keywords for kind in KINDS):  # A chain has one grammar.
            options = {name: value for name, value in options.items() if name not in (*KINDS, "grammar_triggers")}
        if "sampler_sequence" not in keywords:
            stages = with_stages(stages, filter(None, map(STAGE_OF.get, keywords)))
        options |= keywords | {"sampler_sequence": None if tuple(stages) == DEFAULT_SEQUENCE else stages}
        if bans := dict.fromkeys(suppressed, -math.inf):
            options["logit_bias"] = {**options.get("logit_bias", {}), **bans}
        return self._with_thinking_tags(options)

    def _with_thinking_tags(self, options: Options) -> Options:
        """Only a budget and a grammar look at the tags, so other chains are spared them."""
        has_budget = options.get("reasoning_budget", -1) != -1
        if not has_budget and options.keys().isdisjoint(KINDS):
            return options
        if self.vocabulary and _has_thinking_tags(self.vocabulary):
            return _THINKING_TAGS | options
        if has_budget and not _THINKING_TAGS.keys() <= options.keys():
            raise ValueError(
                "a thinking budget needs the model's tags: pass reasoning_start= and reasoning_end=, or a tokenizer= "
                "that has <think> and </think>. For a model that does not think, pass reasoning_budget=-1."
            )
        return options


def _has_thinking_tags(vocabulary: Vocabulary) -> bool:
    tags = [tag.encode() for tag in _THINKING_TAGS.values()]
    return vocabulary.derived("has thinking tags", lambda: all(tag in vocabulary.token_bytes for tag in tags))
