"""JSON that fits a schema: llguidance says which tokens may come next, and the chain samples among them.

pip install ".[transformers]" llguidance
"""

import llguidance.hf
import llguidance.numpy
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from pysample import SamplerChain

# Every value is bounded, so the text must come to an end.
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
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
messages = [{"role": "user", "content": "Describe Paris in JSON."}]
prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]

vocabulary = llguidance.hf.from_tokenizer(tokenizer)
spacing = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
matcher = llguidance.LLMatcher(vocabulary, llguidance.LLMatcher.grammar_from_json_schema(SCHEMA, defaults=spacing))
bitmask = llguidance.numpy.allocate_token_bitmask(1, vocabulary.vocab_size)

chain = SamplerChain(min_p=0.1, temperature=0.7, seed=42)
unread, cache = prompt, None
with torch.inference_mode():
    while not matcher.is_stopped():
        output = model(torch.tensor([unread]), cache=cache)
        llguidance.numpy.fill_next_token_bitmask(matcher, bitmask)
        token = chain.sample(output.logits[0, -1], bitmask=bitmask[0])
        matcher.consume_token(token)
        unread, cache = [token], output.cache

if matcher.is_error():
    raise SystemExit(matcher.get_error())
print(tokenizer.decode(chain.history, skip_special_tokens=True))
