"""What every adapter is held to: a plain loop of `sample` on the logits that the runtime's model gave."""

import json

import pytest
from tiny_gguf import BOS, EOS, PIECES

from pysample import SamplerChain

PROMPT = list(b"the cat sat on the cat")
SCHEMA = {
    "type": "object",
    "properties": {"pet": {"enum": ["cat", "dog", "newt"]}, "tame": {"type": "boolean"}},
    "required": ["pet", "tame"],
    "additionalProperties": False,
}
LIMIT = 200  # more tokens than any of these chains takes to end
TEXT_ONLY = {"vocab_size": 128}  # ASCII, so that a text shows every token and does not end

_PENALTIES = {"repeat_penalty": 1.5, "frequency_penalty": 0.3, "dry_multiplier": 1}
_SETTINGS = {
    "penalties": {**_PENALTIES, "top_k": 60, "temperature": 1.5, "logit_bias": {EOS: 4, BOS: -99}, "min_tokens": 8},
    "picker": {
        "mirostat": 2,
        "xtc_probability": 0.3,
        "temperature": 2,
        "logit_bias": {EOS: 6, BOS: -99},
        "min_tokens": 8,
    },
    "schema": {**_PENALTIES, "json_schema": SCHEMA, "adaptive_target": 0.5},
}
each_kind = pytest.mark.parametrize("kind", _SETTINGS)


def chain_of(kind, tokenizer, seed=1):
    if kind == "schema":
        pytest.importorskip("llguidance")
    return SamplerChain(**_SETTINGS[kind], tokenizer=tokenizer, seed=seed)


def plain_loop(chain, prompt, rows):
    """The tokens that a copy of the chain draws from these rows, to the end token."""
    chain = chain.copy()
    chain.accept_prompt(prompt)
    drawn = []
    for row in rows:
        drawn.append(chain.sample(row))
        if drawn[-1] == EOS:
            break
    return drawn


def check_reply(kind, chain, prompt, rows, reply):
    assert reply == plain_loop(chain, prompt, rows)
    assert len(reply) > 8
    assert reply[-1] == EOS
    if kind == "schema":
        check_json(b"".join(PIECES[token] for token in reply[:-1]))


def check_json(text):
    value = json.loads(text)
    assert value.keys() == {"pet", "tame"}
    assert value["pet"] in SCHEMA["properties"]["pet"]["enum"]
    assert isinstance(value["tame"], bool)
