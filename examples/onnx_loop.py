"""pysample.generate on ONNX Runtime, with no torch. export_onnx.py makes the folder.

pip install ".[onnx]"
python examples/onnx_loop.py smollm2-onnx
"""

import argparse
import json
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession
from tokenizers import Tokenizer

import pysample


class OnnxModel:
    """Gives the logits after each of the last `n` tokens, and runs only those that its cache lacks."""

    def __init__(self, path: Path) -> None:
        self.session = InferenceSession(path)
        self.tokens: list[int] = []
        # Each layer's keys and values have the shape (1, heads, tokens, head size), and start with no tokens.
        slots = self.session.get_inputs()[1:]
        self.cache = {slot.name: np.zeros((1, slot.shape[1], 0, slot.shape[3]), np.float32) for slot in slots}

    def __call__(self, tokens: list[int], n: int) -> np.ndarray:
        kept = min(len(self.tokens), len(tokens) - n)
        while self.tokens[:kept] != tokens[:kept]:  # the loop has taken tokens back
            kept -= 1
        past = {name: slot[:, :, :kept] for name, slot in self.cache.items()}
        logits, *present = self.session.run(None, {"input_ids": np.array([tokens[kept:]], np.int64), **past})
        self.tokens, self.cache = tokens, dict(zip(past, present, strict=True))
        return logits[0, -n:]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--prompt", default="The capital of France is")
parser.add_argument("--temperature", type=float, default=0.7)
args = parser.parse_args()

model = OnnxModel(args.folder / "model.onnx")
tokenizer = Tokenizer.from_file(str(args.folder / "tokenizer.json"))
end_tokens = json.loads((args.folder / "generation_config.json").read_bytes())["eos_token_id"]
chain = pysample.SamplerChain(
    tokenizer=tokenizer, eos_token_ids=end_tokens, top_k=40, min_p=0.1, temperature=args.temperature, seed=42
)

print(args.prompt, end="")
for step in pysample.generate(model, chain, tokenizer.encode(args.prompt).ids, max_new_tokens=30, draft="lookup"):
    print(step.text, end="", flush=True)
print()
