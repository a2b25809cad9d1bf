"""Reads a chain's settings from a request, which nobody need trust."""

import json
from typing import Any

from pysample.grammars import KINDS
from pysample.integrations.vllm.served import ServedModel

KEY = "pysample"

# Chains are made between two steps of the whole batch, so a request may not ask for much work.
MAX_BYTES = 128 * 1024

_NOT_FOR_A_REQUEST = {
    "seed": "Use the request's own seed, which vLLM varies for each of n choices.",
    "backend": "The server always uses the C backend.",
    "tokenizer": "Text is read with the served model's tokenizer.",
}

# vLLM's own samplers: the value of each when it is off, and the settings that do the same job.
# These would act after the chain has drawn, and so do nothing or overwrite its token.
_AFTER_THE_DRAW: dict[str, tuple[Any, list[str]]] = {
    "temperature": (1.0, ["temperature"]),
    "top_k": (0, ["top_k"]),
    "top_p": (1.0, ["top_p"]),
    "min_p": (0.0, ["min_p"]),
    "thinking_token_budget": (None, ["reasoning_budget"]),
    "trace_decode_token_ids": (None, ["forced_tokens"]),
}
# These act on the row before the chain sees it.
_BEFORE_THE_DRAW: dict[str, tuple[Any, list[str]]] = {
    "repetition_penalty": (1.0, ["repeat_penalty"]),
    "frequency_penalty": (0.0, ["frequency_penalty"]),
    "presence_penalty": (0.0, ["presence_penalty"]),
    "logit_bias": (None, ["logit_bias"]),
    "allowed_token_ids": (None, ["allowed_ids"]),
    "bad_words": (None, ["bad_words", "bad_words_ids"]),
    "min_tokens": (0, ["min_tokens", "min_length"]),
    "structured_outputs": (None, list(KINDS)),
}
_OFF = {name: off for name, (off, _) in (_AFTER_THE_DRAW | _BEFORE_THE_DRAW).items()}
# Temperature 0 is how vLLM takes the one token that is left at least cost.
_ALSO_OFF = {"temperature": 0, "top_k": -1, "logit_bias": {}, "bad_words": []}


def opted_in(params: Any) -> bool:
    return KEY in (params.extra_args or ())


def chain_keywords(params: Any, model: ServedModel) -> dict[str, Any]:
    """The keywords of the request's chain, but for its seed."""
    given = params.extra_args[KEY]
    text = given if isinstance(given, str) else json.dumps(given)  # offline a dict will do, if JSON can say it
    if (size := len(text.encode())) > MAX_BYTES:
        raise ValueError(f"The settings take {size} bytes, and at most {MAX_BYTES} are allowed.")
    try:
        settings = json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"The settings are not valid JSON: {error}.") from None
    if not isinstance(settings, dict):
        raise ValueError(f'The settings must be a JSON object, such as {{"min_p": 0.05}}, not {text[:40]}.')
    for name, advice in _NOT_FOR_A_REQUEST.items():
        if name in settings:
            raise ValueError(f"The settings may not hold {name}. {advice}")
    # A grammar must end in a token at which vLLM stops, and a tokenizer's own end tokens need not be those.
    if settings.get("eos_token_ids") is None:
        settings["eos_token_ids"] = sorted(params.all_stop_token_ids) or None
    return settings | {"tokenizer": model.vocabulary}


def switch_off_defaults(params: Any, defaults: dict[str, Any]) -> None:
    """The chain replaces the samplers that the HTTP server filled in from the model's generation config."""
    for name in defaults.keys() & _OFF.keys():
        if getattr(params, name) == defaults[name]:
            setattr(params, name, _OFF[name])


def check_own_samplers(params: Any, chain_settings: dict[str, Any]) -> None:
    """Refuses what vLLM would ignore or apply twice."""
    on = {name for name, off in _OFF.items() if getattr(params, name) not in (off, _ALSO_OFF.get(name, off))}
    problems = [
        f"The request's own {name} would act after the chain has drawn. Set {same_job[0]} in the settings instead."
        for name, (_, same_job) in _AFTER_THE_DRAW.items()
        if name in on
    ]
    problems += [
        f"The request's own {name} and {ours} in the settings would both be applied. Leave one out."
        for name, (_, same_job) in _BEFORE_THE_DRAW.items()
        for ours in same_job
        if name in on and ours in chain_settings
    ]
    if params.watermarking:
        problems.append("The request's watermarking would be ignored, because the chain draws the token.")
    if problems:
        raise ValueError(" ".join(problems))
