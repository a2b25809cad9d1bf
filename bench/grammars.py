"""Grammars against their goals, and against llama.cpp's own: python -m bench.grammars VOCABULARY.gguf"""

import argparse
import ctypes
import json
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

import numpy as np

from bench.report import show
from bench.timing import Job, call_job, race
from pysample import SamplerChain
from pysample.extras import require
from pysample.text.vocabulary import vocabulary_of

VOCABULARY_HELP = "a GGUF file of about 150k tokens, such as models/ggml-vocab-qwen2.gguf in llama.cpp's source"
SETTINGS = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8, "seed": 0}


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


_STRING = {"type": "string"}
SCHEMA = _object(
    name=_STRING,
    age={"type": "integer"},
    role={"enum": ["engineer", "designer", "manager"]},
    active={"type": "boolean"},
    address=_object(street=_STRING, city=_STRING),
    skills={"type": "array", "items": _STRING},
    summary=_STRING,
)
PERSON = {
    "name": "Ada Lovelace",
    "age": 36,
    "role": "engineer",
    "active": True,
    "address": {"street": "12 St James's Square", "city": "London"},
    "skills": ["mathematics", "translation", "programming"],
    "summary": "She wrote the first published algorithm for a machine, and saw that it could work on more than numbers.",
}


def _replay(chain: SamplerChain, tokens: list[int], width: int, restart: Callable[[], object] | None = None) -> Job:
    """Mask and draw, on rows in which the text's next token stands out."""
    noise = np.random.default_rng(0).normal(0, 2, width).astype(np.float32)
    row = noise.copy()

    def row_for(token: Any) -> tuple[Any, int]:
        row[:] = noise
        row[token] = 30
        return row, int(token[0])

    def draw(argument: tuple[Any, int]) -> None:
        # The first call of a round only warms up, on the last row.
        if chain.sample(argument[0]) != argument[1]:
            raise RuntimeError("The grammar did not let the text through.")

    # A round is the last row and then all of them, so the text is turned by one.
    return Job(draw, np.array([[token] for token in [*tokens[1:], tokens[0]]]), row_for, restart or chain.reset)
