"""Checks a request in vLLM's front end, where a refusal still reaches the client as a 400."""

# mypy: disable-error-code="import-not-found"

import inspect
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from tokenizers import ByteLevelBPETokenizer, pre_tokenizers
from vllm import envs
from vllm.v1.engine.input_processor import InputProcessor

from pysample.chain import SamplerChain
from pysample.grammars import KINDS
from pysample.integrations.vllm import settings
from pysample.integrations.vllm.served import FAILED, ServedModel

# For each front end: its model, and the default samplers from that model's generation config.
_served: "WeakKeyDictionary[Any, tuple[ServedModel, dict[str, Any]]]" = WeakKeyDictionary()


def _calling_front_end() -> Any:
    """vLLM tells `validate_params` nothing about the model, but its caller knows, and a process may serve several."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if isinstance(caller := frame.f_locals.get("self"), InputProcessor):
            return caller
    return None


@cache
def _model_of_bytes() -> ServedModel:
    """Stands in where no front end is calling. It can spell any text, so only faults of the settings show."""
    tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "</s>"]
    tokenizer = ByteLevelBPETokenizer({token: index for index, token in enumerate(tokens)}, [])
    tokenizer.add_special_tokens(["</s>"])
    return ServedModel(len(tokens), tokenizer._tokenizer)


def _checked_chain(params: Any, model: ServedModel) -> SamplerChain:
    chain = SamplerChain(**settings.chain_keywords(params, model))
    settings.check_own_samplers(params, chain.settings)
    return chain


def admit(params: Any) -> None:
    """Raises if the request's chain cannot work. Otherwise prepares the request for it."""
    if params.seed is not None and not -(2**63) <= params.seed <= 2**63 - params.n:  # a worker would overflow
        raise ValueError(f"The seed must fit in a signed 64-bit integer for each of the {params.n} choices.")
    front_end = _calling_front_end()
    if front_end is None:
        _checked_chain(params, _model_of_bytes())
        return
    if front_end not in _served:
        config = front_end.model_config
        _served[front_end] = ServedModel(config.get_vocab_size(), front_end.tokenizer), config.get_diff_sampling_param()
    model, defaults = _served[front_end]

    if params.skip_clone:  # made by the HTTP server. Offline, every value is the caller's own.
        settings.switch_off_defaults(params, defaults)
    with_end_tokens = params.clone()
    end_token = front_end.renderer.get_eos_token_id()
    with_end_tokens.update_from_generation_config(front_end.generation_config_fields, end_token)
    chain = _checked_chain(with_end_tokens, model)
    unheeded = sorted(set(chain.end_tokens) - with_end_tokens.all_stop_token_ids)
    if unheeded and not chain.settings.keys().isdisjoint(KINDS):
        raise ValueError(f"The grammar may end in {unheeded}, where vLLM would go on. Add them to stop_token_ids.")
    chain.sample(np.zeros(model.width, np.float32))  # some faults show only at a draw, such as an id outside the row

    # The engine checks the stop strings again when it decodes the request, and there a refusal reaches no client.
    has_room = params.detokenize and len(params.stop) < envs.VLLM_MAX_STOP_STRINGS
    if has_room and model.failure_tokens and FAILED not in params.stop:
        params.stop = [*params.stop, FAILED]
