"""The real model that runs between timed calls."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pysample.extras import require

GGUF_HELP = "a model, such as SmolLM2-135M-Instruct as llama.cpp's convert_hf_to_gguf.py writes it with --outtype f16"
THREADS = 2


def load(gguf: Path, context: int = 512) -> Any:
    """A `llama_cpp.Llama`."""
    llama = require("llama_cpp", "llama-cpp").Llama
    return llama(str(gguf), n_ctx=context, n_threads=THREADS, n_threads_batch=THREADS, verbose=False)


def decode_step(gguf: Path) -> Callable[[], None]:
    """Decodes one token a call. That empties the instruction caches and the TLB, which reading data does not."""
    llm = load(gguf)

    def step() -> None:
        llm.reset()
        llm.eval([llm.n_vocab() // 2])

    return step
