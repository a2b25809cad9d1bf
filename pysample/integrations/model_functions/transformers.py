"""A transformers model for `pysample.generate`."""

import inspect
from typing import Any

from pysample.extras import require
from pysample.integrations.model_functions.base import CachedModel

torch = require("torch", "transformers")
_caches = require("transformers.cache_utils", "transformers")

# Older releases cannot take back what a window or a recurrent layer has read.
_CAN_RECORD = hasattr(_caches.Cache, "get_recurrent_states_to_keep")
_ATTENTION = {"full_attention", "sliding_attention", "chunked_attention"}
_RECORDED_TOKENS = 64  # about the most that layers hold beyond their window or state, in order to go back


def model_function(model: Any) -> CachedModel:
    """The function that `pysample.generate` calls, for a causal language model on any device. It has its own cache."""
    if not (isinstance(model, torch.nn.Module) and hasattr(model, "generate")):
        raise TypeError(f"model must be a causal language model from transformers, not {type(model).__name__}.")
    if model.config.is_encoder_decoder or not model._supports_default_dynamic_cache():
        raise _unsupported(model)
    layer_types = set(getattr(model.config.get_text_config(decoder=True), "layer_types", None) or ())
    if not _CAN_RECORD and (getattr(model, "_is_stateful", False) or layer_types - _ATTENTION):
        raise ValueError(
            f"{type(model).__name__} has recurrent layers, for which this needs transformers 5.27 or later."
        )
    return _TransformersModel(model)


def _unsupported(model: Any) -> ValueError:
    return ValueError(
        f"{type(model).__name__} is not a decoder with one of transformers' standard caches. "
        "Use pysample.integrations.transformers.generate, or write its function of (tokens, n)."
    )


class _TransformersModel(CachedModel):
    def __init__(self, model: Any) -> None:
        self._model, self._config = model, model.config.get_text_config(decoder=True)
        self._parameters = inspect.signature(model.forward).parameters
        self._cache_name = "cache" if "cache" in self._parameters else "past_key_values"
        # Mamba 1's layers start a scan of several tokens from an empty state, unless they record each token's state.
        self._scan_forgets = any("dt_proj" in name for name, _ in model.named_parameters())
        context = getattr(self._config, "max_position_embeddings", None)
        super().__init__(model.get_input_embeddings().weight.shape[0], context)
        self._start_cache()

    def _start_cache(self) -> None:
        # Without a config, a window's layers keep every token, and the attention mask alone applies the window.
        self._cache = _caches.DynamicCache(config=self._config if _CAN_RECORD else None)
        layers = self._cache.layers
        self._keeps_all = all(type(layer) is _caches.DynamicLayer for layer in layers)
        self._is_recurrent = any(hasattr(layer, "recurrent_states") for layer in layers)
        self._earliest = 0  # the shortest length that the cache can go back to

    def _trim(self, length: int, wanted: int) -> int:
        if not wanted or wanted < self._earliest:
            self._start_cache()
            return 0
        # Cropping, even by nothing, also drops what the layers recorded in order to go back.
        is_due = self._is_recurrent or (not self._keeps_all and length - self._earliest > _RECORDED_TOKENS)
        if wanted < length or is_due:
            with torch.inference_mode():
                self._cache.crop(wanted - length)
            self._earliest = 0 if self._keeps_all else wanted
        return wanted

    def _read(self, tokens: list[int], start: int, n: int) -> Any:
        if self._scan_forgets and len(tokens) - n - start > _RECORDED_TOKENS:
            start = self._trim(start, 0)
        model, cache, new = self._model, self._cache, tokens[start:]
        states = len(new) if self._scan_forgets and start else n - 1
        if not self._keeps_all:
            cache.activate_past_recording(recurrent_states_to_keep=states)
        if self._is_recurrent:
            self._earliest = len(tokens) - min(states, len(new) - 1)
        # Weights that accelerate has offloaded are on "meta", and its hooks take the inputs to where they are needed.
        device = "cpu" if model.device.type == "meta" else model.device
        ids, positions = (torch.tensor([row], device=device) for row in (new, range(start, len(tokens))))
        optional = {"logits_to_keep": n, "position_ids": positions}
        options = {name: value for name, value in optional.items() if name in self._parameters}
        with torch.inference_mode():
            output = model(input_ids=ids, use_cache=True, **{self._cache_name: cache}, **options)
        if getattr(output, self._cache_name, None) is not cache:
            raise _unsupported(model)
        if self._is_recurrent and not _has_recorded(cache, min(states + 1, len(new))):
            raise ValueError(
                f"{type(model).__name__} does not record its recurrent states, so it cannot check guesses or read "
                "several new tokens. Use pysample.integrations.transformers.generate."
            )
        return output.logits[0, -n:].cpu()


def _has_recorded(cache: Any, states: int) -> bool:
    return all(
        len(history) >= states or not layer.is_recurrent_states_initialized[index]
        for layer in cache.layers
        for index, history in getattr(layer, "recurrent_states_history", {}).items()
    )
