"""Llama's sampling keywords as changes to a chain.

Llama's methods and its server hand each other every keyword, asked for or not. So those that a caller leaves out are
marked where the call enters, and the marks travel down in their place.
"""

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from pysample.chain import SamplerChain
from pysample.extras import require
from pysample.settings import SETTINGS
from pysample.settings.stages import DEFAULT_SEQUENCE, with_stages
from pysample.text.vocabulary import vocabulary_of

llama_cpp = require("llama_cpp", "llama-cpp")

_SAME_NAMES = (
    *("temperature", "top_k", "top_p", "min_p", "typical_p", "tfs_z"),
    *("repeat_penalty", "frequency_penalty", "presence_penalty", "mirostat_tau", "mirostat_eta"),
)
_SETTING_OF = {**{name: name for name in _SAME_NAMES}, "temp": "temperature", "mirostat_mode": "mirostat"}
_GRAMMAR_SETTINGS = ("json_schema", "regex", "choices", "grammar", "grammar_triggers")
_LLAMAS_DEFAULTS = [
    (name, parameter.default)
    for method in ("__call__", "create_chat_completion", "create_completion", "generate")
    for name, parameter in inspect.signature(getattr(llama_cpp.Llama, method)).parameters.items()
    if name in _SETTING_OF
]


class Unasked(float):
    """A default that nobody chose. It is still a number, for a chat handler that looks at it."""


def by_name(method: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a call to a bound method, all as keywords."""
    return dict(inspect.signature(method).bind(*args, **kwargs).arguments) if args else kwargs


def with_marked_defaults(method: Callable[..., Any], keywords: dict[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(method).parameters
    return {name: Unasked(parameters[name].default) for name in _SETTING_OF if name in parameters} | keywords


def mark_the_servers_defaults() -> None:
    """The server fills in a request's missing keys, and only its request object knows which those are."""
    server: Any = sys.modules.get("llama_cpp.server.app")
    if server is None or hasattr(server.prepare_request_resources, "marks_defaults"):
        return
    prepare = server.prepare_request_resources

    @wraps(prepare)
    def marking(body: Any, llama_proxy: Any, body_model: Any, kwargs: dict[str, Any]) -> Any:
        llm = prepare(body, llama_proxy, body_model, kwargs)
        if hasattr(llm, "_pysample"):
            sent = {name: kwargs[name] for name in _SETTING_OF.keys() & body.model_fields_set}
            # Its streams call Llama's methods through the class, so the keys that it lacks need their marks here too.
            kwargs.update(with_marked_defaults(llama_cpp.Llama.__call__, sent))
        return llm

    vars(marking)["marks_defaults"] = True
    server.prepare_request_resources = marking


def take_changes(keywords: dict[str, Any], chain: SamplerChain, llm: Any) -> dict[str, Any]:
    """Take the sampling keywords and the grammar out of a call. Returns what `chain.update` needs to honour them."""
    taken = {name: keywords.pop(name) for name in _SETTING_OF.keys() & keywords.keys()}
    changes = {_SETTING_OF[name]: taken[name] for name in _asked_for(taken)}
    if changes.get("top_k", 0) < 0:  # also "off" to llama.cpp
        changes["top_k"] = 0
    if changes:
        changes |= _place_for(changes, chain)
    if (grammar := keywords.pop("grammar", None)) is not None and grammar._grammar:  # llama.cpp takes "" for none
        changes |= dict.fromkeys(_GRAMMAR_SETTINGS) | {"grammar": grammar._grammar}
        if "tokenizer" not in chain.settings:
            changes["tokenizer"] = vocabulary_of(llm)
    return changes


def _asked_for(keywords: Mapping[str, Any]) -> set[str]:
    asked = {name for name, value in keywords.items() if value is not None and not isinstance(value, Unasked)}
    if len(asked) < len(set(_SETTING_OF.values())):
        return asked
    # A method that was bound before set_chain, or called through the class, sets no marks. Its defaults show by being
    # the very objects in its signature, which a caller's equal float is not.
    defaults = {name for name, default in _LLAMAS_DEFAULTS if keywords.get(name) is default}
    return asked - defaults if any(isinstance(keywords[name], float) for name in defaults) else asked


def _place_for(changes: Mapping[str, Any], chain: SamplerChain) -> dict[str, Any]:
    """A keyword may switch on a stage that the chain's own order leaves out."""
    if (sequence := chain.settings.get("sampler_sequence")) is None:
        return {}
    stages = {SETTINGS[name].stage for name in changes}
    return {"sampler_sequence": with_stages(sequence, [stage for stage in DEFAULT_SEQUENCE if stage in stages])}
