"""The same seed, settings and logits give the tokens that scripts/record_llama_cpp_tokens.py got from llama.cpp."""

import json

import llama_cpp_recipe as recipe
import pytest

from pysample import SamplerChain

RECORDED = json.loads(recipe.RECORDING.read_bytes())


@pytest.mark.parametrize(("width", "checksum"), RECORDED["checksums"].items())
def test_the_logits_are_those_that_llama_cpp_saw(width, checksum):
    assert recipe.checksum(int(width)) == checksum


@pytest.mark.parametrize("backend", ["c", "numpy"])
@pytest.mark.parametrize("case", RECORDED["cases"], ids=lambda case: f"{case['name']}, {case['width']}")
def test_draws_llama_cpps_tokens(case, backend):
    biases = {int(token): bias for token, bias in case["settings"].get("logit_bias", {}).items()}
    chain = SamplerChain(**case["settings"] | {"logit_bias": biases}, seed=case["seed"], backend=backend)
    assert recipe.draw_tokens(chain, case["width"]) == case["tokens"]
