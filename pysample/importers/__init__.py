"""Other engines' settings, as pysample's.

Each engine has a module whose `chain_options` gives `SamplerChain` keywords. They are imported on first use, so that
`import pysample` does not pay for them.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Self, Unpack

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence
    from os import PathLike

    from pysample.settings import ChainOptions


class Importers:
    """The `from_*` constructors of `SamplerChain`.

    In each, keywords have pysample's names and win over the source. `tokenizer=` is needed for whatever the source
    gives as text, and for the model's end tokens. A key that asks for sampling which the chain would not do raises:
    `ignore` sets the keys that it names aside, and `strict=False` all that the engine itself would ignore.
    """

    if TYPE_CHECKING:

        def __init__(self, **options: Unpack[ChainOptions]) -> None: ...

    @classmethod
    def from_llama_cpp(
        cls,
        source: Mapping[str, Any] | str | bytes | Sequence[str] | None = None,
        *,
        ignore: Iterable[str] = (),
        strict: bool = True,
        **keywords: Unpack[ChainOptions],
    ) -> Self:
        """Sample as llama.cpp does: by its defaults, a llama-server request body or a command line.

        A body is a dict or JSON text. A command line is a list of arguments, or text for sh, cmd or PowerShell.
        """
        from pysample.importers import llama_cpp

        return cls._imported(llama_cpp.chain_options, source, keywords, ignore, strict)

    @classmethod
    def from_gguf(
        cls,
        path: str | PathLike[str],
        *,
        ignore: Iterable[str] = (),
        strict: bool = True,
        **keywords: Unpack[ChainOptions],
    ) -> Self:
        """Sample as llama.cpp does for this model file: its defaults, then the file's own settings and bans."""
        from pysample.importers import gguf

        return cls._imported(gguf.chain_options, path, keywords, ignore, strict)

    @classmethod
    def from_transformers(
        cls, source: object, *, ignore: Iterable[str] = (), strict: bool = True, **keywords: Unpack[ChainOptions]
    ) -> Self:
        """Sample as `generate` does for a `GenerationConfig`, a dict, a `generation_config.json` or its folder.

        As there, temperature comes first, a missing `top_k` is 50 and a missing `do_sample` is greedy.
        """
        from pysample.importers import transformers

        return cls._imported(transformers.chain_options, source, keywords, ignore, strict)

    @classmethod
    def from_openai(
        cls,
        body: Mapping[str, Any] | str | bytes,
        *,
        defaults: object = None,
        ignore: Iterable[str] = (),
        strict: bool = True,
        **keywords: Unpack[ChainOptions],
    ) -> Self:
        """Sample as vLLM does for an OpenAI or vLLM request body, a dict or JSON text.

        `defaults` is the model's generation config, in a form that `from_transformers` takes. It fills in missing keys.
        """
        from pysample.importers import openai

        return cls._imported(partial(openai.chain_options, defaults=defaults), body, keywords, ignore, strict)

    @classmethod
    def _imported(
        cls,
        chain_options: Callable[..., dict[str, Any]],
        source: object,
        keywords: Mapping[str, Any],
        ignore: Iterable[str],
        strict: bool,
    ) -> Self:
        from pysample.importers.caller import Caller

        try:
            return cls(**chain_options(source, Caller(keywords, ignore, strict)))
        except RecursionError:
            raise ValueError("the source is nested too deeply") from None
