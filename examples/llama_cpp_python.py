"""llama-cpp-python with tail-free sampling, DRY and XTC, which its own API lacks.

pip install ".[llama-cpp]"
python examples/llama_cpp_python.py MODEL.gguf
"""

import argparse

from llama_cpp import Llama

from pysample import SamplerChain
from pysample.integrations.llama_cpp import set_chain

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="a GGUF file")
llm = Llama(parser.parse_args().model, verbose=False)

chain = SamplerChain(
    dry_multiplier=0.8,
    dry_sequence_breakers=["\n", ":", '"', "*"],
    tfs_z=0.95,
    xtc_probability=0.3,
    temperature=0.8,
    tokenizer=llm,
    seed=42,
)
set_chain(llm, chain, include_prompt=True)

prompt = "Once upon a time"
print(prompt, end="")
for chunk in llm.create_completion(prompt, max_tokens=60, stream=True):
    print(chunk["choices"][0]["text"], end="", flush=True)
print()
