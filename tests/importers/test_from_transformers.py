import json
import math

import numpy as np
import pytest

from pysample import SamplerChain

LOGITS = np.linspace(0, -1, 80)


def tokens_left(source, **keywords):
    return len(SamplerChain.from_transformers(source, **keywords).distribution(LOGITS).ids)


def test_missing_do_sample_is_greedy_and_missing_top_k_is_50():
    assert tokens_left({"temperature": 0.7, "top_p": 0.9}) == 1
    assert tokens_left({"do_sample": True}) == tokens_left({"do_sample": True, "top_k": None}) == 50
    assert tokens_left({"do_sample": True, "top_k": 0, "top_p": 2, "typical_p": 3, "eta_cutoff": 1}) == 80


def test_a_sampling_keyword_ends_greedy_decoding():
    assert tokens_left({}, temperature=1) == tokens_left({}, mirostat=2, mirostat_tau=20) == 50
    assert tokens_left({"top_k": 9}, min_p=0.01) == 9
    assert tokens_left({}, repeat_penalty=1.2, dry_multiplier=1, mirostat=0, seed=1) == 1
    assert tokens_left({"do_sample": True}, temperature=0) == 1


def test_keyword_sequence():
    chain = SamplerChain.from_transformers({"do_sample": True, "top_p": 0.5, "temperature": 2}, sampler_sequence="pt")
    assert chain.distribution(LOGITS).dense() == pytest.approx(
        SamplerChain(top_p=0.5, temperature=2).distribution(LOGITS).dense()
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_file_or_folder(tmp_path, encoding):
    config = {"do_sample": True, "top_k": 7, "_from_model_config": True, "pad_token_id": 0, "max_length": 20}
    file = tmp_path / "generation_config.json"
    file.write_text(json.dumps(config), encoding)
    assert tokens_left(file) == tokens_left(str(file)) == tokens_left(tmp_path) == tokens_left(json.dumps(config)) == 7


def test_bad_sources(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"generation_config\.json does not exist"):
        tokens_left(tmp_path)
    (tmp_path / "generation_config.json").write_text("{'top_k': 5}")
    with pytest.raises(ValueError, match=r"generation_config\.json is not valid JSON"):
        tokens_left(tmp_path)
    with pytest.raises(TypeError, match="GenerationConfig"):
        tokens_left(None)


def test_every_key_of_a_real_config_is_read_or_passed_over():
    config = pytest.importorskip("transformers").GenerationConfig(do_sample=True)
    assert tokens_left(config) == 50
    assert tokens_left(config._get_default_generation_params()) == 1


def test_suppressed_tokens_outlast_a_keyword_bias():
    chain = SamplerChain.from_transformers({"suppress_tokens": [1], "sequence_bias": [[[2], 1.0]]}, logit_bias={3: 2})
    assert chain.settings["logit_bias"] == {1: -math.inf, 3: 2}


def test_min_tokens_keyword_stands_in_for_min_length_and_finds_the_end_token():
    chain = SamplerChain.from_transformers({"min_length": 30, "eos_token_id": 0}, min_tokens=1)
    assert [chain.sample(LOGITS), chain.sample(LOGITS)] == [1, 0]


@pytest.mark.parametrize("key", ["min_new_tokens", "min_length"])
def test_a_minimum_does_nothing_without_an_end_token(key):
    assert SamplerChain.from_transformers({key: 5}).settings == SamplerChain.from_transformers({}).settings


def test_onnx_runtime_genai_config():
    search = {
        "do_sample": True,
        "top_k": 9,
        "num_beams": 1,
        "min_length": 4,
        "random_seed": 3,
        "diversity_penalty": 0.0,
    }
    model = {"eos_token_id": [2], "vocab_size": 80, "decoder": {"inputs": {"input_ids": "input_ids"}}}
    chain = SamplerChain.from_transformers({"model": model, "search": search})
    assert {"top_k": 9, "min_length": 4, "eos_token_ids": (2,)}.items() <= chain.settings.items()
    assert chain.seed == 3


def real_config(name):
    return pytest.importorskip("huggingface_hub").hf_hub_download(name, "generation_config.json")


@pytest.mark.model
def test_real_configs_of_encoder_decoders():
    whisper = SamplerChain.from_transformers(real_config("openai/whisper-tiny")).settings
    assert (whisper["begin_suppress_tokens"], whisper["logit_bias"][1]) == ((220, 50257), -math.inf)
    assert "forced_tokens" not in whisper
    assert SamplerChain.from_transformers(real_config("google/flan-t5-small")).settings["eos_token_ids"] == (1,)
    bart = real_config("facebook/bart-large-cnn")
    with pytest.raises(ValueError, match="num_beams"):
        SamplerChain.from_transformers(bart, strict=False)
    expected = {"forced_tokens": (0,), "min_length": 56, "no_repeat_ngram_size": 3, "temperature": 0}
    assert expected.items() <= SamplerChain.from_transformers(bart, ignore=["num_beams"]).settings.items()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"num_beams": 4}, "beam_search"),
        ({"forced_bos_token_id": 0, "begin_suppress_tokens": [220]}, "second token"),
        ({"guidance_scale": 3}, "guidance_scale"),
        ({"ras_win_len": 7}, "ras_win_len"),
        ({"sequence_bias": [[[1, 2], -1.0]]}, "sequence_bias"),
        ({"bad_words_ids": [1, 2]}, "bad_words_ids must be a list"),
        ({"do_sample": "false"}, "true or false"),
        ({"do_sampel": True}, "Did you mean 'do_sample'"),
        ({"presence_penalty": 1.5}, "keyword presence_penalty="),
    ],
)
def test_refusals_name_the_cause(config, message):
    with pytest.raises(ValueError, match=message):
        tokens_left(config)
