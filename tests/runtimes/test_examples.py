"""Runs every example as a user would."""

import collections
import itertools
import json
import math
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pysample import SamplerChain

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(script, *arguments, needs=("torch", "transformers"), python_flags=()):
    for module in needs:
        pytest.importorskip(module)
    command = [sys.executable, "-X", "utf8", *python_flags, EXAMPLES / script, *arguments]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert result.returncode == 0, result.stderr
    return result


def test_every_example_is_run_by_a_test():
    tests = "".join(path.read_text(encoding="utf-8") for path in Path(__file__).parents[1].rglob("test_*.py"))
    assert [path.name for path in EXAMPLES.glob("*.py") if f'{path.name}"' not in tests] == []


@pytest.mark.model
def test_decode_loop_answers_the_question():
    assert "Paris" in run("decode_loop.py").stdout


@pytest.mark.model
def test_transformers_streams_then_gives_four_different_answers():
    streamed, batch = run("transformers_generate.py").stdout.rsplit("---\n", 1)
    assert streamed.startswith("Once upon a time")
    assert len(streamed.split()) > 10
    assert len(set(batch.splitlines())) == 4


def test_llama_cpp_python_continues_the_prompt(tiny_gguf_path):
    assert re.match(r"(?s)Once upon a time.{10}", run("llama_cpp_python.py", tiny_gguf_path, needs=()).stdout)


@pytest.mark.model
def test_onnx_loop_gives_the_torch_models_text_without_torch(tmp_path, tiny_model):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tiny_model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    tiny_model.generation_config.eos_token_id = tokenizer.eos_token_id
    for part in (tokenizer, tiny_model):
        part.save_pretrained(tmp_path / "torch")
    run("export_onnx.py", tmp_path / "onnx", "--model", tmp_path / "torch", needs=("onnxscript", "onnxruntime"))

    options = ("--prompt", "Hello there", "--temperature", "0")
    result = run("onnx_loop.py", tmp_path / "onnx", *options, python_flags=("-X", "importtime"))
    expected = tiny_model.generate(**tokenizer("Hello there", return_tensors="pt"), max_new_tokens=30)
    assert result.stdout == tokenizer.decode(expected[0], skip_special_tokens=True) + "\n"
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "onnxruntime" in imported
    assert "torch" not in imported


@pytest.mark.model
def test_a_request_gives_the_same_text_alone_as_in_a_batch():
    alone, batched = (run("batched_requests.py", "--slots", slots).stdout.splitlines() for slots in "13")
    assert len(alone) == 4
    assert alone != batched  # they finish in another order
    assert sorted(alone) == sorted(batched)


@pytest.mark.model
def test_constrained_text_is_json_that_fits_the_schema():
    city = json.loads(run("constrained_json.py", needs=("torch", "transformers", "llguidance")).stdout)
    types = {"city": str, "country": str, "population": int, "is_capital": bool}
    assert {key: type(value) for key, value in city.items()} == types
    assert city["city"] == "Paris"


@pytest.mark.model
def test_speculative_decoding_keeps_some_guesses():
    text = run("speculative.py").stdout
    assert text.startswith("The history of the bicycle begins")
    assert int(re.search(r"Kept (\d+) guesses", text)[1]) > 0


@pytest.mark.parametrize("settings", [{"repeat_penalty": 2, "temperature": 1.5}, {"mirostat": 2, "mirostat_tau": 1.2}])
def test_speculative_decoding_preserves_the_targets_distribution(settings):
    speculate = runpy.run_path(str(EXAMPLES / "speculative.py"))["speculate"]
    rng, trials, length = np.random.default_rng(0), 2000, 5
    target_logits = np.log([[0.5, 0.3, 0.2], [0.1, 0.3, 0.6], [0.45, 0.45, 0.1]])  # the row after each token
    draft_logits = target_logits + rng.normal(0, 0.8, (3, 3))
    models = [lambda tokens, n, table=table: table[tokens[-n:]] for table in (target_logits, draft_logits)]

    counts = collections.Counter()
    for trial in range(trials):
        target, draft = SamplerChain(seed=trial, **settings), SamplerChain(top_p=0.9, seed=trial)
        target.accept_prompt(0)
        draft.accept_prompt(0)
        while len(target.history) <= length:
            speculate(*models, target, draft)
        assert draft.history == target.history
        counts[tuple(target.history[1 : length + 1])] += 1

    def probability(tokens):
        chain, result = SamplerChain(**settings), 1.0
        chain.accept_prompt(0)
        for token in tokens:
            row = target_logits[chain.history[-1]]
            if not (result := result * chain.distribution(row).prob(token)):
                break
            chain.accept(token, logits=row)
        return result

    expected = {text: trials * p for text in itertools.product(range(3), repeat=length) if (p := probability(text))}
    assert counts.keys() <= expected.keys()
    chi_square = sum((counts[text] - count) ** 2 / count for text, count in expected.items())
    assert chi_square < len(expected) + 5 * math.sqrt(2 * len(expected))
