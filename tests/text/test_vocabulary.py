import copy
import gc
import os
import pickle
import subprocess
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from importers.tiny_tokenizers import ids, tiny_tokenizer
from tiny_gguf import BOS, EOS, PIECES, write_tiny_gguf

from pysample import SamplerChain
from pysample.text.vocabulary import Vocabulary, vocabulary_of

PLAIN = [b"", b"cat", b" the cat sat", b'{a: "caf\xc3\xa9"}', b"s like"]
ANY_BYTES = [b"  two\n\tlines ", "猫\u2581\u263a".encode(), b"\x8c\xab cat \xe7\x8c", b"a</s>", bytes(range(256))]


def spelt(vocabulary, tokens):
    return b"".join(vocabulary.token_bytes[token] for token in tokens)


@pytest.mark.parametrize("kind", ["byte-level", "byte-level transformers", "byte-level Llama"])
def test_byte_level_tokens(new_tokenizer, kind):
    vocabulary = vocabulary_of(new_tokenizer(kind))
    assert (vocabulary.token_bytes, vocabulary.special_ids) == (PIECES, {BOS, EOS})
    assert [vocabulary.text_bytes(token) for token in (200, EOS, EOS + 1)] == [b"\xc8", b"", b""]


def test_the_three_kinds_of_sentencepiece_agree(new_tokenizer):
    fast, slow, llama = (vocabulary_of(new_tokenizer(f"SentencePiece{kind}")) for kind in ("", " slow", " Llama"))
    assert fast.token_bytes == slow.token_bytes == llama.token_bytes
    assert fast.special_ids == slow.special_ids == llama.special_ids == {0, 1, 2}


def test_the_tokens_of_a_text_add_up_to_it(tokenizer):
    vocabulary = vocabulary_of(tokenizer)
    assert spelt(vocabulary, vocabulary.encode("the cats sat on a café")).strip().decode() == "the cats sat on a café"
    assert vocabulary.encode("</s>", special=True)[-1:] == vocabulary.end_of_generation()
    assert vocabulary.end_of_turn() == next(iter(vocabulary.eos()), None)


def test_encode_bytes_is_exact(tokenizer, family):
    vocabulary = vocabulary_of(tokenizer)
    for data in PLAIN + ANY_BYTES * (family != "WordPiece"):
        tokens = vocabulary.encode_bytes(data)
        assert spelt(vocabulary, tokens) == data
        assert vocabulary.special_ids.isdisjoint(tokens)
    if family != "bytes slow":
        assert spelt(vocabulary, vocabulary.encode_bytes(b" the cat")[1:]) == b" cat"


def test_bytes_that_no_tokens_spell(new_tokenizer):
    with pytest.raises(ValueError, match="no tokens that spell"):
        vocabulary_of(new_tokenizer("WordPiece")).encode_bytes(b"a\n")


def test_gaps_in_the_ids_and_a_suffix_that_ends_words():
    package = pytest.importorskip("tokenizers")
    tokenizer = package.Tokenizer(package.models.BPE({"a": 0, "c": 2, "b</w>": 5}, [], end_of_word_suffix="</w>"))
    tokenizer.decoder = package.decoders.BPEDecoder()
    vocabulary = vocabulary_of(tokenizer)
    assert (vocabulary.token_bytes, vocabulary.special_ids) == ([b"a", b"", b"c", b"", b"", b"b "], {1, 3, 4})
    assert vocabulary_of(tokenizer) is vocabulary


@pytest.mark.parametrize(
    ("names", "ends"),
    [
        ("<|end|> <|call|>", "</s> <|end|> <|call|>"),
        ("<|end|> <|return|> <|call|>", "</s> <|return|> <|call|>"),
        ("<|end|> <|calls|> <|flush|>", "</s> <|calls|> <|flush|>"),
        ("<turn|> <|tool_response>", "<turn|> <|tool_response>"),
        ("<|im_start|> <|im_end|> <reponame> <fim_pad>", "</s> <|im_end|> <reponame> <fim_pad>"),
    ],
)
def test_end_tokens_are_llama_cpps(names, ends, tmp_path):
    tokenizer = tiny_tokenizer("tokenizers")
    tokenizer.add_special_tokens(names.split())
    expected = [tokenizer.token_to_id(name) for name in ends.split()]
    assert vocabulary_of(tokenizer).end_of_generation() == expected

    gguf, llama_cpp = pytest.importorskip("gguf"), pytest.importorskip("llama_cpp")

    def add_names(writer):
        writer.add_token_list([tokenizer.id_to_token(token) for token in range(tokenizer.get_vocab_size())])
        writer.add_token_types([gguf.TokenType.NORMAL] * BOS + [gguf.TokenType.CONTROL] * (2 + len(names.split())))

    llama = llama_cpp.Llama(str(write_tiny_gguf(tmp_path / "a.gguf", add_names)), vocab_only=True, verbose=False)
    assert vocabulary_of(llama).end_of_generation() == expected


# ---- Once for a tokenizer ----


def test_it_is_shared_and_lazy(tokenizer):
    chain = SamplerChain(tokenizer=tokenizer, min_tokens=3)
    vocabulary = chain.settings["tokenizer"]
    assert vocabulary is vocabulary_of(tokenizer) is vocabulary_of(vocabulary)
    assert list(vocabulary._derived) == ["ends"]
    for twin in (copy.deepcopy(chain), pickle.loads(pickle.dumps(chain)), SamplerChain(**chain.settings)):
        assert twin.settings["tokenizer"] is vocabulary


@pytest.mark.parametrize("kind", ["byte-level", "byte-level transformers", "SentencePiece slow"])
def test_added_tokens_are_noticed(new_tokenizer, kind):
    tokenizer = new_tokenizer(kind)
    before = vocabulary_of(tokenizer)
    tokenizer.add_tokens(["<thé>"])
    after = vocabulary_of(tokenizer)
    assert after.token_bytes == [*before.token_bytes, "<thé>".encode()]
    assert after.encode_bytes("<thé>".encode()) == [len(before.token_bytes)]
    assert spelt(before, before.encode_bytes("<thé>".encode())).decode() == "<thé>"


def test_a_tokenizer_that_cannot_be_a_weak_key(new_tokenizer):
    tokenizer = new_tokenizer("byte-level transformers")
    tokenizer.__class__ = type("Unhashable", (type(tokenizer),), {"__hash__": None})
    assert vocabulary_of(tokenizer) is vocabulary_of(tokenizer)
    assert vocabulary_of(tokenizer).token_bytes == PIECES


def test_another_end_token_is_noticed(new_tokenizer):
    tokenizer = new_tokenizer("byte-level transformers")
    assert vocabulary_of(tokenizer).eos() == [EOS]
    tokenizer.eos_token = "<s>"
    assert vocabulary_of(tokenizer).eos() == [BOS]


def test_threads_that_start_together_do_the_work_once(new_tokenizer):
    tokenizer, made = new_tokenizer("byte-level"), []

    def make():
        made.append(time.sleep(0.05))
        return object()

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: vocabulary_of(tokenizer).derived("slow", make), range(8)))) == len(made) == 1


def test_only_recent_requests_are_remembered(new_tokenizer):
    vocabulary, made = vocabulary_of(new_tokenizer("byte-level")), []
    for key in "abacab":
        vocabulary.recent("letters", key, lambda key=key: made.append(key) or key, most=2)
    assert made == list("abcb")


# ---- Lifetimes ----


def test_it_outlives_the_tokenizer_and_does_not_keep_it(new_tokenizer, family):
    expected = vocabulary_of(new_tokenizer(family)).encode_bytes(b" the cats")
    tokenizer = new_tokenizer(family)
    chain = SamplerChain(tokenizer=tokenizer)
    tokenizer.witness = set()  # Up to tokenizers 0.22, a Tokenizer takes no weak reference itself.
    held = weakref.ref(tokenizer.witness)
    del tokenizer
    gc.collect()
    assert held() is None
    assert chain.settings["tokenizer"].encode_bytes(b" the cats") == expected
    held = weakref.ref(chain.settings["tokenizer"])
    del chain
    gc.collect()
    assert held() is None


def test_a_llama_may_be_closed_and_its_file_removed(tmp_path, capfd):
    llama_cpp = pytest.importorskip("llama_cpp")
    pytest.importorskip("gguf")
    overrides = {"tokenizer.ggml.eos_token_id": 7}
    llama = llama_cpp.Llama(str(write_tiny_gguf(tmp_path / "a.gguf")), kv_overrides=overrides, verbose=False)
    vocabulary = vocabulary_of(llama)
    llama.close()
    os.remove(llama.model_path)
    capfd.readouterr()
    assert (vocabulary.token_bytes, vocabulary.eos()) == (PIECES, [7])
    assert capfd.readouterr() == ("", "")


def test_a_llama_that_is_first_seen_too_late(new_tokenizer):
    closed = new_tokenizer("byte-level Llama")
    closed.close()
    with pytest.raises(ValueError, match="closed"):
        vocabulary_of(closed)
    if sys.platform != "win32":
        llama = new_tokenizer("byte-level Llama")
        os.remove(llama.model_path)
        assert vocabulary_of(llama).token_bytes == PIECES
        with pytest.raises(ValueError, match="could not be read"):
            pickle.dumps(vocabulary_of(llama))


CONTINUE = """
import pickle, sys
stored = sys.stdin.buffer.read()
first, second = pickle.loads(stored), pickle.loads(stored)
assert first[0].settings["tokenizer"] is second[0].settings["tokenizer"]
chain, rows = first
print([chain.sample(row) for row in rows])
"""


def test_a_chain_continues_in_another_process_without_any_file(new_tokenizer, family, tmp_path):
    pytest.importorskip("llguidance")
    tokenizer = new_tokenizer(family)
    text = {"dry_multiplier": 1, "dry_sequence_breakers": ["t s"], "bad_words": ["mat"], "logit_bias": {" sat": 2}}
    chain = SamplerChain(tokenizer=tokenizer, regex="( the cats[a-z]{2,5})+", min_tokens=30, seed=1, **text)
    rows = np.random.default_rng(0).normal(0, 2, (30, len(vocabulary_of(tokenizer).token_bytes)))
    chain.sample(rows[0])
    stored = pickle.dumps((chain, rows))
    del tokenizer
    gc.collect()
    for file in tmp_path.iterdir():
        file.unlink()
    child = subprocess.run([sys.executable, "-c", CONTINUE], input=stored, capture_output=True)
    assert child.stdout.decode().strip() == str([chain.sample(row) for row in rows]), child.stderr.decode()


@pytest.mark.parametrize("package", ["tokenizers", "llama_cpp"])
def test_vocabularies_that_were_stored_still_open(package):
    pytest.importorskip(package)
    vocabulary = pickle.loads((Path(__file__).parent / "stored" / f"{package}.pickle").read_bytes())
    assert (vocabulary.token_bytes, vocabulary.encode(" cat</s>", special=True)) == (PIECES, [*ids(" cat"), EOS])


@pytest.mark.parametrize("wrong", ["gpt2", {"a": 1}, 3, object])
def test_what_is_no_tokenizer(wrong):
    with pytest.raises(TypeError, match="tokenizer must be"):
        SamplerChain(tokenizer=wrong)


@pytest.mark.model
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "FacebookAI/xlm-roberta-base"])
def test_real_tokenizers(name):
    tokenizer = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(name)
    text = ' The "café" serves 猫 food: {a: [1, 2]}'
    tokens = tokenizer.encode(text, add_special_tokens=False)
    vocabulary = vocabulary_of(tokenizer)
    assert (spelt(vocabulary, tokens), vocabulary.encode_bytes(text.encode())) == (text.encode(), tokens)
    assert tokenizer.eos_token_id in vocabulary.end_of_generation()


@pytest.mark.parametrize("file", ["tekken_240911.json", "mistral_instruct_tokenizer_240323.model.v3"])
def test_mistrals_tokenizers(file):
    path = files(pytest.importorskip("mistral_common")) / "data" / file
    tokenizer = pytest.importorskip("transformers", "5").MistralCommonBackend(str(path))
    vocabulary = vocabulary_of(tokenizer)
    unpickled = Vocabulary(pickle.loads(pickle.dumps(vocabulary._source)))
    for data in PLAIN + ANY_BYTES:
        assert spelt(vocabulary, vocabulary.encode_bytes(data)) == data
        assert unpickled.encode_bytes(data) == vocabulary.encode_bytes(data)
    tokens = tokenizer.encode("the cat", add_special_tokens=False)
    assert vocabulary.encode("the cat</s>", special=True) == [*tokens, *vocabulary.end_of_generation()]
    assert [vocabulary.pieces()[token].strip() for token in tokens] == ["the", "cat"]
