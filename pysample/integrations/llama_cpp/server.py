"""llama-cpp-python's OpenAI-compatible server, sampling with a chain."""

from typing import Any

from pysample.chain import SamplerChain
from pysample.extras import require
from pysample.integrations.llama_cpp.llama import set_chain


def create_app(chain: SamplerChain, *args: Any, include_prompt: bool | None = None, **kwargs: Any) -> Any:
    """`llama_cpp.server.app.create_app(*args, **kwargs)`, with `set_chain` done for each model that it loads."""
    server = require("llama_cpp.server.app", "llama-cpp-server")
    app = server.create_app(*args, **kwargs)
    models = server._llama_proxy
    load = models.load_llama_from_model_settings

    def with_chain(llm: Any) -> Any:
        set_chain(llm, chain, include_prompt=include_prompt)
        return llm

    with_chain(models())
    models.load_llama_from_model_settings = lambda settings: with_chain(load(settings))
    return app
