import re

import numpy as np
import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.model
@pytest.mark.parametrize("raw", [False, True])
def test_greedy_text_is_that_of_transformers(cli, raw):
    prompt = "The capital of France is"
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    chat = tokenizer.apply_chat_template(
        [{"role": "user", "content": prompt}], add_generation_prompt=True, tokenize=False
    )
    inputs = tokenizer(prompt if raw else chat, return_tensors="pt")
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    expected = model.generate(**inputs, max_new_tokens=5, do_sample=False)[0, -5:]
    cli.capsys.readouterr()

    assert (
        cli(f"generate --model {MODEL} '{prompt}' --temp 0 -n 5 {'--raw' * raw}") == tokenizer.decode(expected) + "\n"
    )
    assert re.search(r"^5 tokens, [\d.]+ tokens a second, <?[\d.]+% of the time spent sampling", cli.stderr, re.M)


@pytest.mark.model
def test_a_tokenizer_gives_token_text_and_breakers(cli):
    (token,) = transformers.AutoTokenizer.from_pretrained(MODEL).encode(" cat")
    np.save("row.npy", np.eye(1, 49152, token))
    flags = f"--tokenizer {MODEL} --temp 0 --dry-multiplier 9 --history {token},{token},{token},{token}"
    assert "' cat'" not in cli(f"sample row.npy {flags}")
    assert cli(f"sample row.npy {flags} --dry-sequence-breaker cat") == f"{token}\t' cat'\n"


def test_a_folder_without_a_model(cli):
    assert "cannot load '.'" in cli.mistake("generate --model . hello")
    assert "./absent is not a folder" in cli.mistake("generate --model ./absent hello")


@pytest.mark.model
def test_settings_by_model_name(cli):
    assert cli.final(f"1 3 2 --from-transformers {MODEL}") == {1: 1}  # its config has no do_sample


@pytest.mark.model
def test_generation_stays_within_the_context(cli):
    command = "generate --model distilbert/distilgpt2 --temp 0"
    assert "context of 1,024" in cli.mistake(f"{command} '{' a' * 1024}'")
    cli(f"{command} '{' a' * 1022}'")
    assert "\n2 tokens, " in cli.stderr
