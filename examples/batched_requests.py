"""A batched loop whose requests come and go. Each has its own chain, so its text does not depend on its neighbours.

pip install ".[transformers]"
"""

import argparse
from collections import deque
from typing import NamedTuple

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from pysample import SamplerChain, sample_batch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--slots", type=int, default=2, help="how many requests run at once")
slots = parser.parse_args().slots

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


class Request(NamedTuple):
    chain: SamplerChain  # its history is the request's text so far
    max_length: int


def submit(prompt: str, max_tokens: int, chain: SamplerChain) -> Request:
    chain.accept_prompt(tokenizer.encode(prompt))
    return Request(chain, len(chain.history) + max_tokens)


@torch.inference_mode()
def next_logits(texts: list[list[int]]) -> torch.Tensor:
    """Reads each text from its start, to stay short. A server would keep a cache for each request."""
    batch = tokenizer.pad({"input_ids": texts}, padding_side="left", return_tensors="pt")
    positions = (batch.attention_mask.cumsum(1) - 1).clamp(min=0)
    return model(**batch, position_ids=positions, logits_to_keep=1).logits[:, -1]


waiting = deque(
    [
        submit("The capital of France is", 2, SamplerChain(temperature=0)),
        submit("Once upon a time", 14, SamplerChain(min_p=0.1, xtc_probability=0.5, seed=1)),
        submit("To make good tea,", 8, SamplerChain(top_p=0.9, temperature=0.7, seed=2)),
        submit("The sea is", 8, SamplerChain(mirostat=2, mirostat_tau=3, seed=3)),
    ]
)
running: list[Request] = []
while waiting or running:
    while waiting and len(running) < slots:
        running.append(waiting.popleft())
    chains = [request.chain for request in running]
    tokens = sample_batch(chains, next_logits([chain.history for chain in chains]))
    for request, token in zip(running.copy(), tokens, strict=True):
        if token == tokenizer.eos_token_id or len(request.chain.history) == request.max_length:
            running.remove(request)
            print(repr(tokenizer.decode(request.chain.history, skip_special_tokens=True)))
