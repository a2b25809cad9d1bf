"""The llama-cpp-python adapter, against Llama's own sampler."""

import itertools
import weakref

import numpy as np
import pytest
from tiny_gguf import EOS, PIECES

from pysample import SamplerChain

llama_cpp = pytest.importorskip("llama_cpp")

from llama_cpp.llama_speculative import LlamaPromptLookupDecoding  # noqa: E402

from pysample.integrations.llama_cpp import set_chain  # noqa: E402

PROMPT = list(b"the cat sat on the cat")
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


@pytest.mark.parametrize("setting", [{"temperature": 0.1}, {"top_k": 5}, {"seed": 1}, {"repeat_penalty": 1.2}])
def test_its_own_settings_are_refused_rather_than_ignored(load, setting):
    llm = load()
    set_chain(llm, SamplerChain())
    with pytest.raises(TypeError, match=f"{next(iter(setting))}=.*on the chain"):
        llm("hello", stream=True, **setting)


def test_grammars_and_wrong_types_are_refused(load):
    llm = load()
    set_chain(llm, SamplerChain())
    with pytest.raises(ValueError, match="grammar"):
        llm("hello", grammar=llama_cpp.LlamaGrammar.from_string('root ::= "a"'))
    with pytest.raises(TypeError, match="SamplerChain"):
        set_chain(llm, {"top_k": 5})
    with pytest.raises(TypeError, match="Llama"):
        set_chain("model.gguf", SamplerChain())


def test_the_model_is_freed_as_soon_as_it_is_dropped(load):
    llm = load()
    set_chain(llm, SamplerChain())
    alive = weakref.ref(llm)
    del llm
    assert alive() is None
