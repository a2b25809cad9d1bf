import pytest
from importers.tiny_tokenizers import tiny_tokenizer

from pysample import SamplerChain


@pytest.fixture(scope="session")
def tokenizer():
    return tiny_tokenizer("tokenizers")


@pytest.fixture
def greedy(tokenizer):
    return SamplerChain(tokenizer=tokenizer, temperature=0)
