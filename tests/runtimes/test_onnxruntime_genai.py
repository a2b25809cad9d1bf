"""The onnxruntime-genai adapter, against a plain loop."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from importers.tiny_tokenizers import tiny_tokenizer
from plain_loop import LIMIT, PROMPT, chain_of, check_reply, each_kind, plain_loop
from tiny_gguf import BOS, EOS

from pysample import SamplerChain

og = pytest.importorskip("onnxruntime_genai")
og.disable_telemetry_events()

from pysample.integrations.onnxruntime_genai import Generator  # noqa: E402

ENDLESS = {"logit_bias": {EOS: -np.inf}}


@pytest.fixture(scope="module")
def converted(tiny_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    options = ["-i", tiny_folder, "-o", folder, "-c", folder / "cache", "-p", "fp32", "-e", "cpu"]
    command = [sys.executable, "-m", "onnxruntime_genai.models.builder", *options, "--extra_options", "hf_token=false"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return str(folder)


@pytest.fixture
def model(converted):
    return og.Model(converted)


def params(model, **options):
    made = og.GeneratorParams(model)
    made.set_search_options(**options)
    return made


def run(generator, limit=LIMIT):
    """Each row's tokens, and each row's logits."""
    tokens, logits = [], []
    while not generator.is_done() and len(tokens) < limit:
        logits.append(generator.get_logits().copy())
        generator.generate_next_token()
        tokens.append(generator.get_next_tokens().copy())
    return np.transpose(tokens).tolist(), np.swapaxes(logits, 0, 1)


@each_kind
def test_a_plain_loops_tokens_to_the_end_twice(model, kind):
    chain = chain_of(kind, tiny_tokenizer("transformers"))
    generator = Generator(model, chain)
    for _ in range(2):
        generator.append_tokens(PROMPT)
        (reply,), (rows,) = run(generator)
        check_reply(kind, chain, PROMPT, rows, reply)
        generator.rewind_to(0)


@pytest.mark.parametrize("kind", ["penalties", "schema"])
def test_each_row_of_a_batch_is_a_loop_of_its_own_without_the_padding(model, kind):
    chains = [chain_of(kind, tiny_tokenizer("transformers"), seed) for seed in (1, 3)]
    for chain in chains:
        chain.update(repeat_last_n=8)  # which padding would fill
    generator = Generator(model, chains, params(model, batch_size=2))
    prompts = [PROMPT, PROMPT[:5]]
    generator.append_tokens(np.array([prompt + [BOS] * (len(PROMPT) - len(prompt)) for prompt in prompts]))
    replies, logits = run(generator)
    assert replies[0].index(EOS) != replies[1].index(EOS)
    for chain, prompt, rows, reply in zip(chains, prompts, logits, replies, strict=True):
        check_reply(kind, chain, prompt, rows, reply[: reply.index(EOS) + 1])


def test_appended_tokens_start_a_new_reply(model):
    chain = SamplerChain(repeat_penalty=2, seed=1, **ENDLESS)
    generator = Generator(model, chain)
    generator.append_tokens(PROMPT)
    (first,), _ = run(generator, 10)
    generator.append_tokens([40, 41])
    (second,), (rows,) = run(generator, 10)
    assert second == plain_loop(chain, [*PROMPT, *first, 40, 41], rows)


def test_tokens_that_are_taken_back_leave_the_history(model):
    chain = SamplerChain(presence_penalty=99, temperature=3, seed=1, **ENDLESS)
    generator = Generator(model, chain)
    generator.append_tokens(PROMPT)
    _, (rows,) = run(generator, 10)
    generator.rewind_to(len(PROMPT) + 3)
    (again,), (later_rows,) = run(generator, 30)

    chain.accept_prompt(PROMPT)
    for row in rows:
        chain.sample(row)
    chain.rewind(len(chain.history) + 30 - len(generator.get_sequence(0)))
    assert again == [chain.sample(row) for row in later_rows]


def test_the_models_own_sampling_has_no_say(converted):
    config = og.Config(converted)
    config.overlay(json.dumps({"search": {"do_sample": True, "top_k": 3, "top_p": 0.5, "repetition_penalty": 9}}))
    chain = SamplerChain(temperature=2, seed=1, **ENDLESS)
    generator = Generator(og.Model(config), chain)
    generator.append_tokens(PROMPT)
    (reply,), (rows,) = run(generator, 40)
    assert reply == plain_loop(chain, PROMPT, rows)


@pytest.mark.parametrize(
    ("option", "error"),
    [
        ({"num_beams": 2}, ValueError),
        ({"min_length": 30}, ValueError),
        ({"temperature": 0.5}, TypeError),
        ({"random_seed": 1}, TypeError),
    ],
)
def test_what_a_chain_cannot_honour_is_refused(model, option, error):
    with pytest.raises(error, match=next(iter(option))):
        Generator(model, SamplerChain(), params(model, **option))


@pytest.mark.parametrize("pattern", ["[0-9]{9}", "[a-z]quick brown[a-z]+", "quick brown[a-z]+"])
def test_guidance_is_refused_where_it_would_change_a_token_or_add_some(model, pattern):
    guided = params(model)
    guided.set_guidance("regex", pattern, enable_ff_tokens=True)
    generator = Generator(model, SamplerChain(allowed_ids=[ord("x")]), guided)
    generator.append_tokens(PROMPT)
    with pytest.raises(ValueError, match="set_guidance"):
        run(generator, 2)


def test_an_images_negative_ids_stay_out_of_the_history(model):
    chain = SamplerChain(repeat_penalty=2, seed=1, **ENDLESS)
    generator = Generator(model, chain)
    generator.append_tokens([*PROMPT[:5], -1, -1, *PROMPT[5:]])
    (reply,), (rows,) = run(generator, 10)
    assert reply == plain_loop(chain, PROMPT, rows)


def test_the_example(converted, run_example):
    assert re.match(r"(?s)Once upon a time.{3}", run_example("onnxruntime_genai_loop.py", converted))
