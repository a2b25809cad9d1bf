"""Record the logits that the `pysample` command uses when it is given none.

Needs the `transformers` extra. From the root of the repository: python scripts/record_example.py
"""

import json
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "My favorite animal is the"
TOKENS_KEPT = 1000  # the whole row would be forty times larger
TARGET = Path(__file__).parents[1] / "pysample" / "cli" / "example.json"


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    with torch.no_grad():
        row = model(**tokenizer(PROMPT, return_tensors="pt")).logits[0, -1]
    likeliest = row.topk(TOKENS_KEPT).indices
    logits = {tokenizer.decode(token): round(row[token].item(), 4) for token in likeliest.tolist()}
    if len(logits) != TOKENS_KEPT:
        raise SystemExit("Two tokens have the same text: choose another prompt.")
    example = {
        "model": MODEL,
        "credit": "SmolLM2 is by Hugging Face, under the Apache License 2.0.",
        "prompt": PROMPT,
        "mass": round(row.softmax(-1)[likeliest].sum().item(), 4),
        "logits": logits,
    }
    TARGET.write_text(json.dumps(example) + "\n")


if __name__ == "__main__":
    main()
