"""Export a Llama-style model with its key-value cache for onnx_loop.py. Only this step needs torch.

pip install ".[transformers]" onnxscript
python examples/export_onnx.py smollm2-onnx
"""

import argparse
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache, PreTrainedModel


class FlatCache(torch.nn.Module):
    """ONNX knows only tensors, so the cache goes in and out as each layer's keys and values."""

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, past: list[torch.Tensor]) -> list[torch.Tensor]:
        cache = DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = self.model(input_ids, cache=cache).logits
        return [logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
args = parser.parse_args()

model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32, attn_implementation="eager")
AutoTokenizer.from_pretrained(args.model).save_pretrained(args.folder)
model.generation_config.save_pretrained(args.folder)

config = model.config
slots = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]
past = [torch.zeros(1, config.num_key_value_heads, 3, config.head_dim) for _ in slots]
torch.onnx.export(
    FlatCache(model).eval(),
    (torch.tensor([[1, 2]]), past),
    args.folder / "model.onnx",
    input_names=["input_ids", *(f"past_key_values.{slot}" for slot in slots)],
    output_names=["logits", *(f"present.{slot}" for slot in slots)],
    dynamic_shapes=({1: "new_tokens"}, [{2: "past_tokens"}] * len(slots)),
)
