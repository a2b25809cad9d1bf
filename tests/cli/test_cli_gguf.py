"""The command line with a GGUF file, as the model and as the tokenizer."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from tiny_gguf import BOS, CONTEXT, PIECES, write_tiny_gguf

from pysample import SamplerChain

llama_cpp = pytest.importorskip("llama_cpp")
pytest.importorskip("gguf")

LETTERS = f"--allowed-ids {','.join(map(str, b'abcdefgh'))}"
TEMPLATE = "{{ bos_token }}Q: {{ messages[0].content }}{% if add_generation_prompt %} A:{% endif %}"


@pytest.fixture
def generate(cli):
    write_tiny_gguf("tiny.gguf", lambda writer: writer.add_chat_template(TEMPLATE))
    return lambda flags: cli(f"generate -m tiny.gguf hello {flags}").removesuffix("\n")


@pytest.mark.parametrize(("flag", "prompt"), [("", b"<s>Q: hello A:"), ("--raw", b"hello")])
def test_the_text_is_a_plain_loops(generate, flag, prompt):
    llm = llama_cpp.Llama("tiny.gguf", logits_all=True, verbose=False)
    chain, unread = SamplerChain(allowed_ids=list(b"abcdefgh"), seed=3), llm.tokenize(prompt, False, special=True)
    assert (unread[0] == BOS) == (not flag)
    for _ in range(20):
        llm.eval(unread)
        unread = [chain.sample(llm.scores[llm.n_tokens - 1])]
    assert generate(f"{LETTERS} -n 20 -s 3 {flag}") == bytes(chain.history).decode()


def test_the_seed_that_is_shown_repeats_the_text(generate, cli):
    text = generate(f"{LETTERS} -n 30")
    assert generate(f"{LETTERS} -n 30 --seed {re.search(r'seed ([0-9]+)', cli.stderr)[1]}") == text


def test_the_loops_flags(generate, cli):
    flags = f"{LETTERS} -n 30 -s 0"
    text = generate(flags)
    assert generate(f"{flags} --draft lookup") == text
    assert generate(f"{flags} --stop {text[9:12]} --stop never") == text[: text.index(text[9:12])]
    assert "finish reason: stop" in cli.stderr
    assert text[9:11] not in generate(f"{flags} --banned-strings {text[9:11].upper()}")
    assert generate("--allowed-ids 97 --stop-on-loop 1 3") == "aaa"
    assert generate(r"--forced-tokens 97,10,98 --stop '\n'") == "a"


def test_a_schema_and_a_thinking_budget(generate):
    pytest.importorskip("llguidance")
    schema = {"properties": {"ok": {"type": "boolean"}}, "type": "object", "required": ["ok"]}
    Path("schema.json").write_text(json.dumps(schema | {"additionalProperties": False}))
    thinking = "--reasoning-start [ --reasoning-end ] --forced-tokens 91 --reasoning-budget 0"
    text = generate(f"-jf schema.json {thinking} --reasoning-budget-message enough")
    assert text in ('[enough]{"ok": true}', '[enough]{"ok": false}')


def test_the_text_stays_within_the_context(generate):
    assert len(generate("--allowed-ids 97 --raw -n 1000000000")) == CONTEXT - 4  # "he", "l", "l" and "o"


def test_as_a_tokenizer(generate, cli):
    np.save("row.npy", np.eye(1, len(PIECES), PIECES.index(b" cat")))
    assert cli("sample row.npy --tokenizer tiny.gguf --temp 0").endswith("\t' cat'\n")
    assert not cli.stderr


def test_a_file_that_is_no_model(generate, cli):
    whole = Path("tiny.gguf").read_bytes()
    for content, cause in [(b"", "not a GGUF"), (whole[:100], "cannot load"), (whole[:-5000], "cannot load")]:
        Path("bad.gguf").write_bytes(content)
        assert cause in cli.mistake("generate -m bad.gguf hello")
    assert "absent.gguf: No such file" in cli.mistake("generate -m absent.gguf hello")
