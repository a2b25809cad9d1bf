"""from_transformers against the processors that transformers' own generate builds, step by step."""

import math
import random

import numpy as np
import pytest

from pysample import SamplerChain

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

STEPS = 6


def random_config(rng, likely):
    """Some of every setting. Those that name tokens take them from `likely`, so that they matter."""

    def some(count):
        return rng.sample(likely, count)

    choices = {
        "temperature": rng.uniform(0.3, 1.8),
        "top_k": rng.choice([0, 0, 3, 20, 200]),
        "top_p": rng.uniform(0.5, 1.0),
        "min_p": rng.uniform(0, 0.2),
        "typical_p": rng.uniform(0.3, 1.0),
        "epsilon_cutoff": 10 ** rng.uniform(-4, -1),
        "eta_cutoff": 10 ** rng.uniform(-4, -0.3),
        "repetition_penalty": rng.uniform(0.8, 1.6),
        "no_repeat_ngram_size": rng.randint(1, 3),
        "bad_words_ids": [some(rng.randint(1, 3)) for _ in range(6)],
        "min_new_tokens": rng.randint(1, STEPS),
        "suppress_tokens": some(2),
        "top_h": rng.uniform(0.2, 0.95),
        "min_length": rng.randint(1, STEPS + 5),
        "begin_suppress_tokens": some(2),
        "sequence_bias": [[some(1), rng.uniform(-3, 3)], [some(2), -math.inf]],
    }
    config = {key: value for key, value in choices.items() if rng.random() < 0.4}
    return transformers.GenerationConfig(do_sample=rng.random() < 0.9, eos_token_id=some(2), **config)


def compare(model, prompt, config, seed):
    """Assert that each step's distribution is transformers'. Returns the number of steps compared."""
    torch.manual_seed(seed)
    config.update(
        max_new_tokens=STEPS, pad_token_id=0, return_dict_in_generate=True, output_scores=True, output_logits=True
    )
    inputs = torch.tensor([prompt])
    output = model.generate(inputs, attention_mask=torch.ones_like(inputs), generation_config=config)
    for backend in ("c", "numpy"):
        chain = SamplerChain.from_transformers(config, backend=backend)
        chain.accept_prompt(prompt)
        for logits, scores, token in zip(output.logits, output.scores, output.sequences[0, len(prompt) :], strict=True):
            expected = (
                scores[0].double().softmax(-1).numpy() if config.do_sample else np.arange(logits.numel()) == int(token)
            )
            assert_same(chain.distribution(logits).dense(), expected.astype(float), config)
            chain.accept(int(token))
    return len(output.logits)


def assert_same(actual, expected, config):
    # transformers sums in float32 and keeps ties, so the edge of a cut through thousands of tokens can move a little.
    both = (actual > 0) & (expected > 0)
    assert max(actual[~both].sum(), expected[~both].sum()) < 1e-4, config
    np.testing.assert_allclose(actual[both], expected[both], rtol=5e-4, atol=1e-12, err_msg=str(config))


def test_random_configurations_on_a_tiny_model():
    torch.manual_seed(0)
    shape = transformers.GPT2Config(vocab_size=100, n_embd=16, n_layer=1, n_head=2, initializer_range=0.4)
    model = transformers.GPT2LMHeadModel(shape).eval()
    rng, steps = random.Random(0), 0
    for seed in range(150):
        likely = model(torch.tensor([[seed % 100]])).logits[0, -1].topk(6).indices.tolist()
        prompt = rng.choices(likely, k=rng.choice([1, 5, 90]))
        steps += compare(model, prompt, random_config(rng, likely), seed)
    assert steps > 500


def test_a_forced_first_token():
    torch.manual_seed(0)
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=100, n_embd=16, n_layer=1, n_head=2)).eval()
    config = transformers.GenerationConfig(do_sample=True, forced_bos_token_id=9, min_length=4, eos_token_id=2)
    assert compare(model, [2], config, seed=0) > 3


@pytest.mark.model
@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_random_configurations_on_real_logits(name):
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompt = transformers.AutoTokenizer.from_pretrained(name).encode("I saw the cat, and the dog, and the cat, and")
    likely = list({*prompt[-4:], *model(torch.tensor([prompt])).logits[0, -1].topk(4).indices.tolist()})
    rng = random.Random(1)
    assert sum(compare(model, prompt, random_config(rng, likely), seed) for seed in range(25)) > 50
