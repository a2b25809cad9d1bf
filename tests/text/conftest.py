"""Small real tokenizers of every family. Each is new for its test, and skips it if its package is missing."""

import io

import pytest
from importers.tiny_tokenizers import tiny_tokenizer

CORPUS = ['the cat sat on the mat, and said: "a café is no place for a cat".', "cats like Shakespeare", "{a: [1, 2]}"]
WORDS = ["the", "cat", "sat", "Shakespeare"]
LETTERS = sorted(set("".join(CORPUS)) - {" "})
MARK = "\u2581"


def sentencepiece_model():
    model = io.BytesIO()
    pytest.importorskip("sentencepiece").SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        model_type="bpe",
        vocab_size=370,
        byte_fallback=True,
        character_coverage=1,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()


def sentencepiece_pieces():
    processor = pytest.importorskip("sentencepiece").SentencePieceProcessor(model_proto=sentencepiece_model())
    return [(processor.id_to_piece(token), processor.get_score(token)) for token in range(len(processor))]


def fast_sentencepiece(_):
    """As Llama 2's tokenizer.json has it."""
    package = pytest.importorskip("tokenizers")
    decoders, normalizers = package.decoders, package.normalizers
    pieces = [(piece, -1.0 - (piece.startswith("<") and 99)) for piece, _ in sentencepiece_pieces()]
    tokenizer = package.Tokenizer(package.models.Unigram(pieces, 0, byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend(MARK), normalizers.Replace(" ", MARK)])
    steps = [decoders.Replace(MARK, " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    return tokenizer


def slow_sentencepiece(folder):
    module = pytest.importorskip("transformers.tokenization_utils_sentencepiece")
    (folder / "spiece.model").write_bytes(sentencepiece_model())
    names = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
    return module.SentencePieceBackend(vocab_file=str(folder / "spiece.model"), **names)


def llama_sentencepiece(folder):
    gguf, llama_cpp = pytest.importorskip("gguf"), pytest.importorskip("llama_cpp")
    names, scores = zip(*sentencepiece_pieces(), strict=True)
    kinds = gguf.TokenType
    writer = gguf.GGUFWriter(folder / "vocabulary.gguf", "llama")
    writer.add_tokenizer_model("llama")
    writer.add_token_list(names)
    writer.add_token_scores(scores)
    writer.add_token_types(
        [kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL] + [kinds.BYTE] * 256 + [kinds.NORMAL] * (len(names) - 259)
    )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return llama_cpp.Llama(str(folder / "vocabulary.gguf"), vocab_only=True, n_batch=1, verbose=False)


def wordpiece(_):
    package = pytest.importorskip("tokenizers")
    names = ["[UNK]", "</s>", *LETTERS, *(f"##{letter}" for letter in LETTERS), *WORDS, "##at"]
    ids = {name: token for token, name in enumerate(names)}
    tokenizer = package.Tokenizer(package.models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.pre_tokenizer, tokenizer.decoder = package.pre_tokenizers.BertPreTokenizer(), package.decoders.WordPiece()
    tokenizer.add_special_tokens(names[:2])
    return tokenizer


FAMILIES = {
    "byte-level": lambda _: tiny_tokenizer("tokenizers"),
    "byte-level transformers": lambda _: tiny_tokenizer("transformers"),
    "byte-level Llama": lambda folder: tiny_tokenizer("llama_cpp", folder),
    "SentencePiece": fast_sentencepiece,
    "SentencePiece slow": slow_sentencepiece,
    "SentencePiece Llama": llama_sentencepiece,
    "WordPiece": wordpiece,
    "bytes slow": lambda _: pytest.importorskip("transformers").ByT5Tokenizer(),
}


@pytest.fixture
def new_tokenizer(tmp_path):
    """From a family's name to a tokenizer that nothing else holds. Any file of it is in `tmp_path`."""
    return lambda family: FAMILIES[family](tmp_path)


@pytest.fixture(params=FAMILIES)
def family(request):
    return request.param


@pytest.fixture
def tokenizer(new_tokenizer, family):
    return new_tokenizer(family)
