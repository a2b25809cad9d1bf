"""JSON that fits a schema. The chain masks every token that would break it, and the model is not asked for the keys.

pip install ".[transformers,grammar]"
"""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import pysample
from pysample.integrations.transformers import model_function

# Every value is bounded, so the text must come to an end. A pydantic class would do as well.
SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "maxLength": 20},
        "country": {"type": "string", "maxLength": 20},
        "population": {"type": "integer", "minimum": 0, "maximum": 99_999_999},
        "is_capital": {"type": "boolean"},
    },
    "required": ["city", "country", "population", "is_capital"],
    "additionalProperties": False,
}

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = model_function(AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32))
messages = [{"role": "user", "content": "Describe Paris in JSON."}]
prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]

chain = pysample.SamplerChain(tokenizer=tokenizer, json_schema=SCHEMA, min_p=0.1, temperature=0.7, seed=42)
print("".join(step.text for step in pysample.generate(model, chain, prompt)))
