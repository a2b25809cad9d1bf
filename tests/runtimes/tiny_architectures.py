"""Models with random weights whose caches cannot simply be cut: sliding windows, recurrent layers, and both."""

import numpy as np
import pytest
from tiny_gguf import HEADS, WIDTH, weights, write_tiny_gguf

WINDOW = 6

_MAMBA2 = {"mamba_n_heads": 4, "mamba_d_head": 8, "mamba_d_state": 4, "mamba_chunk_size": 8}
TRANSFORMERS = {
    "llama": {},
    "gpt2": {},
    "mistral": {"sliding_window": WINDOW},
    "gemma2": {"sliding_window": WINDOW, "head_dim": 8},
    "mamba": {"state_size": 4},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "bamba": {"attn_layer_indices": [1], **_MAMBA2},
    "qwen3_5_text": {
        "layer_types": ["linear_attention", "full_attention"],
        "head_dim": 8,
        **{f"linear_{part}_head_dim": 8 for part in ("key", "value")},
        **{f"linear_num_{part}_heads": 2 for part in ("key", "value")},
    },
}
RECURRENT = ("mamba", "lfm2", "bamba", "qwen3_5_text")


def transformers_model(kind, **settings):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    if kind in RECURRENT:
        pytest.importorskip("transformers", minversion="5.27")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "vocab_size": 32}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    ids = {"pad_token_id": None, "bos_token_id": None, "eos_token_id": None}
    options = sizes | heads | ids | {"initializer_range": 0.4} | TRANSFORMERS.get(kind, {}) | settings
    return transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(kind, **options)).eval()


def _random(*shape):
    return np.random.default_rng(shape).normal(0, 0.5, shape)


def _gemma3():
    norms = {f"blk.0.{name}_norm": np.ones(WIDTH) for name in ("post_attention", "post_ffw")}
    norms |= {f"blk.0.attn_{name}_norm": np.ones(WIDTH // HEADS) for name in "qk"}
    return weights() | norms, lambda writer: writer.add_sliding_window(WINDOW)


def _mamba():
    inner, state, rank, kernel = 2 * WIDTH, 4, 2, 4

    def keys(writer):
        writer.add_ssm_conv_kernel(kernel)
        writer.add_ssm_inner_size(inner)
        writer.add_ssm_state_size(state)
        writer.add_ssm_time_step_rank(rank)
        whole_names = {"conv1d.bias": _random(inner), "dt.bias": _random(inner) - 2, "d": np.ones(inner)}
        for name, tensor in (whole_names | {"a": -abs(_random(inner, state))}).items():
            writer.add_tensor(f"blk.0.ssm_{name}", tensor.astype(np.float32))

    shapes = {"in": (2 * inner, WIDTH), "conv1d": (inner, kernel), "x": (rank + 2 * state, inner), "dt": (inner, rank)}
    layer = {f"blk.0.ssm_{name}": _random(*shape) / 2 for name, shape in (shapes | {"out": (WIDTH, inner)}).items()}
    shared = {name: weights()[name] for name in ("token_embd", "output_norm", "output", "blk.0.attn_norm")}
    return shared | layer, keys


def _lfm2():
    """An attention layer, then a short convolution."""

    def keys(writer):
        writer.add_block_count(2)
        writer.add_head_count_kv([HEADS, 0])
        writer.add_shortconv_l_cache(3)

    tensors = weights() | {f"blk.0.attn_{name}_norm": np.ones(WIDTH // HEADS) for name in "qk"}
    tensors["token_embd_norm"] = tensors.pop("output_norm")
    for name in ("attn_norm", "ffn_norm", "ffn_gate", "ffn_up", "ffn_down"):
        tensors[f"blk.1.{name}"] = tensors[f"blk.0.{name}"]
    for name, shape in {"conv": (WIDTH, 3), "in_proj": (3 * WIDTH, WIDTH), "out_proj": (WIDTH, WIDTH)}.items():
        tensors[f"blk.1.shortconv.{name}"] = _random(*shape) / 2
    return tensors, keys


GGUF = {"llama": lambda: (None, None), "gemma3": _gemma3, "mamba": _mamba, "lfm2": _lfm2}


def llama(kind, folder, **options):
    llama_cpp, _ = pytest.importorskip("llama_cpp"), pytest.importorskip("gguf")
    tensors, keys = GGUF[kind]()
    path = folder / f"{kind}.gguf"
    if not path.exists():
        write_tiny_gguf(path, keys, kind, tensors)
    return llama_cpp.Llama(str(path), n_threads=1, n_threads_batch=1, verbose=False, **options)
