"""Random logits under random schemas end in JSON that the jsonschema package accepts."""

import json
import os
import random

import numpy as np
import pytest
from text.conftest import FAMILIES

from pysample import SamplerChain

jsonschema = pytest.importorskip("jsonschema")
pytest.importorskip("llguidance")

SCHEMAS = int(os.environ.get("PYSAMPLE_RANDOM_GRAMMARS", 100))
NAMES = ["a", "the cat", "café", 'q"\\\n', "", "type", "</s>"]
PATTERNS = [r"^[a-c]{2,4}$", r"^\d\D\w\W$", r"^(cat|é)\s\S$", r'^["\\]+$', "a."]


def some(rng, **keywords):
    return {keyword: value for keyword, value in keywords.items() if rng.random() < 0.6}


def random_schema(rng, depth=0):
    def inner():
        return random_schema(rng, depth + 1)

    low, size = rng.choice([-20, -3, -1, 0, 0, 1, 9, 100]), rng.randint(0, 2)
    match rng.randrange(12 if depth < 3 else 6):
        case 0:
            return {"type": rng.choice(["boolean", "null", ["null", "integer"], "number"])}
        case 1:
            limits = some(rng, minimum=low, exclusiveMaximum=abs(low) + 12, multipleOf=rng.randint(2, 5))
            return {"type": "integer", **limits}
        case 2:
            low += rng.choice([0, 0, 0.5, 0.125])
            lower, upper = rng.choice(["minimum", "exclusiveMinimum"]), rng.choice(["maximum", "exclusiveMaximum"])
            return {"type": "number", lower: low, upper: low + rng.choice([0.0625, 0.5, 1, 250])}
        case 3:
            return {"type": "string", **some(rng, minLength=size, maxLength=6, pattern=rng.choice(PATTERNS))}
        case 4:
            return {"enum": rng.sample([*NAMES, 1, 12, -0.5, True, None, [1, "a"], {"a": {}}], 3)}
        case 5:
            return rng.choice([{}, {"type": "string", "format": rng.choice(["date", "ipv4", "uuid"])}])
        case 6:
            limits = some(rng, minItems=size, maxItems=size + 2, prefixItems=[inner()])
            return {"type": "array", "items": inner(), **limits}
        case 7:
            return {"anyOf": [inner(), inner()]}
        case 8:
            return {"anyOf": [{"type": "null"}, {"type": "array", "items": {"$ref": "#"}, "maxItems": 1}]}
        case _:
            properties = {name: inner() for name in rng.sample(NAMES, 3)}
            more = some(rng, required=list(properties)[:size], additionalProperties=rng.choice([False, inner()]))
            return {"type": "object", "properties": properties, **more}


@pytest.mark.parametrize(
    ("family", "padding"), [("byte-level", 0), ("byte-level", 45), ("SentencePiece", 7), ("SentencePiece Llama", 0)]
)
def test_random_logits_end_in_valid_json(family, padding, tmp_path):
    tokenizer = FAMILIES[family](tmp_path)
    pieces = SamplerChain(tokenizer=tokenizer).vocabulary.token_bytes
    # Closing is favoured, so that a text with no bound ends soon. The padding is favoured most, and must never come.
    bias = np.array([{b'"': 4, b"]": 4, b"}": 4, b",": 2}.get(piece, 0) for piece in pieces] + [9] * padding)
    for seed in range(SCHEMAS):
        schema = random_schema(random.Random(f"{family} {padding} {seed}"))
        chain, noise = SamplerChain(tokenizer=tokenizer, json_schema=schema, seed=seed), np.random.default_rng(seed)
        while chain.sample(bias + noise.normal(size=len(bias))) not in chain.end_tokens:
            assert len(chain.history) < 5000, schema
        reply = [int(token) for token in chain.history[:-1]]
        text = tokenizer.detokenize(reply) if "Llama" in family else tokenizer.decode(reply)
        jsonschema.validate(json.loads(text), schema, format_checker=jsonschema.FormatChecker())


def test_a_row_narrower_than_the_tokenizer(byte_level):
    """Some models leave the last special tokens out of their output layer."""
    chain = SamplerChain(tokenizer=byte_level, json_schema={"type": "boolean"}, eos_token_ids=[0], temperature=0)
    assert bytes(chain.sample(np.arange(200.0)) for _ in range(5)) == b"true\0"


def test_a_leading_space_is_text(tmp_path):
    """SentencePiece hides it when a reply is decoded alone, but not after a prompt."""
    tokenizer = FAMILIES["SentencePiece"](tmp_path)
    for choice in ["the cat", " the cat"]:
        chain = SamplerChain(tokenizer=tokenizer, choices=[choice])
        assert tokenizer.decode([*tokenizer.encode("a").ids, *chain.take_forced()]) == f"a{choice}"


def test_forced_text_may_end_in_a_space_that_no_token_is(tmp_path):
    tokenizer = FAMILIES["WordPiece"](tmp_path)
    chain = SamplerChain(tokenizer=tokenizer, regex=" the (cat|sat)", temperature=0)
    assert tokenizer.decode([chain.sample(np.arange(float(tokenizer.get_vocab_size()))) for _ in range(2)]) == "the sat"
