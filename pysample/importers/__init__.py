"""Other engines' settings, as pysample's.

Each engine has a module whose `chain_options` gives `SamplerChain` keywords. They are imported on first use, so that
`import pysample` does not pay for them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self, Unpack

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from os import PathLike

    from pysample.settings import ChainOptions


class Importers:
    """The `from_*` constructors of `SamplerChain`. In each, keywords have pysample's names and win over the source."""

    if TYPE_CHECKING:

        def __init__(self, **options: Unpack[ChainOptions]) -> None: ...

    @classmethod
    def from_llama_cpp(
        cls,
        source: Mapping[str, Any] | str | bytes | Sequence[str] | None = None,
        *,
        tokenizer: object = None,
        **overrides: Unpack[ChainOptions],
    ) -> Self:
        """Sample as llama.cpp does: by its defaults, a llama-server request body or a command line.

        A body is a dict or JSON text, a command line a string or a list of arguments. `tokenizer` (a transformers
        tokenizer, a `tokenizers.Tokenizer` or a `llama_cpp.Llama`) is needed for text in `logit_bias`, for DRY's
        breakers and for `ignore_eos`.
        """
        from pysample.importers import llama_cpp

        return cls(**llama_cpp.chain_options(source, tokenizer, overrides))

    @classmethod
    def from_gguf(
        cls, path: str | PathLike[str], *, tokenizer: object = None, **overrides: Unpack[ChainOptions]
    ) -> Self:
        """Sample as llama.cpp does for this model file: its defaults, then the file's own settings and bans."""
        from pysample.importers import gguf

        return cls(**gguf.chain_options(path, tokenizer, overrides))

    @classmethod
    def from_transformers(cls, source: object, **overrides: Unpack[ChainOptions]) -> Self:
        """Sample as `generate` does for a `GenerationConfig`, a dict, a `generation_config.json` or its folder.

        As there, temperature comes first, a missing `top_k` is 50 and a missing `do_sample` is greedy.
        """
        from pysample.importers import transformers

        return cls(**transformers.chain_options(source, overrides))

    @classmethod
    def from_openai(
        cls, body: Mapping[str, Any] | str | bytes, *, tokenizer: object = None, **overrides: Unpack[ChainOptions]
    ) -> Self:
        """Sample as vLLM does for an OpenAI or vLLM request body, a dict or JSON text.

        `tokenizer` is needed for `bad_words`, and gives `min_tokens` its end token.
        """
        from pysample.importers import openai

        return cls(**openai.chain_options(body, tokenizer, overrides))
