import ctypes
import json

import numpy as np
import pytest
from tiny_gguf import PIECES
from tiny_tokenizers import KINDS, ids, tiny_tokenizer

from pysample import SamplerChain, sequence_breakers


@pytest.fixture(params=KINDS)
def tokenizer(request, tmp_path):
    return tiny_tokenizer(request.param, tmp_path)


def test_defaults_are_the_pieces_that_hold_one_of_four_characters(tokenizer):
    expected = [(token,) for token, piece in enumerate(PIECES) if set(piece) & set(b'\n:"*')]
    assert sequence_breakers(tokenizer) == expected


def test_a_piece_that_ends_in_the_beginning_heads_a_sequence(tokenizer):
    expected = {ids(" cat"), ids("c", "at"), ids(" c", "at")}
    assert set(sequence_breakers(tokenizer, ["cat", "", "cat"])) == set(sequence_breakers(tokenizer, "cat")) == expected


def test_special_tokens_are_pieces_but_are_not_read_in_the_rest(tokenizer):
    assert ids("</s>") in sequence_breakers(tokenizer, ["/s"])
    assert sequence_breakers(tokenizer, ["x</s>"]) == [ids(*"x</s>")]


def test_a_long_breaker_is_cut_as_in_llama_cpp(tokenizer):
    assert sequence_breakers(tokenizer, ["x" + "y" * 50]) == [ids("x", *"y" * 20)]


def test_padding_adds_no_tokens_and_the_tokenizer_is_left_as_it_was():
    tokenizer = tiny_tokenizer("tokenizers")
    tokenizer.enable_padding(length=8)
    assert sequence_breakers(tokenizer, ["x</s>"]) == [ids(*"x</s>")]
    assert tokenizer.encode("</s>").ids == [*ids("</s>"), *[0] * 7]


def test_tokenizer_written_in_python():
    tokenizer = pytest.importorskip("transformers").ByT5Tokenizer()
    assert sequence_breakers(tokenizer, ["#!"]) == [tuple(tokenizer.encode("#!", add_special_tokens=False))]


def test_wrong_types():
    with pytest.raises(TypeError, match="tokenizer must be"):
        sequence_breakers("gpt2")
    with pytest.raises(TypeError, match="must be strings"):
        sequence_breakers(None, [[1, 2]])


def llama_cpp_dry(llama, strings, history):
    """What real llama.cpp's DRY makes of a row of zeros, after each token of `history`."""
    import llama_cpp

    texts = (ctypes.c_char_p * len(strings))(*(text.encode() for text in strings))
    vocab = llama_cpp.llama_model_get_vocab(llama.model)
    sampler = llama_cpp.llama_sampler_init_dry(vocab, 1.0, 1.25, 1, 256, texts, len(strings))
    for token in history:
        llama_cpp.llama_sampler_accept(sampler, token)
        row = np.zeros(llama.n_vocab(), [("id", "i4"), ("logit", "f4"), ("p", "f4")])
        row["id"] = np.arange(len(row))
        candidates = llama_cpp.llama_token_data_array(row.ctypes.data_as(llama_cpp.llama_token_data_p), len(row), -1)
        llama_cpp.llama_sampler_apply(sampler, ctypes.byref(candidates))
        yield row["logit"]
    llama_cpp.llama_sampler_free(sampler)


TEXT = 'User: the cat said "no".\n\n### Reply:\n**The cat** sat... on the mat, café 猫。\n' * 3
BREAKERS = [["\n", ":", '"', "*"], ["### Reply", "cat s", "...", "User:"], [" ", "é"], ["。", "t, c", ".\n\n#"]]


def assert_dry_agrees(llama, tokenizer, strings):
    history = llama.tokenize(TEXT.encode(), add_bos=False)
    breakers = sequence_breakers(tokenizer, strings)
    chain = SamplerChain(
        dry_multiplier=1, dry_base=1.25, dry_allowed_length=1, dry_penalty_last_n=256, dry_sequence_breakers=breakers
    )
    penalised = 0
    for token, expected in zip(history, llama_cpp_dry(llama, strings, history), strict=True):
        chain.accept(token)
        # A penalty that grows past this is lost to underflow, and the token reads as removed.
        actual = chain.filter(np.zeros(len(expected), np.float32)).clip(-50)
        np.testing.assert_allclose(actual, expected.clip(-50), rtol=1e-5)
        penalised += expected.any()
    assert penalised


@pytest.mark.parametrize("strings", BREAKERS)
def test_dry_agrees_with_llama_cpp(tokenizer, strings, tmp_path_factory):
    assert_dry_agrees(tiny_tokenizer("llama_cpp", tmp_path_factory.mktemp("llama")), tokenizer, strings)


@pytest.mark.model
def test_dry_agrees_with_llama_cpp_on_a_real_vocabulary(tmp_path):
    gguf, llama_cpp, transformers = (pytest.importorskip(name) for name in ("gguf", "llama_cpp", "transformers"))
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokens = range(len(tokenizer))
    writer = gguf.GGUFWriter(tmp_path / "vocabulary.gguf", "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(tokens)))
    control = tokenizer.added_tokens_decoder
    writer.add_token_types([gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(
        [" ".join(pair) for pair in json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]]
    )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    llama = llama_cpp.Llama(str(tmp_path / "vocabulary.gguf"), vocab_only=True, n_batch=1, verbose=False)
    for strings in BREAKERS:
        assert sequence_breakers(llama, strings) == sequence_breakers(tokenizer, strings)
        assert_dry_agrees(llama, tokenizer, strings)
