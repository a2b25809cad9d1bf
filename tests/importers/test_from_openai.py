import json

import numpy as np
import pytest
from tiny_gguf import EOS, PIECES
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
    left = SamplerChain(**chain).distribution(np.zeros(len(PIECES))).ids
    assert set(range(len(PIECES))) - set(left) == {5, EOS, *ids("t", " t", "he")}
    assert set(chain["bad_words_ids"]) == {
        ids("t"),
        ids(" t"),
        ids("he"),
        ids(" ", "he"),
        ids("</s>"),
        ids(" ", "</s>"),
    }
    assert set(chain["eos_token_ids"]) == {5, EOS}


def test_allowed_ids():
    chain = SamplerChain.from_openai({"allowed_token_ids": [1, 0, "1", 1.0], "n": 3, "best_of": 3})
    assert sorted(chain.distribution(np.zeros(4)).ids) == [0, 1]


def test_a_long_seed_as_text_is_exact():
    assert SamplerChain.from_openai({"seed": str(2**53 + 1)}).seed == 2**53 + 1


def test_defaults_fill_in_only_what_vllm_takes_from_a_model(tmp_path):
    model = {"do_sample": False, "temperature": 0.6, "top_k": 20, "typical_p": 0.5, "eos_token_id": [2, 3]}
    (tmp_path / "generation_config.json").write_text(json.dumps(model))
    expected = settings({"temperature": 0.6, "top_k": 7, "min_tokens": 1}, eos_token_ids=[2, 3])
    for defaults in (model, tmp_path, {"search": model}, {"generation_config": model}):
        assert settings({"temperature": None, "top_k": 7, "min_tokens": 1}, defaults=defaults) == expected


def test_stop_token_ids_end_a_reply_beside_the_end_token():
    assert settings({"stop_token_ids": [5]}, tokenizer=tiny_tokenizer("tokenizers"))["eos_token_ids"] == (5, EOS)


@pytest.mark.parametrize("body", [{"min_tokens": 2}, {"stop_token_ids": [EOS]}])
def test_a_request_does_not_lose_the_token_that_ends_a_turn(body):
    tokenizer = tiny_tokenizer("transformers")
    tokenizer.add_special_tokens({"additional_special_tokens": ["<end_of_turn>"]})
    assert SamplerChain.from_openai(body, tokenizer=tokenizer).end_tokens == (EOS, EOS + 1)
    assert SamplerChain.from_openai(body, tokenizer=tokenizer, defaults={"eos_token_id": 3}).end_tokens == (3, EOS)


def test_every_stage_has_a_place_after_the_temperature():
    chain = SamplerChain.from_openai({"temperature": 0.5, "top_k": 3})
    chain.update(top_h=0.9, top_a=0.1, smoothing_factor=1, dry_multiplier=1)
    names = [stage.name for stage in chain.explain(np.zeros(4)).stages]
    assert names == ["input", "dry", "temperature", "smoothing", "top_h", "top_k", "top_a"]


def test_keywords_switch_on_stages_and_pass_the_request_ranges():
    chain = settings({"temperature": 9, "dry_multiplier": 2}, temperature=3, dry_multiplier=0.8, tfs_z=0.9)
    assert (chain["temperature"], chain["dry_multiplier"], chain["tfs_z"]) == (3, 0.8, 0.9)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"response_format": {"type": "json_object"}}, "tokenizer="),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"use_beam_search": True}, "beam_search"),
        ({"allowed_token_ids": []}, "allows no token"),
        ({"repeat_penalty": 1.1}, "Did you mean 'repetition_penalty'"),
        ({"presense_penalty": 1}, "Did you mean 'presence_penalty'"),
        ({"typical_p": 0.9}, "keyword typical_p="),
        ({"temperature": 2.5}, r"temperature must be in \[0, 2\]"),
        ({"top_p": 95}, "top_p"),
        ({"logit_bias": {"Hello": 1}}, "'Hello'"),
        ({"best_of": 3, "n": 2}, "best_of"),
        ({"guided_regex": "a"}, "Did you mean 'structured_outputs'"),
        ({"bad_words": ["a"]}, "tokenizer="),
        ({"min_tokens": 3, "stop_token_ids": [5]}, "eos_token_ids="),
        ("temperature=1", "not valid JSON"),
    ],
)
def test_refusals_name_the_cause(body, message):
    with pytest.raises(ValueError, match=message):
        settings(body)
