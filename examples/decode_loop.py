"""A decode loop written by hand: the model gives logits, and the chain gives the next token.

pip install ".[transformers]"
"""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from pysample import SamplerChain

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
messages = [{"role": "user", "content": "What is the capital of France, and what is it known for?"}]
prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]

chain = SamplerChain(repeat_penalty=1.05, top_k=40, min_p=0.1, temperature=0.7, seed=42)
chain.accept_prompt(prompt)

unread, cache = prompt, None
with torch.inference_mode():
    for _ in range(60):
        output = model(torch.tensor([unread]), cache=cache)
        token = chain.sample(output.logits[0, -1])
        if token == tokenizer.eos_token_id:
            break
        unread, cache = [token], output.cache

print(tokenizer.decode(chain.history[len(prompt) :], skip_special_tokens=True))
