import pytest
from tiny_gguf import write_tiny_gguf


@pytest.fixture
def tiny_model():
    """A transformers model with random weights and 32 tokens, of which 0 is padding and none ends the text."""
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=32, pad_token_id=0, eos_token_id=None, initializer_range=0.4, **sizes)
    return transformers.LlamaForCausalLM(config).eval()


@pytest.fixture(scope="session")
def tiny_gguf_path(tmp_path_factory):
    pytest.importorskip("gguf")
    pytest.importorskip("llama_cpp")
    return str(write_tiny_gguf(tmp_path_factory.mktemp("gguf") / "tiny.gguf"))
