"""The llama-cpp-python adapter, against Llama's own sampler and a plain loop."""

import itertools
import pickle
import re
import tracemalloc
import weakref

import numpy as np
import pytest
from plain_loop import LIMIT, PROMPT, SCHEMA, TEXT_ONLY, chain_of, check_json, check_reply, each_kind
from tiny_gguf import EOS, PIECES

from pysample import SamplerChain

llama_cpp = pytest.importorskip("llama_cpp")

from llama_cpp.llama_speculative import LlamaPromptLookupDecoding  # noqa: E402

from pysample.integrations.llama_cpp import model_function, set_chain  # noqa: E402

CHAT = [{"role": "user", "content": "hello"}]
OWN_DEFAULTS = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8}
ALL_OFF = {"top_k": 0, "top_p": 1.0, "min_p": 0.0}


@pytest.fixture
def load(tiny_gguf_path):
    return lambda **options: llama_cpp.Llama(tiny_gguf_path, n_threads=1, n_threads_batch=1, verbose=False, **options)


def tokens(llm, count=60, **options):
    llm.reset()  # a cached prompt would be read in other batches, which rounds the logits differently
    return list(itertools.islice(llm.generate(PROMPT, **options), count))


@pytest.mark.parametrize("seed", [0, 1, 42])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"temperature": 0.0},
        {"typical_p": 0.8, "temperature": 1.3},
        {"repeat_penalty": 1.4, "frequency_penalty": 0.2, "presence_penalty": 0.3},
        ALL_OFF | {"temperature": 1.0},
        ALL_OFF | {"temperature": 1.0, "mirostat": 2, "mirostat_tau": 4.0},
    ],
)
def test_same_tokens_as_its_own_sampler(load, changes, seed):
    llm, settings = load(), OWN_DEFAULTS | changes
    llm.set_seed(seed)
    own_names = {"temperature": "temp", "mirostat": "mirostat_mode"}
    expected = tokens(llm, **{own_names.get(name, name): value for name, value in settings.items()})
    llm.set_seed(999)
    set_chain(llm, SamplerChain(seed=seed, **settings))
    assert tokens(llm) == expected


def test_completions_streams_and_chats_use_the_chain_until_it_is_taken_off(load):
    llm = load(chat_format="chatml")
    own = llm("hello", seed=5)["choices"]
    set_chain(llm, SamplerChain(logit_bias={PIECES.index(b" cat"): 99}))
    assert llm("hello", max_tokens=2)["choices"][0]["text"] == " cat cat"
    assert "".join(chunk["choices"][0]["text"] for chunk in llm("hello", max_tokens=2, stream=True)) == " cat cat"
    chat = llm.create_chat_completion([{"role": "user", "content": "hello"}], max_tokens=2)
    assert chat["choices"][0]["message"]["content"] == " cat cat"
    assert llm("hello", max_tokens=2, logit_bias={ord("x"): 200})["choices"][0]["text"] == "xx"
    set_chain(llm, None)
    assert llm("hello", seed=5)["choices"] == own


@pytest.mark.parametrize("include_prompt", [False, True])
def test_samplers_that_llama_lacks_match_a_loop_by_hand(load, include_prompt):
    llm = load(logits_all=True)
    chain = SamplerChain(presence_penalty=3, dry_multiplier=2, tfs_z=0.9, xtc_probability=0.5, seed=1)
    set_chain(llm, chain, include_prompt=include_prompt)
    drawn = tokens(llm)
    chain.accept_prompt(PROMPT if include_prompt else [])
    assert drawn == [chain.sample(row) for row in llm.scores[len(PROMPT) - 1 : llm.n_tokens]]


def test_a_seeded_chain_repeats_and_an_unseeded_one_does_not(load):
    llm = load()
    for seed in (3, None):
        set_chain(llm, SamplerChain(seed=seed))
        assert (tokens(llm) == tokens(llm)) == (seed is not None)


def test_eval_and_sample_continue_one_completion(load):
    llm = load()
    set_chain(llm, SamplerChain(repeat_penalty=2, seed=1))
    expected = tokens(llm, 20)
    llm.reset()
    with pytest.raises(ValueError, match="eval"):
        llm.sample()
    llm.eval(PROMPT)
    for token in expected:
        assert llm.sample() == token
        llm.eval([token])


def test_a_draft_model_changes_no_token(load):
    results = []
    for draft in (None, LlamaPromptLookupDecoding(num_pred_tokens=3)):
        llm = load(draft_model=draft)
        set_chain(llm, SamplerChain(top_k=2, logit_bias={EOS: -np.inf}, seed=1))
        results.append(tokens(llm, 100))
    assert results[0] == results[1]


@each_kind
def test_a_plain_loops_tokens_to_the_end_twice(load, kind):
    llm = load(logits_all=True)
    chain = chain_of(kind, llm)
    set_chain(llm, chain, include_prompt=True)
    for _ in range(2):
        reply = [*itertools.takewhile(lambda token: token != EOS, itertools.islice(llm.generate(PROMPT), LIMIT)), EOS]
        check_reply(kind, chain, PROMPT, llm.scores[len(PROMPT) - 1 : llm.n_tokens], reply)


def text(llm, way="call", **keywords):
    llm.reset()
    if way == "chat":
        return llm.create_chat_completion(CHAT, **{"max_tokens": 40} | keywords)["choices"][0]["message"]["content"]
    if way == "stream":
        return "".join(chunk["choices"][0]["text"] for chunk in llm(PROMPT, max_tokens=40, stream=True, **keywords))
    return (llm if way == "call" else llm.create_completion)(PROMPT, max_tokens=40, **keywords)["choices"][0]["text"]


@pytest.mark.parametrize("way", ["call", "completion", "stream", "chat"])
@pytest.mark.parametrize(
    "keywords", [{"temperature": 0.2}, {"temperature": 0.8}, {"top_k": 40}, {"repeat_penalty": 1.0}, {"seed": 5}]
)
def test_a_keyword_holds_for_its_call_even_at_llamas_default(load, way, keywords):
    llm = load(chat_format="chatml")
    settings = {"temperature": 2, "top_k": 90, "repeat_penalty": 3, "seed": 1, **TEXT_ONLY}
    set_chain(llm, SamplerChain(**settings | keywords))
    expected = text(llm, way)
    set_chain(llm, SamplerChain(**settings))
    before = text(llm, way)
    assert text(llm, way, **keywords) == expected != before
    assert text(llm, way) == before


def test_keywords_hold_by_position_and_where_the_chains_order_lacks_their_stage(load):
    llm = load()
    set_chain(llm, SamplerChain(temperature=0))
    greedy, greedy_text = tokens(llm, 10), text(llm)
    set_chain(llm, SamplerChain(["min_p"]))
    assert list(itertools.islice(llm.generate(PROMPT, 1), 10)) == greedy
    assert llm(PROMPT, None, 40, 0.0)["choices"][0]["text"] == greedy_text
    with pytest.raises(ValueError, match="top_p"):
        llm(PROMPT, stream=True, top_p=7)


def test_methods_that_were_bound_before_set_chain_bring_no_defaults(load):
    llm = load(chat_format="chatml")
    early = [llm.__call__, llm.create_completion, llm.create_chat_completion]
    early_generate = llm.generate
    set_chain(llm, SamplerChain(temperature=2, seed=1, **TEXT_ONLY))
    assert list(itertools.islice(early_generate(PROMPT), 60)) == tokens(llm)
    for method, prompt in zip(early, [PROMPT, PROMPT, CHAT], strict=True):
        for keywords in ({"max_tokens": 20}, {"max_tokens": 20, "top_p": 0.95}):
            assert method(prompt, **keywords)["choices"] == getattr(llm, method.__name__)(prompt, **keywords)["choices"]


def test_a_keyword_of_sample_holds_for_that_draw(load):
    llm, chain = load(logits_all=True), SamplerChain(temperature=3, repeat_penalty=2, seed=1)
    set_chain(llm, chain.copy())
    llm.eval(PROMPT)
    for keywords in [{}, {"top_k": 2}, {"temp": 0.5}] * 5:
        chain.update(top_k=keywords.get("top_k"), temperature=keywords.get("temp", 3))
        token = llm.sample(**keywords)
        assert token == chain.sample(llm.scores[llm.n_tokens - 1])
        llm.eval([token])
    with pytest.raises(TypeError, match="topk"):
        llm.sample(topk=3)


@pytest.mark.parametrize("chains_seed", [None, 1])
def test_set_seed_holds_as_without_a_chain(load, chains_seed):
    llm, results = load(), []
    for chain in (None, SamplerChain(seed=chains_seed, **OWN_DEFAULTS)):
        set_chain(llm, chain)
        llm.set_seed(5)
        results.append([tokens(llm), text(llm), text(llm)])
    assert results[0] == results[1]
    assert results[0][1] != results[0][2]


def test_an_unseeded_chain_takes_the_seed_that_a_llama_was_loaded_with(load):
    own, chained = load(seed=7), load(seed=7)
    set_chain(chained, SamplerChain(**OWN_DEFAULTS))
    assert [text(chained), text(chained)] == [text(own), text(own)]
    assert tokens(chained) != tokens(chained)


@pytest.mark.parametrize("options", [{}, {"seed": -1}])
def test_earlier_completions_do_not_seed_an_unseeded_chain(load, options):
    first, second = load(**options), load(**options)
    for llm in (first, second):
        text(llm)
        set_chain(llm, SamplerChain(temperature=3, **TEXT_ONLY))
    assert text(first) != text(second)


def test_a_cached_prompt_does_not_bring_back_an_old_seed(load):
    results = []
    for cache in (None, llama_cpp.LlamaRAMCache()):
        llm = load(seed=7)
        llm.set_cache(cache)
        set_chain(llm, SamplerChain(temperature=1e6, **TEXT_ONLY))
        results.append([llm(prompt)["choices"][0]["text"] for prompt in ["aaaa", "zzzz"] * 3])
    assert results[0] == results[1]
    assert len(set(results[1])) == 6


def test_a_chats_seed_holds_where_its_handler_drops_it(load):
    llm = load(chat_format="chatml-function-calling")
    set_chain(llm, SamplerChain(temperature=3, **TEXT_ONLY))
    assert text(llm, "chat", seed=5) == text(llm, "chat", seed=5) != text(llm, "chat")
    assert text(llm) != text(llm)


def test_mirostat_agrees_with_llamas_own_only_at_temperature_1(load):
    llm = load()
    llm.set_seed(7)
    own = tokens(llm, mirostat_mode=2, temp=0.8)
    for temperature in (1.0, 0.8):
        set_chain(llm, SamplerChain(mirostat=2, temperature=temperature, seed=7))
        assert (tokens(llm) == own) == (temperature == 1)


def test_processors_and_a_bias_both_act_before_the_chain(load):
    llm = load()
    set_chain(llm, SamplerChain(top_k=1))
    no_x = llama_cpp.LogitsProcessorList([lambda ids, row: np.where(np.arange(len(row)) == ord("x"), -np.inf, row)])
    assert text(llm, logits_processor=no_x, logit_bias={ord("x"): 200, ord("y"): 99}) == "y" * 40


@pytest.mark.parametrize("own_grammar", [False, True])
def test_a_calls_grammar_becomes_the_chains(load, own_grammar):
    pytest.importorskip("llguidance")
    llm, grammar = load(), 'root ::= [a-z]{9} "s"'
    set_chain(llm, SamplerChain(grammar=grammar, tokenizer=llm, repeat_penalty=2, seed=1))
    expected = text(llm)
    own = {"regex": "[0-9]{5}", "tokenizer": llm} if own_grammar else {}
    set_chain(llm, SamplerChain(repeat_penalty=2, seed=1, **own))
    assert text(llm, grammar=llama_cpp.LlamaGrammar.from_string(grammar)) == expected
    assert re.fullmatch("[a-z]{9}s", expected)
    assert text(llm).isdigit() == own_grammar


@pytest.mark.parametrize("chat_format", ["chatml", "chatml-function-calling"])
def test_response_formats_and_forced_tools_give_json_that_fits(load, chat_format):
    pytest.importorskip("llguidance")
    llm = load(chat_format=chat_format, n_ctx=1024)
    set_chain(llm, SamplerChain(seed=1))
    check_json(text(llm, "chat", max_tokens=LIMIT, response_format={"type": "json_object", "schema": SCHEMA}))
    check_json(
        text(llm, "chat", max_tokens=LIMIT, response_format={"type": "json_schema", "json_schema": {"schema": SCHEMA}})
    )
    tool = {"type": "function", "function": {"name": "adopt", "parameters": SCHEMA}}
    reply = llm.create_chat_completion(CHAT, tools=[tool], tool_choice=tool, max_tokens=LIMIT)
    check_json(reply["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"])


def test_a_thinking_block_that_the_prompt_opens_has_its_budget(load):
    llm = load()
    set_chain(llm, SamplerChain(reasoning_start=PROMPT[-2:], reasoning_end=[1, 2], reasoning_budget=0))
    assert tokens(llm, 2) == [1, 2]


@pytest.mark.parametrize("after", [b"", b"what is it"])
def test_an_images_positions_stay_out_of_the_history(load, after):
    llm, seen = load(), []
    set_chain(
        llm, SamplerChain([lambda ids, logits, history: seen.append(list(history)) or logits]), include_prompt=True
    )
    tokens(llm)  # leaves its ids behind in input_ids

    # As Llama's chat handlers do it: the text through eval, and the image's positions past it.
    llm.reset()
    llm.eval(list(b"look"))
    llm._batch.set_batch([7] * 6, n_past=llm.n_tokens, logits_all=False)
    llm._ctx.decode(llm._batch)
    llm.n_tokens += 6
    if after:
        llm.eval(list(after))
    seen.clear()
    llm.create_completion(llm.input_ids[: llm.n_tokens].tolist(), max_tokens=1)
    assert bytes(seen[0]) == b"look" + after


def test_a_prompt_that_was_interrupted_is_no_image(load, monkeypatch):
    llm, seen = load(n_batch=8), []
    set_chain(
        llm, SamplerChain([lambda ids, logits, history: seen.append(list(history)) or logits]), include_prompt=True
    )
    decode = llm._ctx.decode

    def only_one_batch(batch):
        if llm.n_tokens:
            raise KeyboardInterrupt
        decode(batch)

    with monkeypatch.context() as patch:
        patch.setattr(llm._ctx, "decode", only_one_batch)
        with pytest.raises(KeyboardInterrupt):
            llm(PROMPT)
    llm(PROMPT, max_tokens=1)
    assert seen[0] == PROMPT


def test_a_prompt_that_a_model_function_has_cached_is_no_image(load):
    llm = load()
    set_chain(llm, SamplerChain(presence_penalty=-99, temperature=0), include_prompt=True)
    model_function(llm)(PROMPT, 1)
    assert next(llm.generate([*PROMPT, EOS], logits_processor=[lambda ids, row: np.zeros_like(row)])) == min(PROMPT)


def test_the_context_is_not_copied_for_each_token(load):
    llm = load(n_ctx=4096)
    set_chain(llm, SamplerChain(logit_bias={EOS: -np.inf}))
    llm.eval(PROMPT * 150)
    for _ in range(2):
        llm.eval([llm.sample()])
    tracemalloc.start()
    llm.sample()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < llm.input_ids[: llm.n_tokens].nbytes / 2


def test_a_subclass_keeps_its_methods_and_a_pickle_its_chain(load, tiny_gguf_path):
    class Cold(llama_cpp.Llama):
        def __call__(self, prompt, **keywords):
            return super().__call__(prompt, temperature=0, **keywords)

    llm, cold = load(), Cold(tiny_gguf_path, verbose=False)
    for each in (llm, cold):
        set_chain(each, SamplerChain(temperature=2, seed=1, **TEXT_ONLY))
    assert text(cold) == text(llm, temperature=0) != text(llm)
    assert text(pickle.loads(pickle.dumps(llm))) == text(llm)
    set_chain(cold, None)
    assert type(cold) is Cold


def test_wrong_types_are_refused(load):
    with pytest.raises(TypeError, match="SamplerChain"):
        set_chain(load(), {"top_k": 5})
    with pytest.raises(TypeError, match="Llama"):
        set_chain("model.gguf", SamplerChain())


def test_the_model_is_freed_as_soon_as_it_is_dropped(load):
    llm = load()
    set_chain(llm, SamplerChain())
    text(llm, logit_bias={1: 1})
    alive = weakref.ref(llm)
    del llm
    assert alive() is None
