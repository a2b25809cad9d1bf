import pytest
from importers.tiny_tokenizers import tiny_tokenizer
from tiny_gguf import EOS

from pysample.grammars import read_source
from pysample.grammars.matcher import Matcher
from pysample.text.vocabulary import vocabulary_of


@pytest.fixture(scope="session")
def byte_level():
    pytest.importorskip("llguidance")
    return tiny_tokenizer("tokenizers")


@pytest.fixture
def matcher(byte_level):
    """`matcher(regex="a+")`, on the vocabulary of tiny_gguf.py."""

    def make(end_tokens=(EOS,), tokenizer=byte_level, **setting):
        ((kind, value),) = setting.items()
        return Matcher(kind, read_source(kind, value), vocabulary_of(tokenizer), end_tokens)

    return make
