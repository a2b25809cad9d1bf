"""transformers' generation options that a chain replaces, and those that it cannot work with."""

from collections.abc import Mapping
from typing import Any

# These act only on transformers' own draw, so they do nothing to a row with one finite logit.
WARPERS = ("temperature", "top_k", "top_p", "top_h", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff")
# These act in any case, and before a caller's processors. Each has the value that switches it off.
PENALTIES = {"repetition_penalty": 1.0, "no_repeat_ngram_size": 0}

_BEAMS = "beam search ranks and reorders sequences, while a chain draws one token a row. Use pysample.beam_search"
_ASSISTED = "assisted decoding scores tokens that it may take back. Use pysample.generate with a draft"
_OWN_LOOP = "it brings its own decoding loop, which would not follow the chain"
_REFUSED = {
    **dict.fromkeys(("num_beams", "constraints", "force_words_ids"), _BEAMS),
    **dict.fromkeys(("assistant_model", "prompt_lookup_num_tokens", "assistant_early_exit", "use_mtp"), _ASSISTED),
    **dict.fromkeys(("penalty_alpha", "dola_layers", "custom_generate", "cache_implementation"), _OWN_LOOP),
    "watermarking_config": "it acts after the chain has drawn. Pass the watermark's processor in logits_processor",
}


def is_whisper(model: Any) -> bool:
    """Its `generate` has a temperature of its own, and runs the loop many times."""
    return bool(model.config.model_type == "whisper" and model.config.is_encoder_decoder)


def refuse_other_decoding(options: Mapping[str, Any]) -> None:
    in_use = {
        **options,
        "num_beams": (options.get("num_beams") or 1) > 1,
        "cache_implementation": options.get("cache_implementation") == "paged",
        "assistant_model": options.get("assistant_model") or options.get("is_assistant"),
    }
    for name, reason in _REFUSED.items():
        if in_use.get(name):
            raise ValueError(f"{name}, from the call or the generation config, cannot be used with a chain: {reason}.")
