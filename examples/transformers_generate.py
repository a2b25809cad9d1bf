"""transformers' generate() with a chain: first streamed, then two answers each to a padded batch of prompts.

pip install ".[transformers]"
"""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer

from pysample import SamplerChain
from pysample.integrations.transformers import generate

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)

# DRY and tail-free sampling are not in transformers.
breakers = ["\n", ":", '"', "*"]
chain = SamplerChain(
    dry_multiplier=0.8, dry_sequence_breakers=breakers, tfs_z=0.95, temperature=0.8, tokenizer=tokenizer, seed=42
)

inputs = tokenizer("Once upon a time", return_tensors="pt")
generate(model, chain, inputs, max_new_tokens=30, streamer=TextStreamer(tokenizer, skip_special_tokens=True))
print("---")

inputs = tokenizer(["The sea is", "My favourite thing about winter is"], padding=True, return_tensors="pt")
output = generate(
    model, chain, inputs, max_new_tokens=20, num_return_sequences=2, stop_strings=["."], tokenizer=tokenizer
)
for text in tokenizer.batch_decode(output, skip_special_tokens=True):
    print(repr(text))
