"""Generating from a transformers model with a chain in place of the built-in sampling."""

from pysample.integrations.model_functions.transformers import model_function
from pysample.integrations.transformers.calls import generate, set_chain
from pysample.integrations.transformers.processor import ChainLogitsProcessor

__all__ = ["ChainLogitsProcessor", "generate", "model_function", "set_chain"]
