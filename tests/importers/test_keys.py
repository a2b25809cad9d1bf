"""Which keys are passed over and which raise, where settings may lie, and the limits."""

import json

import pytest
from tiny_tokenizers import tiny_tokenizer

from pysample import SamplerChain

llama_cpp, openai, transformers = IMPORTERS = (
    SamplerChain.from_llama_cpp,
    SamplerChain.from_openai,
    SamplerChain.from_transformers,
)

# What a front end adds to every request, whichever server it is for, with its sliders at rest.
AT_REST = {
    **dict.fromkeys(["top_a", "skew", "nsigma", "smoothing_factor", "min_tokens", "min_keep", "rep_pen_range"], 0),
    **dict.fromkeys(["mirostat_mode", "xtc_probability", "dry_multiplier", "dry_penalty_last_n", "top_h"], 0),
    **dict.fromkeys(["typical", "tfs", "rep_pen", "rep_pen_slope", "guidance_scale", "num_beams"], 1),
    **{"mirostat_tau": 8, "xtc_threshold": 0.15, "dry_base": 2, "dry_sequence_breakers": '["\\n"]'},
    **{"smoothing_curve": 2, "adaptive_target": -0.01, "adaptive_decay": 0.5, "sampler_seed": -1},
    **{"custom_token_bans": "", "banned_strings": [], "grammar_string": "", "ban_eos_token": False},
    **{"dynamic_temperature": False, "dynatemp_low": 0.5, "dynatemp_high": 2},
    **{"json_schema": {}, "grammar": ""},
    **{"max_tokens_second": 0, "truncation_length": 4096, "stopping_strings": ["\n"], "api_type": "any"},
}


@pytest.mark.parametrize("importer", IMPORTERS)
def test_other_engines_settings_are_passed_over_when_off(importer):
    logits = [2.0, 1.9, 1.0, 0.0]
    assert list(importer(AT_REST).filter(logits)) == list(importer({}).filter(logits))


def test_another_name_is_passed_over_beside_the_engines_own():
    own = {
        "repeat_penalty": 1.2,
        "repeat_last_n": 99,
        "top_n_sigma": 2,
        "mirostat": 0,
        "dynatemp_range": 0.3,
        "seed": 4,
    }
    others = {"rep_pen": 1.2, "repetition_penalty": 1.2, "rep_pen_range": 99, "nsigma": 2, "mirostat_mode": 2}
    others |= {"dynamic_temperature": True, "dynatemp_low": 0.5, "dynatemp_high": 1.1, "sampler_seed": 4}
    assert llama_cpp(own | others).settings == llama_cpp(own).settings
    with pytest.raises(ValueError) as error:
        llama_cpp(others)
    assert all(repr(key) in str(error.value) for key in others)


@pytest.mark.parametrize("importer", IMPORTERS)
@pytest.mark.parametrize(
    "source",
    [
        {"nsigma": 1},
        {"banned_strings": ["a"]},
        {"regex": "a+"},
        {"ras_win_len": 7},
        {"skew": 1},
        {"rep_pen_slope": 0.7},
        {"cfgScale": 2},
        {"top_a": "0.2"},
        {"smoothing_curve": 2, "smoothing_factor": 0.3},
        {"temparture": 0.1},
        {"emperature": 0.1},
        {"Top-P": 1},
        {"tpo_k": 3},
        {"function_call": {"name": "f"}},
        {"options": {"temperature": 0}},
        {"generationConfig": {"topK": 3}},
        {"input": {"prompt": "Hi", "top_p": 0.5}},
        {"output_config": {"format": {"type": "json_schema", "schema": {"type": "boolean"}}}},
        {"dynatemp_high": 2, "dynamic_temperature": True},
        {"requests": [{"a": {"seed": 1}}]},
    ],
)
def test_a_key_that_the_engine_ignores_raises_until_it_is_set_aside(importer, source):
    with pytest.raises(ValueError, match=f"'{next(iter(source))}'"):
        importer(source)
    plain = importer({}).settings
    assert importer(source, ignore=list(source)).settings == importer(source, strict=False).settings == plain


def test_strict_false_does_not_set_aside_what_the_engine_would_do():
    with pytest.raises(ValueError, match=r"use_beam_search.*ignore=\[\.\.\.\] sets keys aside\.$"):
        openai({"use_beam_search": True, "top_a": 1}, strict=False)


def test_ignore_reaches_keys_that_are_read_and_those_one_level_down():
    body = {"temperature": 9, "extra_body": {"top_k": 4, "top_a": 1}}
    assert openai(body, ignore=["temperature", "top_a"]).settings == openai({"top_k": 4}).settings
    assert openai(body | {"temperature": 1}, ignore="extra_body").settings == openai({}).settings


@pytest.mark.parametrize("importer", IMPORTERS)
def test_content_may_hold_any_key(importer):
    inner = {"temperature": 30, "seed": "apple"}
    body = dict.fromkeys(["messages", "input", "tools", "documents"], (inner,))
    body |= dict.fromkeys(["metadata", "chat_template_kwargs", "label2id"], inner)
    body |= {"stream_options": {"include_usage": True}, "reasoning": {"effort": "low"}, "lora": [{"id": 0, "scale": 1}]}
    assert importer(body).settings == importer({}).settings


@pytest.mark.parametrize(
    ("importer", "wrap"),
    [
        (llama_cpp, lambda inner: {"total_slots": 2, "default_generation_settings": {"n_ctx": 8, "params": inner}}),
        (llama_cpp, lambda inner: {"default_generation_settings": inner}),
        (llama_cpp, lambda inner: {"id": 0, "params": inner}),
        (llama_cpp, lambda inner: {"input": "Hi", "top_k": 1, "extra_params": inner}),
        (openai, lambda inner: {"custom_id": "7", "url": "/v1/completions", "body": {"extra_body": inner}}),
        (openai, lambda inner: {"token_ids": [1], "sampling_params": inner}),
        (transformers, lambda inner: {"search": inner}),
    ],
)
def test_settings_one_level_down(importer, wrap):
    inner = {"do_sample": True, "temperature": 0.25, "top_k": 6}
    assert importer(json.dumps(wrap(inner))).settings == importer(inner).settings
    with pytest.raises(ValueError, match="temprature"):
        importer(wrap({"temprature": 1}))


LONG = "x" * 900_000
OVERSIZED = {
    "keys": {f"key{i}": i for i in range(10_000)},
    "samplers' keys": {f"penalty_{i}": 2 for i in range(900)},
    "a long key": {"ban_" + LONG: 1},
    "a long value": {"seed": LONG},
    "not JSON": (LONG + "\n").encode(),
    "cut short": '{"prompt": "' + LONG,
    "deep": '{"a":' * 1000 + "1" + "}" * 1000,
    "deep lists": '{"a":' + "[" * 100_000 + "]" * 100_000 + "}",
    "wide": {"a": [[]] * 200_000},
}


@pytest.mark.parametrize("importer", IMPORTERS)
@pytest.mark.parametrize("name", OVERSIZED)
def test_past_a_limit_comes_a_short_refusal(importer, name):
    with pytest.raises(ValueError) as error:
        importer(OVERSIZED[name])
    assert len(str(error.value)) < (2000 if name == "samplers' keys" else 300)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"samplers": "ey" * 5000}, "at most 64"),
        ({"dry_multiplier": 1, "dry_sequence_breakers": list(map(str, range(1000)))}, "at most 64"),
        ({"logit_bias": [[LONG, 1]]}, "at most"),
        ({"tool_choice": "required", "tools": [{"name": "f"}] * 2000}, "at most 1000"),
    ],
)
def test_limits_of_single_settings(body, message):
    with pytest.raises(ValueError, match=message):
        llama_cpp(body, tokenizer=tiny_tokenizer("tokenizers"))


def test_a_dict_that_holds_itself():
    body = {}
    body["a"] = body
    with pytest.raises(ValueError, match="deep"):
        openai(body)


@pytest.mark.parametrize("importer", [llama_cpp, openai])
def test_a_shorter_list_of_tools_is_passed_over_unless_a_call_is_forced(importer):
    for choice in ({"mode": "auto", "tools": []}, {"allowed_tools": {"mode": "auto", "tools": []}}):
        assert importer({"tool_choice": {"type": "allowed_tools", **choice}}).settings == importer({}).settings
    with pytest.raises(ValueError, match="allowed_tools"):
        importer({"tool_choice": {"type": "allowed_tools", "mode": "required", "tools": []}})
