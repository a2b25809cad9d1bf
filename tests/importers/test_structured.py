"""Grammars, tools and thinking in requests, as written by hand and as OpenAI's and LangChain's clients send them."""

import json
from typing import Annotated, Literal

import numpy as np
import pytest
from tiny_gguf import EOS
from tiny_tokenizers import ids, tiny_tokenizer

from pysample import SamplerChain

pytest.importorskip("llguidance")
pydantic = pytest.importorskip("pydantic")

llama_cpp, openai = IMPORTERS = SamplerChain.from_llama_cpp, SamplerChain.from_openai
SWITCH = {"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"]}
TOOLS = [{"type": "function", "function": {"name": "flip", "parameters": SWITCH}}, {"type": "function", "name": "wait"}]


@pytest.fixture(scope="module")
def tokenizer():
    return tiny_tokenizer("tokenizers")


@pytest.fixture(scope="module")
def thinker():
    tokenizer = tiny_tokenizer("tokenizers")
    tokenizer.add_tokens(["<think>", "</think>"])
    return tokenizer


def takes(chain, tokenizer, text):
    try:
        chain.copy().accept([*tokenizer.encode(text).ids, EOS])
    except ValueError:
        return False
    return True


BOTH = [
    ({"response_format": {"type": "json_object"}}, '{"a": 1}', "[1]"),
    ({"response_format": {"type": "json_schema", "json_schema": {"schema": SWITCH}}}, '{"on": true}', "{}"),
    ({"text": {"format": {"type": "json_schema", "name": "n", "schema": SWITCH}}}, '{"on": true}', "{}"),
    ({"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "flip"}}}, '{"on": true}', "{}"),
    ({"tools": TOOLS, "tool_choice": {"type": "function", "name": "wait"}}, "{}", "1"),
    (
        {"tools": TOOLS, "tool_choice": "required", "response_format": {"type": "json_object"}},
        '[{"name": "wait", "parameters": {}}, {"name": "flip", "parameters": {"on": false}}]',
        '[{"name": "flip", "parameters": {}}]',
    ),
    (
        {"tools": TOOLS, "tool_choice": "required", "parallel_tool_calls": False},
        '[{"name": "wait", "parameters": {}}]',
        '[{"name": "wait", "parameters": {}}, {"name": "wait", "parameters": {}}]',
    ),
]


@pytest.mark.parametrize(
    ("importer", "source", "good", "bad"),
    [
        *((importer, *case) for importer in IMPORTERS for case in BOTH),
        (openai, {"structured_outputs": {"json": json.dumps(SWITCH)}}, '{"on": true}', "{}"),
        (openai, {"structured_outputs": {"json": {}}}, "[1]", "a"),
        (openai, {"structured_outputs": {"json_object": True, "regex": None}}, "{}", "[1]"),
        (openai, {"structured_outputs": {"regex": "a+", "disable_any_whitespace": True}}, "aa", "ab"),
        (openai, {"structured_outputs": {"choice": ["a", "bc"]}}, "bc", "b"),
        (openai, {"extra_body": {"structured_outputs": {"grammar": 'root ::= "a"+'}}}, "aa", "b"),
        (llama_cpp, {"grammar": 'root ::= "a"+', "grammar_string": 'root ::= "a"+'}, "aa", "b"),
        (llama_cpp, {"json_schema": {}}, "{}", "[1]"),
        (
            llama_cpp,
            {"json_schema": SWITCH, "grammar": "", "response_format": {"type": "json_object"}},
            '{"on": true}',
            "{}",
        ),
        (llama_cpp, {"response_format": {"type": "json_object", "schema": SWITCH}}, '{"on": true}', "{}"),
        (llama_cpp, f"llama-cli -j '{json.dumps(SWITCH)}'", '{"on": true}', "{}"),
        (
            llama_cpp,
            {"tools": [{"name": "f", "input_schema": SWITCH}], "tool_choice": {"type": "tool", "name": "f"}},
            '{"on": true}',
            "{}",
        ),
        (
            llama_cpp,
            {"grammar": 'root ::= "ab" "c"', "grammar_lazy": True, "grammar_triggers": [{"type": 1, "value": "ab"}]},
            "xx abc",
            "xx abx",
        ),
        (
            llama_cpp,
            {
                "grammar": 'root ::= "ac"',
                "grammar_lazy": True,
                "grammar_triggers": [{"type": 0, "value": "a", "token": ids("a")[0]}],
            },
            "xac",
            "xax",
        ),
        (llama_cpp, {"grammar": 'root ::= "ab"', "grammar_triggers": [{"type": 1, "value": "ab"}]}, "ab", "xab"),
    ],
)
def test_the_reply_is_held_to_what_was_asked(importer, source, good, bad, tokenizer):
    chain = importer(source, tokenizer=tokenizer)
    assert takes(chain, tokenizer, good)
    assert not takes(chain, tokenizer, bad)


@pytest.mark.parametrize("importer", IMPORTERS)
@pytest.mark.parametrize("choice", [None, "auto", "none", {"type": "auto"}, {"type": "none"}])
def test_tools_that_the_model_chooses_are_passed_over(importer, choice):
    assert importer({"tools": TOOLS, "tool_choice": choice}).settings == importer({}).settings


def test_each_required_tool_keeps_its_own_definitions(tokenizer):
    def tool(name, kind):
        properties = {"x": {"$ref": "#/$defs/X"}, "more": {"$ref": "#"}}
        return {
            "name": name,
            "parameters": {"type": "object", "properties": properties, "$defs": {"X": {"type": kind}}},
        }

    body = {"tools": [tool("a", "null"), tool("b", "boolean")], "tool_choice": "required"}
    before = json.dumps(body)
    chain = openai(body, tokenizer=tokenizer)
    assert takes(chain, tokenizer, '[{"name": "b", "parameters": {"x": true, "more": {"x": false}}}]')
    assert not takes(chain, tokenizer, '[{"name": "b", "parameters": {"x": null}}]')
    assert json.dumps(body) == before


def test_a_keyword_grammar_replaces_that_of_the_request(tokenizer):
    assert takes(openai({"response_format": {"type": "json_object"}}, tokenizer=tokenizer, regex="a"), tokenizer, "a")


@pytest.mark.parametrize(
    ("importer", "source", "message"),
    [
        (openai, {"response_format": {"type": "structural_tag"}}, "structural_tag"),
        (openai, {"response_format": {"type": "json_schema", "json_schema": SWITCH}}, 'under the key "schema"'),
        (openai, {"response_format": {"type": "json_object", "schema": SWITCH}}, "json_schema"),
        (openai, {"response_format": "json"}, "response_format must be"),
        (openai, {"structured_outputs": {"regex": "a", "choice": ["a"]}}, "one of"),
        (openai, {"structured_outputs": {"regex": "a"}, "response_format": {"type": "json_object"}}, "one grammar"),
        (openai, {"tools": TOOLS, "tool_choice": {"type": "function", "name": "other"}}, "'other'"),
        (openai, {"tools": TOOLS, "tool_choice": {"type": "web_search"}}, "web_search"),
        (llama_cpp, {"tools": TOOLS, "tool_choice": "required", "grammar": 'root ::= "a"'}, "not both"),
        (llama_cpp, {"json_schema": {}, "ignore_eos": True}, "ignore_eos"),
        (llama_cpp, {"json_schema": {}, "grammar_lazy": True}, "needs grammar_triggers"),
        (
            llama_cpp,
            {"json_schema": {}, "grammar_lazy": True, "grammar_triggers": [{"type": 2, "value": "."}]},
            "patterns",
        ),
        (llama_cpp, {"reasoning_budget_end_tags": ["a", "b"]}, "several"),
        (llama_cpp, {"reasoning_budget": 5}, "Did you mean '.*_budget_tokens'"),
        (openai, {"thinking_token_budget": 5}, "<think>"),
    ],
)
def test_refusals_name_the_cause(importer, source, message, tokenizer):
    with pytest.raises(ValueError, match=message):
        importer(source, tokenizer=tokenizer)


@pytest.mark.parametrize(
    ("importer", "source", "reply"),
    [
        (openai, {"thinking_token_budget": 2}, "aa</think>a"),
        (llama_cpp, {"thinking_budget_tokens": 2}, "aa</think>a"),
        (llama_cpp, {"thinking": {"type": "enabled", "budget_tokens": 2}}, "aa</think>a"),
        (llama_cpp, {"reasoning_budget_tokens": 1, "reasoning_budget_message": "!"}, "a!</think>a"),
        (llama_cpp, {"reasoning_budget_tokens": 0, "reasoning_budget_end_tags": ["?"]}, "?aaa"),
        (llama_cpp, {"reasoning_budget_tokens": 0, "reasoning_budget_start_tag": "aa"}, "aa</think>a"),
        (llama_cpp, {"reasoning_budget_tokens": -1, "reasoning_budget_message": "!"}, "aaaa"),
        (llama_cpp, "LLAMA_ARG_THINK_BUDGET=1 llama-server --reasoning-budget-message !", "a!</think>a"),
        (openai, {"structured_outputs": {"regex": "b"}}, "aaaa"),
    ],
)
def test_thinking(importer, source, reply, thinker):
    chain = importer(source, tokenizer=thinker, temperature=0)
    chain.accept_prompt(thinker.encode("<think>").ids)
    row = np.arange(thinker.get_vocab_size()) == ids("a")[0]
    assert thinker.decode([chain.sample(row.astype(float)) for _ in range(4)]) == reply


class Wind(pydantic.BaseModel):
    side: Literal["north", "south"]
    knots: Annotated[int, pydantic.Field(ge=0, le=99)]


class Weather(pydantic.BaseModel):
    """A forecast. One of its fields has a sampler's name."""

    city: Annotated[str, pydantic.Field(max_length=8, description="Where")]
    temperature: Annotated[int, pydantic.Field(ge=-50, le=50)]
    winds: Annotated[list[Wind], pydantic.Field(max_length=2)]
    wet: bool | None = None


def captured(send):
    """The body that `send` posts, given a client's arguments whose transport goes nowhere."""
    sdk, httpx = pytest.importorskip("openai"), pytest.importorskip("httpx")
    bodies = []

    def refuse(request):
        bodies.append(request.content)
        return httpx.Response(400, json={})

    with pytest.raises(sdk.BadRequestError):
        send(api_key="none", max_retries=0, http_client=httpx.Client(transport=httpx.MockTransport(refuse)))
    return bodies[0]


def reply_to(importer, body, tokenizer):
    """What a model of noise answers. It leans to closing brackets, so that it comes to an end."""
    chain, rng = importer(body, tokenizer=tokenizer, seed=1), np.random.default_rng(0)
    lean = 3.0 * np.isin(np.arange(tokenizer.get_vocab_size()), ids("}", '"'))
    while chain.sample(rng.normal(lean)) != EOS:
        assert len(chain.history) < 2000
    return tokenizer.decode(chain.history)


def with_openai(call):
    return lambda **client: call(pytest.importorskip("openai").OpenAI(**client))


def with_langchain(call, **options):
    def send(**client):
        call(pytest.importorskip("langchain_openai").ChatOpenAI(model="m", **options, **client)).invoke("Hi")

    return send


def weather_tool():
    return pytest.importorskip("openai").pydantic_function_tool(Weather)


CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
NAMED = {"type": "function", "function": {"name": "Weather"}}
ONE_OBJECT = {
    "parse": with_openai(lambda c: c.chat.completions.parse(**CHAT, response_format=Weather, temperature=0.7)),
    "responses": with_openai(lambda c: c.responses.parse(model="m", input="Hi", text_format=Weather, top_p=0.9)),
    "named tool": with_openai(lambda c: c.chat.completions.parse(**CHAT, tools=[weather_tool()], tool_choice=NAMED)),
    "responses tool": with_openai(
        lambda c: c.responses.parse(
            model="m", input="Hi", tools=[weather_tool()], tool_choice={"type": "function", "name": "Weather"}
        )
    ),
    "langchain": with_langchain(lambda m: m.with_structured_output(Weather), temperature=0.5),
    "langchain function": with_langchain(lambda m: m.with_structured_output(Weather, method="function_calling")),
    "langchain responses": with_langchain(lambda m: m.with_structured_output(Weather), use_responses_api=True),
    "langchain named tool": with_langchain(lambda m: m.bind_tools([Wind, Weather], tool_choice="Weather")),
}
CALLS = {
    "required": with_openai(
        lambda c: c.chat.completions.create(**CHAT, tools=[weather_tool()], tool_choice="required")
    ),
    "langchain any": with_langchain(lambda m: m.bind_tools([Weather, Wind], tool_choice="any")),
}
FREE = {
    "chat": with_openai(
        lambda c: c.chat.completions.create(
            **CHAT,
            temperature=0.5,
            n=2,
            logprobs=True,
            top_logprobs=3,
            tools=[weather_tool()],
            reasoning_effort="low",
            metadata={"temperature": "hot"},
            prediction={"type": "content", "content": "Hi"},
            stream=True,
            stream_options={"include_usage": True},
            extra_body={"top_k": 5, "chat_template_kwargs": {"enable_thinking": False}},
        )
    ),
    "completion": with_openai(lambda c: c.completions.create(model="m", prompt=[1], temperature=0.5, n=2, best_of=2)),
    "responses": with_openai(
        lambda c: c.responses.create(
            model="m", input="Hi", temperature=0.5, reasoning={"effort": "low"}, text={"verbosity": "low"}
        )
    ),
    "langchain": with_langchain(lambda m: m.bind_tools([Weather]), temperature=0.5, seed=1, stop=["\n"], max_tokens=9),
}


@pytest.mark.parametrize("importer", IMPORTERS)
@pytest.mark.parametrize("name", ONE_OBJECT)
def test_a_client_accepts_the_reply_to_its_body(importer, name, tokenizer):
    reply = reply_to(importer, captured(ONE_OBJECT[name]), tokenizer)
    assert Weather.model_validate_json(reply).temperature == json.loads(reply)["temperature"]


@pytest.mark.parametrize("importer", IMPORTERS)
@pytest.mark.parametrize("name", CALLS)
def test_a_client_accepts_the_calls_that_it_required(importer, name, tokenizer):
    calls = json.loads(reply_to(importer, captured(CALLS[name]), tokenizer))
    assert [{"Weather": Weather, "Wind": Wind}[call["name"]].model_validate(call["parameters"]) for call in calls]


@pytest.mark.parametrize("importer", IMPORTERS)
@pytest.mark.parametrize("name", FREE)
def test_a_clients_other_bodies_load(importer, name):
    assert importer(captured(FREE[name])).settings["temperature"] == 0.5
