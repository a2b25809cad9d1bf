"""A Llama with random weights. Its vocabulary is small because Triton's interpreter is slow on wide rows."""

from typing import Any, NamedTuple

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import GenerationConfig, LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

END = 0
WIDTH = 384  # wider than the tokenizer, as padded output layers are
TEXT = 'the cat sat on the mat, and the dog sat on the log.\n{"name": "yes", "age": 12} no maybe <think> </think>'

# As many chat models have them. The HTTP server fills these into every request that leaves them out.
DEFAULTS = {"temperature": 0.7, "top_k": 20, "repetition_penalty": 1.3}


class Model(NamedTuple):
    path: str
    tokenizer: Any


def save(folder):
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator([TEXT], min_frequency=1, special_tokens=["<|endoftext|>"], show_progress=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=trained._tokenizer, eos_token="<|endoftext|>")
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }}\n{% endfor %}"
    tokenizer.save_pretrained(folder)
    assert tokenizer.eos_token_id == END and len(tokenizer) < WIDTH

    torch.manual_seed(0)
    size = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    llama = LlamaForCausalLM(LlamaConfig(vocab_size=WIDTH, eos_token_id=END, initializer_range=0.3, **size))
    llama.generation_config = GenerationConfig(do_sample=True, eos_token_id=END, **DEFAULTS)
    llama.save_pretrained(folder)
    return Model(str(folder), tokenizer)
