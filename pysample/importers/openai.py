"""An OpenAI or vLLM request, as the options of a chain that samples as vLLM does."""

from collections.abc import Mapping
from typing import Any

from pysample.importers import values
from pysample.importers.keys import BEAMS, CHAT_GRAMMARS, GRAMMAR, NO_SAMPLER, THINKING, Keys, Unsupported
from pysample.importers.overrides import combine, given
from pysample.importers.values import Options
from pysample.text.vocabulary import vocabulary_of

# vLLM's order. The stages it lacks have a place too, for keywords that switch them on.
_ORDER = "penalties dry bans temperature top_n_sigma min_p top_k tail_free typical top_p epsilon eta xtc"

_SAME_NAMES = ("temperature", "top_p", "top_k", "min_p", "frequency_penalty", "presence_penalty", "min_tokens", "seed")
_NUMBERS = {name: name for name in _SAME_NAMES} | {"repetition_penalty": "repeat_penalty"}
_GUIDED = ("guided_json", "guided_regex", "guided_choice", "guided_grammar", "structural_tag", "structured_outputs")
_KEYS = Keys(
    "vLLM",
    [*_NUMBERS, "logit_bias", "bad_words", "stop_token_ids"],
    {
        **CHAT_GRAMMARS,
        **dict.fromkeys(_GUIDED, Unsupported(GRAMMAR)),
        "use_beam_search": Unsupported(BEAMS, (False,)),
        "best_of": Unsupported("a chain draws one sequence, and ranks none", (1,)),
        "allowed_token_ids": Unsupported("a mask belongs to a call; give sample() these ids as allow="),
        "logits_processors": Unsupported("put your own stage in sampler_sequence", ([],)),
        "thinking_token_budget": Unsupported(THINKING, (-1,)),
        "watermarking": Unsupported(NO_SAMPLER, (False,)),
    },
)

# vLLM refuses a request outside these ranges, which are narrower than a chain's.
_RANGES = {"temperature": (0, 2), "frequency_penalty": (-2, 2), "presence_penalty": (-2, 2)}
_LOWEST_TEMPERATURE = 0.01
_LARGEST_BIAS = 100.0


def chain_options(source: object, tokenizer: object, overrides: Mapping[str, Any]) -> Options:
    keywords = given(overrides)
    body = values.read_request(source)
    _KEYS.check(body, keywords)
    if isinstance(text := body.get("text"), Mapping):  # Where the Responses API has its response_format.
        _KEYS.check({"response_format": text.get("format") or {}}, keywords)

    read = {"penalty_scope": "output", **_numbers(body, keywords), "logit_bias": _logit_bias(body)}
    if body.get("bad_words") and "bad_words_ids" not in keywords:
        read["bad_words_ids"] = _bad_words(body["bad_words"], tokenizer)
    options = combine(read, _ORDER.split(), keywords)
    if options.get("min_tokens"):
        ends = values.end_tokens("min_tokens", keywords, [] if tokenizer is None else vocabulary_of(tokenizer).eos())
        options["eos_token_ids"] = sorted({*ends, *values.token_ids("stop_token_ids", body.get("stop_token_ids", []))})
    return options


def _numbers(body: Options, keywords: Options) -> Options:
    read = values.numbers(body, _NUMBERS)
    for name, (low, high) in _RANGES.items():
        if name not in keywords and not low <= read.get(name, 0) <= high:
            raise ValueError(
                f"{name} must be in [{low}, {high}] in a request, got {read[name]}; a keyword may go beyond"
            )
    if 0 < read.get("temperature", 0) < _LOWEST_TEMPERATURE:
        read["temperature"] = _LOWEST_TEMPERATURE
    # To vLLM only -1 means a random seed. These would be refused, or taken for llama.cpp's random seed.
    if read.get("seed", 0) < -1 or read.get("seed") == 2**32 - 1:
        read["seed"] += 2**64
    return read


def _logit_bias(body: Options) -> dict[int, float]:
    biases = {}
    for token, value in values.pairs("logit_bias", body.get("logit_bias", {})):
        bias = values.real(f"the logit_bias of {token!r}", value)
        biases[values.whole("each token in logit_bias", token)] = min(max(bias, -_LARGEST_BIAS), _LARGEST_BIAS)
    return biases


def _bad_words(words: object, tokenizer: object) -> list[list[int]]:
    vocabulary = values.needed_vocabulary(tokenizer, "bad_words is text")
    banned = []
    for word in values.items("bad_words", words):
        if not isinstance(word, str) or not word.strip():
            raise ValueError(f"each of bad_words must be a word, got {word!r}")
        bare, spaced = (vocabulary.encode(space + word.lstrip(), special=True) for space in ("", " "))
        banned.append(bare)
        # vLLM bans the form after a space only if the space joins the first token and adds none.
        if len(spaced) == len(bare) and spaced[:1] != bare[:1]:
            banned.append(spaced)
    return banned
