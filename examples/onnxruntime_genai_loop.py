"""onnxruntime-genai's usual loop, with a chain drawing the tokens.

pip install ".[onnx-genai,transformers]" onnx_ir
python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct -o smollm2 -p fp32 -e cpu \\
    --extra_options hf_token=false
python examples/onnxruntime_genai_loop.py smollm2
"""

import argparse

import onnxruntime_genai as og

from pysample import SamplerChain
from pysample.integrations.onnxruntime_genai import Generator

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="a folder that the builder wrote")
og.disable_telemetry_events()
model = og.Model(parser.parse_args().model)
tokenizer = og.Tokenizer(model)

prompt = "Once upon a time"
tokens = tokenizer.encode(prompt)
params = og.GeneratorParams(model)
params.set_search_options(max_length=len(tokens) + 40)

generator = Generator(model, SamplerChain(dry_multiplier=0.8, min_p=0.1, seed=42), params)
generator.append_tokens(tokens)
while not generator.is_done():
    generator.generate_next_token()
print(tokenizer.decode(generator.get_sequence(0)))
