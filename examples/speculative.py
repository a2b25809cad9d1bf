"""Speculative decoding: a small model guesses a few tokens, and the large one checks them all in one pass.

The text has exactly the distribution that the target's chain would give alone, whatever the draft's chain is.

pip install ".[transformers]"
"""

from collections.abc import Callable
from typing import Any

from pysample import SamplerChain

# Maps (tokens, n) to the logits after each of the last n tokens.
Model = Callable[[list[int], int], Any]


def speculate(target_model: Model, draft_model: Model, target: SamplerChain, draft: SamplerChain) -> list[int]:
    """Add one to five tokens to both chains' history, and return them."""
    guesses, proposed = [], []
    for _ in range(4):
        row = draft_model(draft.history, 1)[0]
        proposed.append(draft.distribution(row))
        guesses.append(draft.sample(row))
    tokens = target.verify(target_model(draft.history, len(guesses) + 1), guesses, proposed=proposed)
    draft.rewind(len(guesses))
    draft.accept(tokens)
    return tokens


def main() -> None:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from pysample.integrations.transformers import model_function

    names = "openai-community/gpt2", "distilbert/distilgpt2"
    tokenizer = AutoTokenizer.from_pretrained(names[0])
    models = [model_function(AutoModelForCausalLM.from_pretrained(name)) for name in names]
    target = SamplerChain(repeat_penalty=1.1, top_k=40, temperature=0.7, eos_token_ids=tokenizer.eos_token_id, seed=1)
    target.accept_prompt(tokenizer.encode("The history of the bicycle begins"))
    draft, kept = target.copy(), []

    while len(target.history) < 50 and target.history[-1] != tokenizer.eos_token_id:
        kept.append(len(speculate(*models, target, draft)) - 1)
    print(tokenizer.decode(target.history, skip_special_tokens=True))
    print(f"Kept {sum(kept)} guesses in {len(kept)} passes of the large model.")


if __name__ == "__main__":
    main()
