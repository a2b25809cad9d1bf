"""Tokenizers and models: from Hugging Face, by name or from a folder, or from a GGUF file."""

import io
import os
from contextlib import redirect_stderr
from typing import Any

import numpy as np

from pysample.extras import require
from pysample.text.vocabulary import vocabulary_of


class HuggingFaceModel:
    def __init__(self, name: str) -> None:
        self._name = name
        self.tokenizer = _from_pretrained("AutoTokenizer", name, trust_remote_code=False)

    def token_text(self, token: int) -> str:
        return str(self.tokenizer.decode(token))

    def encode(self, prompt: str, raw: bool) -> list[int]:
        if raw or not self.tokenizer.chat_template:
            return list(self.tokenizer.encode(prompt, verbose=False))
        encoded = self.tokenizer.apply_chat_template(_chat(prompt), add_generation_prompt=True, return_dict=True)
        return list(encoded["input_ids"])

    def load(self, length: int) -> Any:
        """The model's function, for a text of up to `length` tokens."""
        from pysample.integrations.model_functions.transformers import model_function

        torch = require("torch", "transformers")
        # Weights are often stored in 16 bits, which most CPUs can only emulate.
        device, dtype = ("cuda", "auto") if torch.cuda.is_available() else ("cpu", torch.float32)
        self._model = _from_pretrained("AutoModelForCausalLM", self._name, dtype=dtype, trust_remote_code=False)
        return model_function(self._model.to(device))

    def end_tokens(self) -> list[int]:
        """The loaded model's, which its tokenizer need not know."""
        ids = self._model.generation_config.eos_token_id
        return [] if ids is None else list(np.ravel(ids))


class GgufModel:
    def __init__(self, path: str) -> None:
        self._path = path
        self.tokenizer = self._llama(vocab_only=True)

    def token_text(self, token: int) -> str:
        return b"".join(vocabulary_of(self.tokenizer).token_bytes[token : token + 1]).decode(errors="replace")

    def encode(self, prompt: str, raw: bool) -> list[int]:
        llm = self.tokenizer
        template = None if raw else llm.metadata.get("tokenizer.chat_template")
        if template:
            end, start = (self.token_text(token) for token in (llm.token_eos(), llm.token_bos()))
            formatter = require("llama_cpp.llama_chat_format", "llama-cpp").Jinja2ChatFormatter(template, end, start)
            prompt = formatter(messages=_chat(prompt)).prompt
        return list(llm.tokenize(prompt.encode(), add_bos=not template, special=True))

    def load(self, length: int) -> Any:
        from pysample.integrations.model_functions.llama_cpp import model_function

        # llama.cpp sets aside the whole cache at once, which is gigabytes for a full context.
        metadata = self.tokenizer.metadata
        trained = int(metadata.get(f"{metadata['general.architecture']}.context_length", length))
        return model_function(self._llama(n_ctx=min(length, trained), n_gpu_layers=-1))

    def end_tokens(self) -> list[int]:
        return vocabulary_of(self.tokenizer).end_of_generation()

    def _llama(self, **options: Any) -> Any:
        with open(self._path, "rb") as file:
            if file.read(4) != b"GGUF":
                raise ValueError(f"{self._path} is not a GGUF file. For a Hugging Face model, give its folder")
        llama = require("llama_cpp", "llama-cpp").Llama
        try:
            with redirect_stderr(io.StringIO()):  # with vocab_only it warns of a context that is never used
                return llama(self._path, verbose=False, **options)
        except ValueError:
            raise ValueError(f"llama.cpp cannot load {self._path}: it is cut short, or of a kind too new") from None


def open_model(name: str) -> HuggingFaceModel | GgufModel:
    """This loads only the tokenizer."""
    path = os.path.expanduser(name)  # no shell expands the one in --model=~/x.gguf
    is_file = os.path.isfile(path) or (path.lower().endswith(".gguf") and not os.path.isdir(path))
    return GgufModel(path) if is_file else HuggingFaceModel(path)


def load_generation_config(name: str) -> Any:
    return _from_pretrained("GenerationConfig", name)


def _chat(prompt: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": prompt}]


def _from_pretrained(kind: str, name: str, **options: Any) -> Any:
    if (name.startswith(".") or os.path.isabs(name)) and not os.path.isdir(name):
        raise ValueError(f"{name} is not a folder")  # transformers would call it a malformed model name
    transformers = require("transformers", "transformers")
    transformers.logging.disable_progress_bar()
    try:
        return getattr(transformers, kind).from_pretrained(name, **options)
    except Exception as error:  # the hub, tokenizers and safetensors each raise their own kinds
        reason = str(error).strip().partition("\n")[0]
        raise ValueError(f"cannot load {name!r}: {reason}") from None
