"""Tokenizers and models from Hugging Face, by name or from a folder."""

import os
from typing import Any

from pysample.extras import require


def load_tokenizer(name: str) -> Any:
    return _load("AutoTokenizer", name, trust_remote_code=False)


def load_generation_config(name: str) -> Any:
    return _load("GenerationConfig", name)


def load_causal_model(name: str) -> Any:
    torch = require("torch", "transformers")
    # Weights are often stored in 16 bits, which most CPUs can only emulate.
    device, dtype = ("cuda", "auto") if torch.cuda.is_available() else ("cpu", torch.float32)
    return _load("AutoModelForCausalLM", name, dtype=dtype, trust_remote_code=False).to(device)


def _load(kind: str, name: str, **options: Any) -> Any:
    if (name.startswith(".") or os.path.isabs(name)) and not os.path.isdir(name):
        raise ValueError(f"{name} is not a folder")  # transformers would call it a malformed model name
    transformers = require("transformers", "transformers")
    transformers.logging.disable_progress_bar()
    try:
        return getattr(transformers, kind).from_pretrained(name, **options)
    except Exception as error:  # the hub, tokenizers and safetensors each raise their own kinds
        reason = str(error).strip().partition("\n")[0]
        raise ValueError(f"cannot load {name!r}: {reason}") from None
