"""The mlx-lm adapter, against a plain loop."""

import numpy as np
import pytest
from plain_loop import LIMIT, PROMPT, chain_of, check_reply, each_kind, plain_loop

from pysample import SamplerChain

mx = pytest.importorskip("mlx.core")
mlx_lm = pytest.importorskip("mlx_lm")

from pysample.integrations.mlx_lm import generate, stream_generate  # noqa: E402


@pytest.fixture
def loaded(tiny_folder):
    return mlx_lm.load(str(tiny_folder))


def reply_and_logits(model, chain, tokenizer, prompt, max_tokens=LIMIT):
    rows = []

    def record(tokens, logits):
        rows.append(np.array(logits.astype(mx.float32)))
        return logits

    responses = stream_generate(model, chain, tokenizer, prompt, max_tokens=max_tokens, logits_processors=[record])
    return [response.token for response in responses], rows


@each_kind
def test_a_plain_loops_tokens_to_the_end_twice(loaded, kind):
    model, tokenizer = loaded
    chain = chain_of(kind, tokenizer)
    for _ in range(2):
        reply, rows = reply_and_logits(model, chain, tokenizer, PROMPT)
        check_reply(kind, chain, PROMPT, rows, reply)
    assert chain.history == []


def test_a_text_prompt_is_in_the_history_and_bfloat16_is_read(loaded):
    model, tokenizer = loaded
    model.set_dtype(mx.bfloat16)
    text = "the quick brown fox jumps over the lazy dog"
    chain = SamplerChain(presence_penalty=-3, seed=2)
    reply, rows = reply_and_logits(model, chain, tokenizer, text, 20)
    assert reply == plain_loop(chain, tokenizer.encode(text), rows[:20]) != plain_loop(chain, [], rows[:20])


def test_a_greedy_chain_gives_its_own_text_and_logprobs(loaded):
    model, tokenizer = loaded
    chain = SamplerChain(temperature=0)
    assert generate(model, chain, tokenizer, "cat", max_tokens=9) == mlx_lm.generate(
        model, tokenizer, "cat", max_tokens=9
    )
    ours, own = (
        next(stream_generate(model, chain, tokenizer, "cat")),
        next(mlx_lm.stream_generate(model, tokenizer, "cat")),
    )
    assert mx.array_equal(ours.logprobs, own.logprobs)


def test_the_callers_processors_act_before_the_chain(loaded):
    model, tokenizer = loaded
    only_x = [lambda tokens, logits: mx.where(mx.arange(logits.shape[-1]) == ord("x"), logits, -mx.inf)]
    assert generate(model, SamplerChain(top_k=1), tokenizer, "cat", max_tokens=3, logits_processors=only_x) == "xxx"


def test_what_a_chain_cannot_honour_is_refused(loaded):
    model, tokenizer = loaded
    with pytest.raises(TypeError, match="sampler="):
        generate(model, SamplerChain(), tokenizer, "cat", sampler=lambda logprobs: logprobs.argmax(-1))
    with pytest.raises(ValueError, match="draft_model"):
        stream_generate(model, SamplerChain(), tokenizer, "cat", draft_model=model)
    with pytest.raises(ValueError, match="empty"):
        generate(model, SamplerChain(), tokenizer, [], input_embeddings=mx.zeros((2, 32)))
    with pytest.raises(TypeError, match="SamplerChain"):
        generate(model, tokenizer, tokenizer, "cat")


def test_the_example(tiny_folder, run_example):
    pytest.importorskip("llguidance")
    printed = run_example("mlx_lm_generate.py", tiny_folder)
    assert printed.startswith("Once upon a time")
    assert printed.endswith(('\n"red"\n', '\n"green"\n', '\n"blue"\n'))
