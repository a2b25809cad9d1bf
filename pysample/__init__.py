"""llama.cpp's sampler chain as a Python library."""

from pysample.batch import sample_batch, sample_batch_logprobs
from pysample.beam import beam_search
from pysample.breakers import sequence_breakers
from pysample.chain import SamplerChain
from pysample.core import isa
from pysample.explanation import Explanation, StageReport
from pysample.results import Distribution, Logprobs, draw
from pysample.sweeps import Sweep, sweep

__all__ = [
    "Distribution",
    "Explanation",
    "Logprobs",
    "SamplerChain",
    "StageReport",
    "Sweep",
    "beam_search",
    "draw",
    "isa",
    "sample_batch",
    "sample_batch_logprobs",
    "sequence_breakers",
    "sweep",
]
