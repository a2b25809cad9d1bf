"""Stream a reply with pysample's own decode loop. The model gives logits, and the chain gives the tokens.

pip install ".[transformers]"
"""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import pysample
from pysample.integrations.transformers import model_function

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = model_function(AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32))
messages = [{"role": "user", "content": "What is the capital of France, and what is it known for?"}]
prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]

chain = pysample.SamplerChain(tokenizer=tokenizer, repeat_penalty=1.05, top_k=40, min_p=0.1, temperature=0.7, seed=42)
for step in pysample.generate(model, chain, prompt, max_new_tokens=60, stop=["\n\n"], draft="lookup"):
    print(step.text, end="", flush=True)
print()
