"""Making llama-cpp-python's `Llama`, or its server, sample with a chain."""

from pysample.integrations.llama_cpp.llama import set_chain
from pysample.integrations.llama_cpp.server import create_app
from pysample.integrations.model_functions.llama_cpp import model_function

__all__ = ["create_app", "model_function", "set_chain"]
