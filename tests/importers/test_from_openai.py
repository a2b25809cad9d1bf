import json

import numpy as np
import pytest
from tiny_gguf import EOS
from tiny_tokenizers import KINDS, ids, tiny_tokenizer

from pysample import SamplerChain


def settings(body, **keywords):
    return SamplerChain.from_openai(body, **keywords).settings


def test_a_request_without_settings_samples_the_plain_softmax():
    keys = """model messages prompt input stream stream_options stop n max_tokens max_completion_tokens logprobs user
        top_logprobs prompt_logprobs length_penalty ignore_eos tools store reasoning_effort logprob_token_ids"""
    body = dict.fromkeys(keys.split(), 1) | {"tool_choice": "auto", "top_k": -1, "top_p": None, "best_of": 1}
    probs = [0.5, 0.3, 0.15, 0.05]
    assert SamplerChain.from_openai(json.dumps(body)).distribution(np.log(probs)).dense() == pytest.approx(probs)


def test_temperature_then_min_p_then_top_p():
    # Temperature 2 makes these 0.4, 0.3, 0.2 and 0.1. min_p drops the last, and then two reach 0.75 (7/9).
    logits = 2 * np.log([0.4, 0.3, 0.2, 0.1])
    chain = SamplerChain.from_openai({"temperature": 2, "top_p": 0.75, "extra_body": {"min_p": 0.3}})
    assert chain.distribution(logits).dense() == pytest.approx([4 / 7, 3 / 7, 0, 0])


def test_only_the_repetition_penalty_sees_the_prompt_and_no_window_ends():
    body = {"repetition_penalty": 2, "frequency_penalty": 0.25, "presence_penalty": 1, "logit_bias": {"0": 2}}
    chain = SamplerChain.from_openai(body)
    chain.accept_prompt([0])
    chain.accept([1, 1, *[99] * 200])
    assert chain.filter([4.0, 4.0, 4.0]) == pytest.approx(np.array([(4 + 2) / 2, 4 / 2 - 0.5 - 1, 4]) - 4)


def test_clamping():
    chain = settings({"temperature": 1e-4, "logit_bias": {"1": -1000, "2": 250, "3": 5}})
    assert (chain["temperature"], chain["logit_bias"]) == (0.01, {1: -100, 2: 100, 3: 5})
    assert settings({"temperature": 0})["temperature"] == 0


@pytest.mark.parametrize("seed", [0, 42, -2, -(2**63), 2**32 - 1, 2**63 - 1])
def test_every_seed_but_minus_one_is_fixed(seed):
    assert SamplerChain.from_openai({"seed": seed}).seed == SamplerChain.from_openai({"seed": seed}).seed


@pytest.mark.parametrize("kind", KINDS)
def test_bad_words_and_min_tokens(kind, tmp_path):
    body = {"bad_words": ["t", " he", "</s>"], "min_tokens": 2, "stop_token_ids": [5]}
    tokenizer, keywords = tiny_tokenizer(kind, tmp_path), {"eos_token_ids": [EOS]} if kind == "tokenizers" else {}
    chain = settings(body, tokenizer=tokenizer, **keywords)
    assert set(chain["bad_words_ids"]) == {ids("t"), ids(" t"), ids("he"), ids("</s>")}
    assert set(chain["eos_token_ids"]) == {5, EOS}


def test_keywords_switch_on_stages_and_pass_the_request_ranges():
    chain = settings({"temperature": 9, "dry_multiplier": 2}, temperature=3, dry_multiplier=0.8, tfs_z=0.9)
    assert (chain["temperature"], chain["dry_multiplier"], chain["tfs_z"]) == (3, 0.8, 0.9)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"response_format": {"type": "json_object"}}, "bitmask="),
        ({"text": {"format": {"type": "json_schema"}}}, "bitmask="),
        ({"extra_body": {"structured_outputs": {"regex": "a"}}}, "structured_outputs"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"use_beam_search": True}, "beam_search"),
        ({"allowed_token_ids": [1]}, "allow="),
        ({"repeat_penalty": 1.1}, "Did you mean 'repetition_penalty'"),
        ({"presense_penalty": 1}, "Did you mean 'presence_penalty'"),
        ({"typical_p": 0.9}, "keyword typical_p="),
        ({"temperature": 2.5}, r"temperature must be in \[0, 2\]"),
        ({"top_p": 95}, "top_p"),
        ({"logit_bias": {"Hello": 1}}, "'Hello'"),
        ({"bad_words": ["a"]}, "tokenizer="),
        ({"min_tokens": 3, "stop_token_ids": [5]}, "eos_token_ids="),
        ("temperature=1", "not valid JSON"),
    ],
)
def test_refusals_name_the_cause(body, message):
    with pytest.raises(ValueError, match=message):
        settings(body)
