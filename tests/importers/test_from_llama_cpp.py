import json
import math
import shlex

import llama_cpp_cases as cases
import pytest
from tiny_tokenizers import KINDS, ids, tiny_tokenizer

from pysample import SamplerChain

RECORDED = {
    name: [int(token) for token in tokens.split()]
    for name, tokens in json.loads(cases.RECORDING.read_bytes())["tokens"].items()
}
DEFAULTS = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8}


def settings(source=None, **keywords):
    return SamplerChain.from_llama_cpp(source, **keywords).settings


@pytest.mark.parametrize("backend", ["c", "numpy"])
@pytest.mark.parametrize("name", cases.PLAIN)
def test_draws_the_tokens_of_llama_cpp(name, backend):
    chain = SamplerChain.from_llama_cpp(cases.seeded(cases.PLAIN[name]), backend=backend)
    assert cases.draw_tokens(chain) == RECORDED[name]


@pytest.mark.parametrize("backend", ["c", "numpy"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", cases.WITH_TEXT)
def test_draws_the_tokens_of_llama_cpp_from_text(name, kind, backend, tmp_path):
    source, tokenizer = cases.seeded(cases.WITH_TEXT[name]), tiny_tokenizer(kind, tmp_path)
    chain = SamplerChain.from_llama_cpp(source, tokenizer=tokenizer, backend=backend)
    assert cases.draw_tokens(chain) == RECORDED[name]


@pytest.mark.parametrize("name", [name for name in cases.WITH_TEXT if "breaker" in name])
def test_recorded_tokens_depend_on_the_breakers(name):
    chain = SamplerChain.from_llama_cpp(cases.seeded(cases.WITH_TEXT[name]), dry_sequence_breakers=())
    assert cases.draw_tokens(chain) != RECORDED[name]


@pytest.mark.parametrize("source", [None, {}, "", [], "{}", "./llama-server", "docker run -d image -ngl 99"])
def test_nothing_gives_the_defaults(source):
    assert settings(source) == DEFAULTS


@pytest.mark.parametrize(
    "source",
    [
        {"temperature": "0.5", "top_k": 7.0},
        {"temperature": 0.5, "extra_body": {"top_k": 7}},
        '\ufeff\r\n{"temperature": 0.5, "top_k": 7}',
        '{"temperature": 0.5, "top_k": 7}'.encode("utf-16"),
        ["--temp", 0.5, "--top-k", 7],
        "--temp=0.5 --top_k=7",
        "./llama-cli \\\n--temp 0.5 \\\r\n  --top-k \\\n 7  # --top-k 9",
        "llama-cli.exe -m C:\\models\\a.gguf ^\r\n --temp ^\r\n 0.5 --top-k\xa07",
        "LLAMA_ARG_TEMPERATURE=0.5 LLAMA_ARG_TOP_K=3 llama-server --top-k 7 -n -1 -p 'try --temp 2'",
    ],
)
def test_forms_that_people_type(source):
    assert settings(source) == DEFAULTS | {"temperature": 0.5, "top_k": 7}


def test_tail_free_of_older_releases():
    assert settings("--tfs 0.9") == settings({"tfs_z": 0.9}) == DEFAULTS | {"tfs_z": 0.9}


def test_a_stage_listed_under_its_old_name_too_runs_once():
    assert settings({"samplers": ["typ_p", "top_k", "typical_p"]})["sampler_sequence"] == ["typical", "top_k"]
    assert settings({"samplers": ["top_k", "typical_p"]})["sampler_sequence"] == ["top_k", "typical"]


def test_strict_false_skips_stages_that_llama_cpp_would_skip():
    body = {"samplers": ["top_k", "quadratic", "temperature"]}
    assert settings(body, strict=False)["sampler_sequence"] == ["top_k", "temperature"]
    with pytest.raises(ValueError, match="quadratic"):
        settings(body)


@pytest.mark.parametrize("source", [{"samplers": ["top_k", "infill"]}, {"samplers": "ki"}, "--sampler-seq ki"])
def test_infill_is_on_when_listed(source):
    assert settings(source, tokenizer=tiny_tokenizer("tokenizers"))["infill"] is True


@pytest.mark.parametrize("text", ['["ab", "\\n"]', ' [ "ab","\\n" ] ', '"ab", "\\n"'])
def test_breakers_as_json_inside_a_string(text):
    keywords = {"tokenizer": tiny_tokenizer("tokenizers"), "dry_multiplier": 1}
    listed = settings({"dry_sequence_breakers": ["ab", "\n"]}, **keywords)
    assert settings({"dry_sequence_breakers": text}, **keywords) == listed
    assert settings({"dry_sequence_breakers": "["}, **keywords)["dry_sequence_breakers"] == (ids("["),)


def test_ignore_eos_spares_the_end_of_a_channel():
    tokenizer = tiny_tokenizer("tokenizers")
    tokenizer.add_special_tokens(["<|end|>", "<|return|>", "<|call|>"])
    banned = settings({"ignore_eos": True}, tokenizer=tokenizer)["logit_bias"]
    assert {tokenizer.id_to_token(token) for token in banned} == {"</s>", "<|return|>", "<|call|>"}


def test_the_settings_that_a_completion_reports():
    reported = {
        "top_k": 3,
        "logit_bias": [{"bias": 1.5, "token": 4}, {"bias": None, "token": 6}],
        "grammar_triggers": [],
    }
    chain = settings({"content": "Hi", "generation_settings": reported, "timings": {"prompt_n": 1}})
    assert chain == DEFAULTS | {"top_k": 3, "logit_bias": {4: 1.5, 6: -math.inf}}


def test_preset_flag():
    assert settings("llama-server --gpt-oss-20b-default --top-k 5") == {"top_k": 5, "min_p": 0.01}


def test_keywords_win_and_none_does_not():
    chain = SamplerChain.from_llama_cpp({"top_k": 5, "top_p": 0.5, "seed": 3}, top_k=9, top_p=None, seed=None)
    assert chain.settings == DEFAULTS | {"top_k": 9, "top_p": 0.5}
    assert chain.seed == 3


def test_keyword_adds_a_stage_that_samplers_left_out():
    chain = settings({"samplers": "kt"}, min_p=0.2)
    assert chain == SamplerChain("kmt", top_k=40, min_p=0.2, temperature=0.8).settings


def test_keyword_sequence_switches_off_what_was_read_but_not_keywords():
    assert settings(sampler_sequence="tk") == SamplerChain("tk", top_k=40, temperature=0.8).settings
    with pytest.raises(ValueError, match="min_p"):
        settings(sampler_sequence="tk", min_p=0.2)


def test_keyword_pickers():
    assert settings(mirostat=2) == {"temperature": 0.8, "mirostat": 2}
    assert settings({"mirostat": 2}, top_k=5) == {"top_k": 5, "temperature": 0.8, "mirostat": 2}
    assert settings({"mirostat": 2}, mirostat=0) == DEFAULTS
    assert settings(adaptive_target=0.3) == DEFAULTS | {"adaptive_target": 0.3}


def test_keyword_dry_gets_the_default_breakers_or_its_own():
    tokenizer = tiny_tokenizer("tokenizers")
    assert ids(".\n") in settings(dry_multiplier=1, tokenizer=tokenizer)["dry_sequence_breakers"]
    own = settings(dry_multiplier=1, dry_sequence_breakers=["xy"], tokenizer=tokenizer)
    assert list(own["dry_sequence_breakers"]) == [ids("x", "y")]


def test_bash_quoted_newline_is_a_newline():
    tokenizer = tiny_tokenizer("tokenizers")
    typed = settings(r"--dry-multiplier 1 --dry-sequence-breaker $'\n'", tokenizer=tokenizer)
    assert typed == settings({"dry_multiplier": 1, "dry_sequence_breakers": ["\n"]}, tokenizer=tokenizer)


def test_ignore_eos_outlasts_a_keyword_bias():
    chain = settings({"ignore_eos": True, "logit_bias": [[1, 1]]}, logit_bias={2: 3}, eos_token_ids=[5])
    assert chain["logit_bias"] == {2: 3, 5: -math.inf}


def test_the_body_is_not_changed():
    body = {"top_p": 7, "logit_bias": [[1, False]], "samplers": ["top_p"]}
    before = json.dumps(body)
    settings(body, top_k=3)
    assert json.dumps(body) == before


def test_other_keys_and_idle_features_are_passed_over():
    keys = """prompt messages model stream stop n n_predict n_keep n_probs max_tokens logprobs top_logprobs id_slot
        cache_prompt timings_per_token post_sampling_probs backend_sampling speculative.p_min penalize_nl lora tools"""
    idle = {
        "grammar": "",
        "response_format": {"type": "text"},
        "top_a": 0,
        "repetition_penalty": 1,
        "json_schema": None,
    }
    assert settings(dict.fromkeys(keys.split(), 1) | idle) == DEFAULTS
    flags = "--threads 4 --keep 1 --draft-p-min 0.5 --port 80 --jinja --reasoning-budget -1 -sm row -ts 1,1"
    assert settings(shlex.split(flags)) == DEFAULTS


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"grammar": 'root ::= "a"'}, "grammar needs tokenizer="),
        ({"json_schema": {}}, "json_schema"),
        ({"reasoning_budget_tokens": 0}, "reasoning_start="),
        ({"temprature": 1}, "Did you mean 'temperature'"),
        ({"temp": 1}, "Did you mean 'temperature'"),
        ({"topK": 5}, "Did you mean 'top_k'"),
        ({"repetition_penalty": 1.1}, "Did you mean 'repeat_penalty'"),
        ({"repitition_penalty": 1.1}, "Did you mean 'repeat_penalty'"),
        ({"eta_cutoff": 0.1}, "keyword eta_cutoff="),
        ({"samplers": ["top_k", "infill"]}, "infill needs tokenizer="),
        ({"top_k": 2.5}, "top_k must be a whole number"),
        ({"top_p": True}, "top_p must be a number"),
        ({"top_p": math.nan}, "top_p must be a number"),
        ({"adaptive_decay": 2}, "adaptive_decay"),
        ({"ignore_eos": "false"}, "true or false"),
        ({"ignore_eos": True}, "eos_token_ids="),
        ({"logit_bias": [1, 2]}, "pair"),
        ({"logit_bias": [[1, True]]}, "must be a number"),
        ({"logit_bias": {"Hello": 1}}, "'Hello'.*tokenizer="),
        ({"dry_multiplier": 0.8}, "tokenizer="),
        ('{"top_k": 5,}', "not valid JSON"),
        (b"", "not valid JSON"),
        ("[1]", "JSON object"),
        ("request.json", "neither JSON nor"),
        ("--temp", "--temp needs a value"),
        ("--temp 0,7", "--temp must be a number"),
        ("--tmep 0.7", "Did you mean '--temp'"),
        ("\u2014top-k 5", "Did you mean '--top-k'"),
        ("--mirostat 3", "0, 1 or 2"),
        ("--mirostat-tau 3", "Did you mean '--mirostat-ent'"),
        ("-l 15043", "15043\\+1"),
        ("--grammar-file json.gbnf", "--grammar-file"),
        ("-p 'open", "closing quotation"),
        ("""curl --data '{"top_k": 5}'""", "without curl"),
    ],
)
def test_refusals_name_the_cause(source, message):
    with pytest.raises(ValueError, match=message):
        settings(source)


def test_wrong_types_and_keywords():
    with pytest.raises(TypeError, match="request body"):
        settings(0.7)
    with pytest.raises(TypeError, match="top_q"):
        settings(top_q=None)
