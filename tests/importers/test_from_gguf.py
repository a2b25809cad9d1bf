import math

import llama_cpp_cases as cases
import pytest
from test_from_llama_cpp import DEFAULTS, RECORDED
from tiny_gguf import write_tiny_gguf

from pysample import SamplerChain

gguf = pytest.importorskip("gguf")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


@pytest.mark.parametrize("name", cases.STORED)
def test_draws_the_tokens_of_llama_cpp(name, path):
    write_tiny_gguf(path, cases.storing(*cases.STORED[name]))
    assert cases.draw_tokens(SamplerChain.from_gguf(path, seed=7)) == RECORDED[name]


def test_keywords_win_and_suppressed_tokens_stay(path):
    write_tiny_gguf(path, cases.storing({"temp": 0.7, "top_k": 64}, [3]))
    chain = SamplerChain.from_gguf(str(path), top_k=5, logit_bias={4: 1})
    assert chain.settings == DEFAULTS | {"temperature": 0.7, "top_k": 5, "logit_bias": {3: -math.inf, 4: 1}}


def test_big_endian_file(path):
    writer = gguf.GGUFWriter(path, "llama", endianess=gguf.GGUFEndian.BIG)
    writer.add_token_list(["a", "bc", "def"])
    cases.storing({"temp": 0.5}, [2, 3])(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert SamplerChain.from_gguf(path).settings == DEFAULTS | {"temperature": 0.5, "logit_bias": {2: -math.inf}}


def test_misspelt_key(path):
    write_tiny_gguf(path, lambda writer: writer.add_float32("general.sampling.temperature", 0.5))
    with pytest.raises(ValueError, match="Did you mean 'temp'"):
        SamplerChain.from_gguf(path)


@pytest.mark.parametrize("size", [0, 3, 20, 100, 1000, 3500])
def test_file_cut_short(path, size):
    path.write_bytes(write_tiny_gguf(path).read_bytes()[:size])
    with pytest.raises(ValueError, match=r"model\.gguf is not a GGUF file, or is cut short"):
        SamplerChain.from_gguf(path)


def test_missing_file(path):
    with pytest.raises(FileNotFoundError):
        SamplerChain.from_gguf(path)
