"""Whatever came before, a model function gives the logits that the model gives with an empty cache."""

from functools import partial
from itertools import zip_longest

import numpy as np
import pytest
from tiny_architectures import GGUF, TRANSFORMERS, llama, transformers_model

from pysample import SamplerChain, generate


def of_transformers(model):
    from pysample.integrations.model_functions.transformers import model_function

    return model_function(model)


def of_llama(llm):
    from pysample.integrations.model_functions.llama_cpp import model_function

    return model_function(llm)


def wandering_calls(first_length, steps=40):
    """Calls that add tokens, check guesses, drop some of those, and now and then go a long way back."""
    rng = np.random.default_rng(0)
    tokens, n = rng.integers(32, size=first_length).tolist(), 1
    for _ in range(steps):
        yield tokens, n
        dropped = rng.choice([0, rng.integers(n), rng.integers(8), rng.integers(len(tokens))], p=[0.3, 0.5, 0.1, 0.1])
        n = int(rng.choice([1, 1, 2, 5]))
        tokens = tokens[: max(0, len(tokens) - dropped)] + rng.integers(32, size=n + rng.choice([0, 0, 3])).tolist()


def uncached(model, tokens, n):
    import torch

    with torch.no_grad():
        return model(torch.tensor([tokens]), use_cache=False).logits[0, -n:]


def evaluated(llm, tokens, n):
    llm.reset()
    llm.eval(tokens)
    return llm.scores[len(tokens) - n : len(tokens)]


@pytest.mark.parametrize("first_length", [1, 20])
@pytest.mark.parametrize("kind", TRANSFORMERS)
def test_transformers(kind, first_length):
    model = transformers_model(kind)
    function = of_transformers(model)
    for tokens, n in wandering_calls(first_length):
        np.testing.assert_allclose(function(tokens, n), uncached(model, tokens, n), atol=2e-3)


@pytest.mark.parametrize(
    ("kind", "options"), [*((kind, {}) for kind in GGUF), ("gemma3", {"swa_full": False}), ("llama", {"n_batch": 3})]
)
def test_llama_cpp(kind, options, tmp_path):
    function = of_llama(llama(kind, tmp_path, n_ctx=1024, n_ubatch=8, **options))
    reference = llama(kind, tmp_path, n_ctx=1024, logits_all=True)
    for tokens, n in wandering_calls(700):  # longer than a sliding window's cache
        np.testing.assert_allclose(function(tokens, n), evaluated(reference, tokens, n), atol=0.05)


def missed_guesses(function):
    """After a prompt of 50, each of 20 calls has one new token and three guesses, of which one is kept."""
    tokens = [1] * 50
    for token in range(20):
        function([*tokens, token, 30, 30], 4)
        tokens += [token, 31]


@pytest.mark.parametrize("kind", ["llama", "mistral", "qwen3_5_text"])
def test_a_missed_guess_does_not_make_transformers_start_again(kind):
    model, read = transformers_model(kind), []
    model.get_input_embeddings().register_forward_hook(lambda _, ids, __: read.append(ids[0].numel()))
    missed_guesses(of_transformers(model))
    assert read == [53] + [4] * 19


@pytest.mark.parametrize("kind", GGUF)
def test_a_missed_guess_does_not_make_llama_cpp_start_again(kind, tmp_path, monkeypatch):
    llm, api, read = llama(kind, tmp_path, swa_full=False), pytest.importorskip("llama_cpp"), []
    decode = api.llama_decode
    monkeypatch.setattr(api, "llama_decode", lambda ctx, batch: read.append(batch.n_tokens) or decode(ctx, batch))
    missed_guesses(of_llama(llm))
    assert 53 + 4 * 19 <= sum(read) <= 53 + 6 * 19


@pytest.mark.parametrize("logits_all", [False, True])
@pytest.mark.parametrize("kind", ["llama", "lfm2"])
def test_a_llama_can_be_used_between_calls(kind, logits_all, tmp_path):
    llm, reference = llama(kind, tmp_path, logits_all=logits_all), llama(kind, tmp_path, logits_all=True)
    function, tokens = of_llama(llm), list(b"the cat sat")
    first = function(tokens, 2)
    if logits_all:
        np.testing.assert_allclose(llm.scores[: len(tokens)], evaluated(reference, tokens, len(tokens)), atol=0.05)
    for prompt in (tokens, list(b"the dog")):
        texts = [each(prompt, temperature=0, max_tokens=5)["choices"][0]["text"] for each in (llm, reference)]
        assert texts[0] == texts[1]
        np.testing.assert_allclose(function([*tokens, 7], 1), evaluated(reference, [*tokens, 7], 1), atol=0.05)
    np.testing.assert_allclose(first, evaluated(reference, tokens, 2), atol=0.05)


def test_an_interrupted_call_leaves_no_half_written_cache():
    model = transformers_model("llama")
    function = of_transformers(model)
    function([1, 2, 3], 1)

    def interrupt(*_):
        raise KeyboardInterrupt

    with model.model.layers[0].register_forward_hook(interrupt), pytest.raises(KeyboardInterrupt):
        function([1, 2, 3, 4], 1)
    np.testing.assert_allclose(function([1, 2, 3, 4], 1), uncached(model, [1, 2, 3, 4], 1), atol=2e-3)


@pytest.mark.parametrize(
    ("tokens", "n", "cause"),
    [([1], 2, "n must be"), ([1], 0, "n must be"), ([1, 999], 1, "token 999"), ([1] * 600, 1, "context of 512")],
)
def test_a_call_that_the_model_cannot_answer(tokens, n, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        of_llama(llama("llama", tmp_path))(tokens, n)


@pytest.mark.parametrize("kind", ["rwkv", "openai-gpt"])
def test_a_model_without_a_standard_cache_is_refused(kind):
    model = transformers_model(kind)
    with pytest.raises(ValueError, match=r"standard caches|recurrent layers"):
        of_transformers(model)([1, 2], 1)


def reply(function, chain, prompt, **options):
    return [token for step in generate(function, chain, prompt, 40, **options) for token in step.tokens]


@pytest.mark.parametrize("kind", ["llama", "gemma2", "mamba"])
def test_generate_gives_transformers_own_greedy_tokens(kind):
    model, torch, prompt = transformers_model(kind), pytest.importorskip("torch"), [3, 1, 4, 1, 5]
    expected = model.generate(torch.tensor([prompt]), max_new_tokens=40, do_sample=False)[0, len(prompt) :].tolist()
    function, chain = of_transformers(model), SamplerChain(temperature=0)
    for draft in (None, "lookup", lambda tokens: [*expected[len(tokens) - len(prompt) :][:2], 0]):
        assert reply(function, chain, prompt, draft=draft) == expected
    with pytest.raises(TypeError, match="model_function"):
        generate(model, chain, prompt)


@pytest.mark.parametrize("kind", GGUF)
def test_two_replies_can_share_a_llama_and_go_back(kind, tmp_path):
    llm, reference = llama(kind, tmp_path), llama(kind, tmp_path, logits_all=True)
    chain = SamplerChain(tokenizer=llm, temperature=0, allowed_ids=list(b"abcd"), frequency_penalty=1)
    options, prompts = {"banned_strings": ["ab", "cdc", "dd"], "draft": "lookup"}, [list(b"abcab"), list(b"abcdd")]
    function = of_llama(llm)
    replies = [[], []]
    for steps in zip_longest(*(generate(function, chain, prompt, 40, **options) for prompt in prompts)):
        for tokens, step in zip(replies, steps, strict=True):
            tokens += step.tokens if step else []
    assert replies == [reply(partial(evaluated, reference), chain, prompt, **options) for prompt in prompts]
