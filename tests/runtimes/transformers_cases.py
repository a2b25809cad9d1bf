"""Prompts for the tiny transformers model, and a decode loop written by hand."""

from functools import partial

import torch

from pysample import SamplerChain
from pysample.integrations.transformers import ChainLogitsProcessor, generate, set_chain

PROMPTS = [[5, 6, 7, 8], [9, 10]]
PADDED = torch.tensor([[5, 6, 7, 8], [0, 0, 9, 10]])
BATCH = {"input_ids": PADDED, "attention_mask": (PADDED != 0).long()}


def stateful_chain(seed=1):
    return SamplerChain(repeat_penalty=1.5, dry_multiplier=1, xtc_probability=0.3, mirostat=2, seed=seed)


def generating(way, model, chains):
    """The model's `generate`, with the chains put into it in one of the documented ways."""
    if way == "generate":
        return partial(generate, model, chains)
    if way == "set_chain":
        set_chain(model, chains)
        return model.generate
    sampling = {"processor": {}, "processor, sampling": {"do_sample": True}}[way]
    return partial(model.generate, logits_processor=[ChainLogitsProcessor(chains)], **sampling)


def by_hand(model, chain, prompt, count):
    chain.accept_prompt(prompt)
    for _ in range(count):
        chain.sample(model(torch.tensor([chain.history])).logits[0, -1])
    return chain.history
