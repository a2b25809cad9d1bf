"""Speculative decoding: a small model guesses a few tokens, and the large one checks them all in one pass.

The text has exactly the distribution that the target's chain would give alone, whatever the draft's chain is.

pip install ".[transformers]"
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pysample import SamplerChain, draw

# Maps (tokens, n) to the logits after each of the last n tokens.
Model = Callable[[list[int], int], Any]


def speculate(
    target_model: Model, draft_model: Model, target: SamplerChain, draft: SamplerChain, rng: np.random.Generator
) -> int:
    """Add one to five tokens to both chains' history, and return how many of the draft's four guesses were kept."""
    guesses = []
    for _ in range(4):
        row = draft_model(draft.history, 1)[0]
        draft_probs = draft.distribution(row).dense()
        guesses.append((draft.sample(row), draft_probs))

    rows = target_model(draft.history, len(guesses) + 1)
    for kept, (guess, draft_probs) in enumerate(guesses):
        target_probs = target.distribution(rows[kept]).dense()
        if rng.random() * draft_probs[guess] >= target_probs[guess]:
            # Turned down: draw from the probability that the draft fell short of.
            token = draw(np.maximum(target_probs - draft_probs, 0), rng.random())
            target.accept(token, logits=rows[kept])
            draft.rewind(len(guesses) - kept)
            draft.accept(token)
            return kept
        target.accept(guess, logits=rows[kept])  # with logits, so that XTC and mirostat move on as after a draw
    draft.accept(target.sample(rows[-1]))
    return len(guesses)


def load(name: str) -> Model:
    import torch
    from transformers import AutoModelForCausalLM, DynamicCache

    model, cache = AutoModelForCausalLM.from_pretrained(name), DynamicCache()

    @torch.inference_mode()
    def logits(tokens: list[int], n: int) -> Any:
        cache.crop(min(0, len(tokens) - n - cache.get_seq_length()))  # forget guesses that were turned down
        return model(torch.tensor([tokens[cache.get_seq_length() :]]), cache=cache).logits[0, -n:]

    return logits


def main() -> None:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    models = load("openai-community/gpt2"), load("distilbert/distilgpt2")
    # Different seeds, because the proof needs the chains' random numbers to be independent.
    chains = target, _ = [SamplerChain(repeat_penalty=1.1, top_k=40, temperature=0.7, seed=seed) for seed in (1, 2)]
    for chain in chains:
        chain.accept_prompt(tokenizer.encode("The history of the bicycle begins"))

    rng, kept = np.random.default_rng(3), []
    while len(target.history) < 50 and tokenizer.eos_token_id not in target.history:
        kept.append(speculate(*models, *chains, rng))
    print(tokenizer.decode(target.history).partition(tokenizer.eos_token)[0])
    print(f"Kept {sum(kept)} guesses in {len(kept)} passes of the large model.")


if __name__ == "__main__":
    main()
