"""llama-cpp-python's own server, sampling with a chain."""

import json

import pytest
from plain_loop import LIMIT, SCHEMA, TEXT_ONLY, check_json

from pysample import SamplerChain

llama_cpp = pytest.importorskip("llama_cpp")
server = pytest.importorskip("llama_cpp.server.app")

from fastapi.testclient import TestClient  # noqa: E402
from llama_cpp.server.settings import ModelSettings, ServerSettings  # noqa: E402

from pysample.integrations.llama_cpp import create_app, set_chain  # noqa: E402

SETTINGS = {"temperature": 2, "top_k": 90, "seed": 1, **TEXT_ONLY}
BODIES = {"completions": {"prompt": "hello"}, "chat/completions": {"messages": [{"role": "user", "content": "hello"}]}}
LOADING = {"chat_format": "chatml", "n_threads": 1, "n_threads_batch": 1, "n_ctx": 512, "verbose": False}


@pytest.fixture
def serve(tiny_gguf_path):
    models = [ModelSettings(model=tiny_gguf_path, model_alias=alias, **LOADING) for alias in ("first", "second")]
    return lambda chain: TestClient(create_app(chain, server_settings=ServerSettings(), model_settings=models))


def text_of(reply):
    choice = reply["choices"][0]
    return choice["text"] if "text" in choice else (choice.get("message") or choice["delta"]).get("content") or ""


def ask(client, path, **keys):
    response = client.post(f"/v1/{path}", json={"max_tokens": 30, **BODIES[path], **keys})
    assert response.status_code == 200, response.text
    if not keys.get("stream"):
        return text_of(response.json())
    events = [line.removeprefix("data: ") for line in response.text.splitlines() if line.startswith("data: {")]
    return "".join(text_of(json.loads(event)) for event in events)


@pytest.mark.parametrize("path", BODIES)
@pytest.mark.parametrize("stream", [False, True])
def test_only_the_keys_that_a_request_holds_change_the_chain(serve, tiny_gguf_path, path, stream):
    llm = llama_cpp.Llama(tiny_gguf_path, **LOADING)
    with serve(SamplerChain(**SETTINGS)) as client:
        # The second's values are the server's own defaults.
        for keys in ({}, {"temperature": 0.8, "top_k": 40, "repeat_penalty": 1.1}, {"seed": 5}, {}):
            set_chain(llm, SamplerChain(**SETTINGS | keys))
            complete = llm.create_completion if path == "completions" else llm.create_chat_completion
            assert ask(client, path, stream=stream, **keys) == text_of(complete(**BODIES[path], max_tokens=30))


def test_each_model_that_it_loads_has_the_chain(serve):
    with serve(SamplerChain(logit_bias={ord("x"): 99})) as client:
        assert [ask(client, "completions", model=model) for model in ("first", "second", "first")] == ["x" * 30] * 3


def test_grammars_and_response_formats(serve):
    pytest.importorskip("llguidance")
    with serve(SamplerChain(seed=1)) as client:
        assert ask(client, "completions", grammar='root ::= "yes" | "no"') in ("yes", "no")
        assert ask(client, "completions", grammar="") == ask(client, "completions")
        wanted = {"type": "json_object", "schema": SCHEMA}
        check_json(ask(client, "chat/completions", response_format=wanted, max_tokens=LIMIT, stream=True))
