"""A decode loop on ONNX Runtime, with no torch. export_onnx.py makes the folder.

pip install ".[onnx]"
python examples/onnx_loop.py smollm2-onnx
"""

import argparse
import json
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession
from tokenizers import Tokenizer

from pysample import SamplerChain

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--prompt", default="The capital of France is")
parser.add_argument("--temperature", type=float, default=0.7)
args = parser.parse_args()

session = InferenceSession(args.folder / "model.onnx")
tokenizer = Tokenizer.from_file(str(args.folder / "tokenizer.json"))
end_tokens = np.atleast_1d(json.loads((args.folder / "generation_config.json").read_bytes())["eos_token_id"])

chain = SamplerChain(top_k=40, min_p=0.1, temperature=args.temperature, seed=42)
unread = tokenizer.encode(args.prompt).ids
chain.accept_prompt(unread)

# Each layer's keys and values have the shape (1, heads, tokens, head size), and start with no tokens.
cache = {slot.name: np.zeros((1, slot.shape[1], 0, slot.shape[3]), np.float32) for slot in session.get_inputs()[1:]}
for _ in range(30):
    logits, *present = session.run(None, {"input_ids": np.array([unread], np.int64), **cache})
    token = chain.sample(logits[0, -1])
    if token in end_tokens:
        break
    unread, cache = [token], dict(zip(cache, present, strict=True))

print(tokenizer.decode(chain.history))
