import os
import subprocess
import sys

import numpy as np
import pytest

import pysample
from pysample import SamplerChain
from pysample.core import available_isas
from pysample.settings import SETTINGS
from pysample.settings.stages import DEFAULT_SEQUENCE, parse_sequence, with_stages

SIX = ("top_k", "tail_free", "typical", "top_p", "min_p", "temperature")


@pytest.mark.parametrize(
    "written",
    [
        "kfypmt",
        " KFYPMT",
        "top_k;tfs;typ_p;top_p;min_p;temp",
        "Top-K, tfs_z, typical_p, nucleus, MinP, temperature,",
        SIX,
    ],
)
def test_ways_to_write_a_sequence(written):
    assert parse_sequence(written) == SIX


def test_a_name_wins_over_letters():
    assert [parse_sequence(name) for name in ("temp", "eta", "typ")] == [("temperature",), ("eta",), ("typical",)]


def test_missing_stages_take_their_default_places():
    assert with_stages([]) == list(DEFAULT_SEQUENCE)
    assert with_stages(["top_k", "xtc"], ["smoothing", "top_a", "top_k"]) == ["top_k", "top_a", "xtc", "smoothing"]


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"top_pp": 0.9}, TypeError, "top_pp=0.9. Did you mean 'top_p'"),
        ({"repetition_penalty": 1.1}, TypeError, "Did you mean 'repeat_penalty'"),
        ({"sampler_sequence": ["tempreture"]}, ValueError, "'tempreture'. Did you mean 'temperature'"),
        ({"sampler_sequence": {"top_k", "top_p"}}, TypeError, "in order"),
        ({"sampler_sequence": [3]}, TypeError, "neither"),
        ({"sampler_sequence": "k", "top_p": 0.9}, ValueError, "top_p=0.9 would be ignored"),
        ({"top_p": 1.5}, ValueError, r"top_p must be .* in \[0, 1\], not 1.5"),
        ({"top_p": "0.9"}, TypeError, "top_p must be a number"),
        ({"top_k": np.array([1, 2])}, TypeError, "top_k must be a number"),
        ({"max_tokens": 3}, TypeError, "your loop"),
        ({"sampler_sequence": "top_k;mirostat"}, ValueError, "mirostat last"),
        ({"top_k": True}, TypeError, "top_k must be a number"),
        ({"top_k": 2.5}, ValueError, "whole number"),
        ({"temperature": -1}, ValueError, "at least 0"),
        ({"temperature": 10**400}, ValueError, "finite"),
        ({"repeat_penalty": 0}, ValueError, "above 0"),
        ({"repeat_last_n": -2}, ValueError, "at least -1"),
        ({"dry_base": 0.9}, ValueError, "at least 1"),
        ({"adaptive_decay": 0.995}, ValueError, "0.99"),
        ({"adaptive_target": 1.1}, ValueError, "at most 1"),
        ({"mirostat": 3}, ValueError, r"\[0, 2\]"),
        ({"mirostat": 2, "adaptive_target": 0}, ValueError, "Choose one"),
        ({"min_tokens": 3}, ValueError, "needs eos_token_ids"),
        ({"min_length": 3}, ValueError, "needs eos_token_ids"),
        ({"top_h": 0}, ValueError, "above 0, not 0; None is off"),
        ({"top_h": 1.5}, ValueError, "top_h"),
        ({"smoothing_curve": 3.5}, ValueError, r"\[1, 3\]"),
        ({"infill": "false"}, ValueError, "true or false"),
        ({"infill": True}, ValueError, "tokenizer"),
        ({"sampler_sequence": "kpt", "top_a": 0.2}, ValueError, "top_a=0.2 would be ignored"),
        ({"sampler_sequence": "ey" * 5000}, ValueError, "at most 64"),
        ({"penalty_scope": "outputs"}, ValueError, "Did you mean 'output'"),
        ({"logit_bias": {1: np.inf}}, ValueError, r"logit_bias\[1\]"),
        ({"logit_bias": {1: np.nan}}, ValueError, r"logit_bias\[1\]"),
        ({"logit_bias": {-1: 1}}, ValueError, "logit_bias"),
        ({"logit_bias": {1: 1, "1": 2}}, ValueError, "twice"),
        ({"dry_sequence_breakers": ["\n"]}, TypeError, "sequence_breakers"),
        ({"bad_words_ids": [[]]}, ValueError, "empty"),
        ({"eos_token_ids": [2**31]}, ValueError, "outside"),
        ({"seed": -2}, ValueError, "seed"),
        ({"vocab_size": 0}, ValueError, "vocab_size"),
        ({"backend": "torch"}, ValueError, "'c' or 'numpy'"),
    ],
)
def test_refusals(keywords, error, message):
    with pytest.raises(error, match=message):
        SamplerChain(**keywords)


@pytest.mark.parametrize("name", [name for name, setting in SETTINGS.items() if setting.kind in (int, float)])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_no_number_may_be_nan_or_infinite(name, value):
    with pytest.raises(ValueError, match=name):
        SamplerChain(**{name: value})


def nested(wrap):
    value = 0
    for _ in range(5000):
        value = wrap(value)
    return value


HUGE_VALUES = {
    "text": "x\n" * 500_000,
    "number": -(10**5000),
    "list of numbers": [10**5000] * 3,
    "text among ids": [*range(200_000), "x" * 500_000],
    "ragged list": [1, [2, [3]]] * 1000,
    "deep list": nested(lambda value: [value]),
    "deep dict": nested(lambda value: {"key": value}),
    "array": np.full((30, 30), 0.5),
}


@pytest.mark.parametrize("value", HUGE_VALUES.values(), ids=HUGE_VALUES)
def test_an_error_quotes_only_a_short_line_of_the_value(value):
    for name in ("top_p", "min_tokens", "penalty_scope", "infill", "xtc_exempt", "bad_words_ids", "logit_bias"):
        with pytest.raises((TypeError, ValueError), match=name) as caught:
            SamplerChain(**{name: value})
        assert len(str(caught.value)) < 200 and "\n" not in str(caught.value)


def test_nothing_is_on_at_the_defaults():
    for keywords in (dict.fromkeys(SETTINGS), {name: setting.default for name, setting in SETTINGS.items()}):
        chain = SamplerChain([], **keywords)
        assert chain.settings == {"sampler_sequence": []}
        assert [stage.name for stage in chain.explain([1, 2]).stages] == ["input"]


def test_settings_as_json_and_numpy_give_them():
    chain = SamplerChain(
        top_k=40.0, top_p=np.float32(0.5), logit_bias={"7": 1}, eos_token_ids=np.int64(2), seed=np.int8(3)
    )
    assert chain.settings == {"logit_bias": {7: 1}, "top_k": 40, "top_p": 0.5, "eos_token_ids": (2,)}


def test_settings_and_repr_show_what_is_on_in_order():
    chain = SamplerChain("tkp", top_k=5, top_p=1, temperature=0.5, seed=3)
    assert list(chain.settings) == ["sampler_sequence", "temperature", "top_k"]
    assert eval(repr(chain)).__getstate__()["draw_words"] == chain.__getstate__()["draw_words"]
    assert eval(repr(chain)).settings == chain.settings


def test_a_chain_keeps_its_own_copy_of_the_settings(make):
    biases = {0: 5}
    chain = make(logit_bias=biases, temperature=0)
    biases[1] = chain.settings["logit_bias"][1] = 50
    assert chain.sample([0, 0]) == 0


@pytest.mark.parametrize("extreme", [1e-300, 1e308])
@pytest.mark.parametrize("width", [5, 9000])
def test_extreme_settings_still_give_a_distribution(make, extreme, width):
    names = ["repeat_penalty", "frequency_penalty", "dry_multiplier", "temperature", "dynatemp_range", "top_n_sigma"]
    row = np.linspace(-3, 3, width)
    for name in [*names, "smoothing_factor", "mirostat_tau", "mirostat_eta"]:
        chain = make(
            [*"tsdet", "smoothing"], mirostat=2 * name.startswith("miro"), logit_bias={3: extreme}, **{name: extreme}
        )
        chain.accept([0, 4, 0, 4, 0])
        assert all(0 <= chain.sample(row) < width for _ in range(3))
        assert chain.distribution(row).probs.sum() == pytest.approx(1)


def run_with_isa(name):
    command = [sys.executable, "-P", "-c", "import pysample; print(pysample.isa())"]
    return subprocess.run(command, env=os.environ | {"PYSAMPLE_ISA": name}, capture_output=True, text=True)


def test_the_environment_picks_the_instruction_set():
    assert pysample.isa() in available_isas()
    assert run_with_isa("").stdout.strip() == available_isas()[0]
    assert run_with_isa("Portable ").stdout.strip() == "portable"
    assert "can run only" in run_with_isa("mmx").stderr
