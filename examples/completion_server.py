"""The core of a completion server: an OpenAI request body in, and its `n` choices out. Put any web framework in front.

pip install ".[transformers,grammar]"
"""

import json

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import pysample
from pysample.integrations.transformers import model_function

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MOST_CHOICES, MOST_TOKENS = 8, 256

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
next_logits = model_function(model)  # Its cache is kept, so the choices share the work on their prompt.


def complete(body):
    """The HTTP status and the response for a chat or completions request."""
    try:
        chain = pysample.SamplerChain.from_openai(body, tokenizer=tokenizer, defaults=model.generation_config)
        n, limit = body.get("n") or 1, body.get("max_completion_tokens") or body.get("max_tokens") or MOST_TOKENS
        if n > MOST_CHOICES:
            raise ValueError(f"n may be at most {MOST_CHOICES}")
        prompt, stop = prompt_ids(body), body.get("stop")
        # Each spawned chain has a random stream of its own, and a request's seed repeats them all.
        replies = [
            pysample.generate(next_logits, own, prompt, min(limit, MOST_TOKENS), stop=stop) for own in chain.spawn(n)
        ]
        return 200, {"choices": [choice(index, list(steps)) for index, steps in enumerate(replies)]}
    except (ValueError, TypeError) as error:
        return 400, {"error": {"message": str(error)}}


def prompt_ids(body):
    if "messages" in body:
        chat = tokenizer.apply_chat_template(body["messages"], tools=body.get("tools"), add_generation_prompt=True)
        return chat["input_ids"]
    return tokenizer.encode(body.get("prompt", ""))


def choice(index, steps):
    reason = "length" if steps[-1].finish_reason == "length" else "stop"
    return {"index": index, "text": "".join(step.text for step in steps), "finish_reason": reason}


if __name__ == "__main__":
    city = {
        "type": "object",
        "properties": {"city": {"type": "string", "maxLength": 20}, "is_capital": {"type": "boolean"}},
        "required": ["city", "is_capital"],
        "additionalProperties": False,
    }
    for request in (
        {"prompt": "My favourite food is", "n": 3, "stop": [".", ","], "max_tokens": 12, "seed": 1},
        {
            "messages": [{"role": "user", "content": "Name a city in France, as JSON."}],
            "response_format": {"type": "json_schema", "json_schema": {"name": "city", "schema": city}},
            "temperature": 0,
        },
        {"prompt": "Hi", "temprature": 0.2},
    ):
        print(json.dumps(complete(request)))
