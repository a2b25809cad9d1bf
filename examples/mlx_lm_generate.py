"""mlx-lm with DRY and a JSON schema, which its own samplers lack.

pip install ".[mlx,grammar]"
"""

import argparse

import mlx_lm

from pysample import SamplerChain
from pysample.integrations.mlx_lm import generate, stream_generate

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name or a folder")
model, tokenizer = mlx_lm.load(parser.parse_args().model)

chain = SamplerChain(dry_multiplier=0.8, min_p=0.1, tokenizer=tokenizer, seed=42)
prompt = "Once upon a time"
print(prompt, end="")
for response in stream_generate(model, chain, tokenizer, prompt, max_tokens=20):
    print(response.text, end="", flush=True)
print()

chain.update(json_schema={"enum": ["red", "green", "blue"]})
print(generate(model, chain, tokenizer, "The colour of grass, as JSON: "))
