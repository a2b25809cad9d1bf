"""Writes a llama model with random weights that is small enough to make in a test, and that llama.cpp can run."""

import numpy as np

WIDTH, HIDDEN, HEADS, CONTEXT = 32, 64, 2, 512

# Each pair becomes one piece. Some hold DRY's default breakers (newline, colon, quote, asterisk) among other text.
MERGES = [
    (" ", "t"), ("h", "e"), (" t", "he"), (" ", "a"), ("i", "n"), ("e", "r"), ("o", "n"), ("a", "t"), (" ", "c"),
    (" c", "at"), ("in", "g"), ("\n", "\n"), (".", "\n"), (":", "\n"), (":", ":"), ('"', ":"), (" ", '"'), (".", '"'),
    ("*", "*"), (" ", "*"), ("#", "#"), (".", "."),
]  # fmt: skip

# The bytes of each token by id: the 256 single bytes, the merged pieces, then the start and end tokens.
PIECES = [bytes([byte]) for byte in range(256)] + [(a + b).encode() for a, b in MERGES] + [b"<s>", b"</s>"]
BOS, EOS = len(PIECES) - 2, len(PIECES) - 1


def stored_form(piece):
    """A byte-level BPE vocabulary stores each byte that does not print as a character from U+0100 on."""
    unprintable = [byte for byte in range(256) if byte <= 32 or 127 <= byte <= 160 or byte == 173]
    return "".join(chr(256 + unprintable.index(byte) if byte in unprintable else byte) for byte in piece)


def weights():
    rng = np.random.default_rng(0)

    def matrix(rows, columns, gain=1.0):
        return rng.normal(0, gain / np.sqrt(columns), (rows, columns))

    return {
        "token_embd": matrix(len(PIECES), WIDTH, gain=np.sqrt(WIDTH)),
        **{name: np.ones(WIDTH) for name in ("blk.0.attn_norm", "blk.0.ffn_norm", "output_norm")},
        **{f"blk.0.attn_{name}": matrix(WIDTH, WIDTH) for name in ("q", "k", "v", "output")},
        "blk.0.ffn_gate": matrix(HIDDEN, WIDTH),
        "blk.0.ffn_up": matrix(HIDDEN, WIDTH),
        "blk.0.ffn_down": matrix(WIDTH, HIDDEN),
        "output": matrix(len(PIECES), WIDTH, gain=2.5),  # spreads the logits so that every sampler has work to do
    }


def write_tiny_gguf(path, extra=None, architecture="llama", tensors=None):
    """Write the model and return `path`. `extra(writer)` may add keys through the `gguf.GGUFWriter`."""
    import gguf

    writer = gguf.GGUFWriter(path, architecture)
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_block_count(1)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([stored_form(piece) for piece in PIECES])
    writer.add_token_types([gguf.TokenType.NORMAL] * BOS + [gguf.TokenType.CONTROL] * 2)
    writer.add_token_merges([f"{stored_form(a.encode())} {stored_form(b.encode())}" for a, b in MERGES])
    writer.add_bos_token_id(BOS)
    writer.add_eos_token_id(EOS)
    if extra:
        extra(writer)
    for name, tensor in (tensors or weights()).items():
        writer.add_tensor(f"{name}.weight", tensor.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
