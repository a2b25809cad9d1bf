"""An OpenAI or vLLM request, as the options of a chain that samples as vLLM does."""

from pysample.importers import structured, values
from pysample.importers.caller import Caller, temperature_first
from pysample.importers.keys import BEAMS, NO_SAMPLER, Keys, Unsupported
from pysample.importers.transformers import unchecked_config
from pysample.importers.values import Options
from pysample.settings import SETTINGS
from pysample.settings.text import as_ids

_ORDER = temperature_first("min_p top_k tail_free typical top_p")

# A server takes these from the model's generation config where a request lacks them.
_FROM_MODEL = {
    name: name for name in ("temperature", "top_p", "top_k", "min_p", "frequency_penalty", "presence_penalty")
}
_FROM_MODEL["repetition_penalty"] = "repeat_penalty"
_NUMBERS = _FROM_MODEL | {"min_tokens": "min_tokens", "seed": "seed", "thinking_token_budget": "reasoning_budget"}
_GRAMMARS = {"json": "json_schema", "regex": "regex", "choice": "choices", "grammar": "grammar"}
_KEYS = Keys(
    "vLLM",
    {
        **_NUMBERS,
        "logit_bias": "logit_bias",
        "bad_words": "bad_words",
        "allowed_token_ids": "allowed_ids",
        "stop_token_ids": "",
        "ignore_eos": "ignore_eos",  # vLLM draws the end token as ever, and only does not stop at it.
        "structured_outputs": " ".join(_GRAMMARS.values()),
        **structured.KEYS,
        "response_format": "",
    },
    {"use_beam_search": Unsupported(BEAMS, (False,)), "watermarking": Unsupported(NO_SAMPLER, (False,))},
    # A line of a batch file, a request in tokens, and the arguments of OpenAI's client.
    nests=("body", "sampling_params", "extra_body"),
)

# vLLM refuses a request outside these ranges, which are narrower than a chain's.
_RANGES = {"temperature": (0, 2), "frequency_penalty": (-2, 2), "presence_penalty": (-2, 2)}
_LOWEST_TEMPERATURE = 0.01
_LARGEST_BIAS = 100.0


def chain_options(source: object, caller: Caller, defaults: object = None) -> Options:
    body = _KEYS.take(values.read_object("the request body", source), caller)
    best_of = values.number("best_of", body.get("best_of", 1)) if caller.strict else 1
    if best_of > 1 and best_of > values.number("n", body.get("n", 1)):
        raise ValueError("vLLM does not read 'best_of', which may only repeat n: a chain ranks no sequences")
    model = {} if defaults is None else unchecked_config(defaults)
    read = {
        "penalty_scope": "output",
        **_numbers({key: model[key] for key in _FROM_MODEL if key in model} | body, caller),
        **structured.one_grammar(body, _structured_outputs(body)),
    }
    if "logit_bias" in body:
        read["logit_bias"] = _logit_bias(body["logit_bias"])
    if "bad_words" in body and caller.keywords.keys().isdisjoint(("bad_words", "bad_words_ids")):
        words = SETTINGS["bad_words"].read("bad_words", values.items("bad_words", body["bad_words"]))
        read |= as_ids({"bad_words": words}, caller.vocabulary)
    if "allowed_token_ids" in body:
        read["allowed_ids"] = sorted(set(values.token_ids("allowed_token_ids", body["allowed_token_ids"])))
    options = caller.combine(read, _ORDER)

    stops = values.token_ids("stop_token_ids", body.get("stop_token_ids", []))
    ends = values.token_ids("eos_token_id", model.get("eos_token_id", []))
    if options.get("min_tokens") or stops or ends:
        # Without the model's own list, the tokenizer's end token alone may not be the one that ends a turn.
        ends += caller.vocabulary.eos() if ends and caller.vocabulary else []
        ends = caller.needed_end_tokens("min_tokens", ends) if options.get("min_tokens") else caller.end_tokens(ends)
        options["eos_token_ids"] = sorted({*ends, *stops})
    return options


def _numbers(body: Options, caller: Caller) -> Options:
    read = values.numbers(body, _NUMBERS)
    for name, (low, high) in _RANGES.items():
        if name not in caller.keywords and not low <= read.get(name, 0) <= high:
            raise ValueError(
                f"{name} must be in [{low}, {high}] in a request, got {read[name]}; a keyword may go beyond"
            )
    if 0 < read.get("temperature", 0) < _LOWEST_TEMPERATURE:
        read["temperature"] = _LOWEST_TEMPERATURE
    # To vLLM only -1 means a random seed. These would be refused, or taken for llama.cpp's random seed.
    if read.get("seed", 0) < -1 or read.get("seed") == 2**32 - 1:
        read["seed"] += 2**64
    return read


def _logit_bias(entries: object) -> dict[int, float]:
    biases = {}
    for token, value in values.pairs("logit_bias", entries):
        bias = values.number("each bias in logit_bias", value)
        biases[values.number("each token in logit_bias", token, int)] = min(max(bias, -_LARGEST_BIAS), _LARGEST_BIAS)
    return biases


def _structured_outputs(body: Options) -> Options:
    """Its options for whitespace and additional properties are a server's: vLLM does not read them from a request."""
    asked = body.get("response_format")
    if isinstance(asked, dict) and asked.get("type") == "json_object" and asked.get("schema"):
        raise ValueError("vLLM does not read a schema in a response_format of type 'json_object': use 'json_schema'")
    if "structured_outputs" not in body:
        return {}
    asked = values.fields("structured_outputs", body["structured_outputs"])
    kinds = [name for name in _GRAMMARS if name in asked] + ["json_object"] * values.switch(asked, "json_object")
    if len(kinds) != 1 or "structural_tag" in asked:
        raise ValueError(
            f"structured_outputs must hold one of {', '.join(_GRAMMARS)} and json_object, and no structural_tag"
        )
    return {_GRAMMARS[kinds[0]]: asked[kinds[0]]} if kinds[0] in _GRAMMARS else {"json_schema": structured.ANY_OBJECT}
