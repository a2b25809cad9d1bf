import os
import runpy
import sys
from pathlib import Path

import pytest
from importers.tiny_tokenizers import tiny_tokenizer
from tiny_gguf import BOS, EOS, PIECES, write_tiny_gguf

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime-genai is first used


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


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    """A transformers checkpoint with random weights and the vocabulary of tiny_gguf.py, for other runtimes to load."""
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    tokens = {"vocab_size": len(PIECES), "bos_token_id": BOS, "eos_token_id": EOS, "pad_token_id": BOS}
    config = transformers.LlamaConfig(initializer_range=0.4, max_position_embeddings=256, **sizes, **tokens)
    folder = tmp_path_factory.mktemp("checkpoint")
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer = tiny_tokenizer("transformers")
    tokenizer.pad_token = "<s>"
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def run_example(monkeypatch, capsys):
    """Runs an example in this process, which has imported its runtime already, and gives what it printed."""

    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(Path(__file__).parents[2] / "examples" / script))
        return capsys.readouterr().out

    return run
