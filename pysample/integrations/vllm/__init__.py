"""A chain for each request of a vLLM server.

    vllm serve MODEL --logits-processors pysample.integrations.vllm:ChainLogitsProcessor

A request opts in with `vllm_xargs={"pysample": "<JSON of a chain's settings>"}`, or `extra_args` offline.
"""

from pysample.integrations.vllm.processor import ChainLogitsProcessor
from pysample.integrations.vllm.served import FAILED

__all__ = ["FAILED", "ChainLogitsProcessor"]
