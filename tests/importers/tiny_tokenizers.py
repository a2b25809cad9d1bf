"""The vocabulary of tiny_gguf.py, as each kind of tokenizer. A test is skipped if that kind's package is missing."""

import pytest
from tiny_gguf import MERGES, PIECES, stored_form, write_tiny_gguf

KINDS = ["tokenizers", "transformers", "llama_cpp"]


def tiny_tokenizer(kind, folder=None):
    package = pytest.importorskip(kind)
    if kind == "llama_cpp":
        pytest.importorskip("gguf")
        return package.Llama(str(write_tiny_gguf(folder / "tiny.gguf")), n_threads=1, verbose=False)
    if kind == "transformers":
        return package.PreTrainedTokenizerFast(tokenizer_object=tiny_tokenizer("tokenizers"), eos_token="</s>")
    ids = {stored_form(piece): token for token, piece in enumerate(PIECES)}
    merges = [(stored_form(a.encode()), stored_form(b.encode())) for a, b in MERGES]
    tokenizer = package.Tokenizer(package.models.BPE(ids, merges))
    tokenizer.pre_tokenizer = package.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = package.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    return tokenizer


def ids(*pieces):
    return tuple(PIECES.index(piece.encode()) for piece in pieces)
