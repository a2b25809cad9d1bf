"""llama.cpp's sampler chain as a Python library."""

from pysample.batch import sample_batch, sample_batch_logprobs
from pysample.beam import beam_search
from pysample.chain import SamplerChain
from pysample.core import isa
from pysample.decoding import Step, generate
from pysample.reports.explanation import Explanation, StageReport
from pysample.reports.sweeps import Sweep, sweep
from pysample.results import Distribution, Logprobs, draw
from pysample.text.breakers import sequence_breakers

__all__ = [
    "Distribution",
    "Explanation",
    "Logprobs",
    "SamplerChain",
    "StageReport",
    "Step",
    "Sweep",
    "beam_search",
    "draw",
    "generate",
    "isa",
    "sample_batch",
    "sample_batch_logprobs",
    "sequence_breakers",
    "sweep",
]
