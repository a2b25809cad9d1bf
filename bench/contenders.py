"""Each library's way from a row of logits to a token, as a job to time. None where it has no way."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np

from bench import logits, native
from bench.llama import LlamaSampler
from bench.logits import Rows
from bench.timing import Job
from bench.workloads import Chain, Unsupported, stages_on
from pysample import SamplerChain

_PROMPT_LENGTH = 4096

# Every public call that reads logits, given a chain and a row.
CALLS: dict[str, Callable[[SamplerChain, Any], object]] = {
    "sample": lambda chain, row: chain.sample(row),
    "sample_logprobs": lambda chain, row: chain.sample_logprobs(row, top=5),
    "sample_logprobs raw": lambda chain, row: chain.sample_logprobs(row, top=5, raw=True),
    "distribution": lambda chain, row: chain.distribution(row),
    "filter": lambda chain, row: chain.filter(row),
    "explain": lambda chain, row: chain.explain(row),
}


@dataclass(frozen=True)
class Setup:
    """What the command line chose."""

    models: dict[str, Rows]
    rounds: int
    only_chains: list[str] | None
    tail_free: Any
    model_step: Callable[[], None] | None

    def chosen(self, chains: dict[str, Chain]) -> list[tuple[str, Chain]]:
        return [chain for chain in chains.items() if not self.only_chains or chain[0] in self.only_chains]

    def rows(self, width: int) -> Rows:
        """Rows of this width, from the model whose vocabulary is nearest in size."""
        return logits.resized(min(self.models.values(), key=lambda rows: abs(rows.shape[1] - width)), width)


def input_types() -> dict[str, Callable[[Rows], Any]]:
    """From a float32 row to a new one of each type that is installed."""
    types: dict[str, Callable[[Rows], Any]] = {
        "float32": lambda row: row.copy(),
        "float16": lambda row: row.astype(np.float16),
        "float64": lambda row: row.astype(np.float64),
        "strided": lambda row: np.repeat(row, 2)[::2],
        "list": lambda row: row.tolist(),
    }
    if find_spec("ml_dtypes"):
        bfloat16 = import_module("ml_dtypes").bfloat16
        types["bfloat16"] = lambda row: row.astype(bfloat16)
    if find_spec("torch"):
        import torch

        torch.set_num_threads(1)  # its idle threads would spin while the next call is timed
        for name in ("float32", "float16", "bfloat16"):
            types[f"torch {name}"] = partial(torch.tensor, dtype=getattr(torch, name))
    return types


def new_chain(
    settings: Chain, width: int, backend: Literal["c", "numpy"] = "c", length: int = _PROMPT_LENGTH
) -> SamplerChain:
    chain = SamplerChain(**settings, seed=0, backend=backend)
    chain.accept_prompt(logits.history(length, width))
    return chain


def pysample_job(settings: Chain, rows: Rows, backend: Literal["c", "numpy"] = "c") -> Job:
    return Job(new_chain(settings, rows.shape[1], backend).sample, rows)


def llama_cpp_job(settings: Chain, rows: Rows, tail_free: Any) -> Job | None:
    if not (find_spec("llama_cpp") and native.CAN_COMPILE):
        return None
    try:
        sampler = LlamaSampler(settings, rows.shape[1], tail_free=tail_free)
    except Unsupported:
        return None
    sampler.accept_prompt(logits.history(_PROMPT_LENGTH, rows.shape[1]))
    return Job(sampler.sample, rows)


def transformers_job(settings: Chain, rows: Rows) -> Job | None:
    """Its processors and then argmax or multinomial, as in its generate()."""
    only_llama_cpp = {"dynatemp_range", "frequency_penalty", "presence_penalty"}
    if not (find_spec("torch") and find_spec("transformers")) or settings.keys() & only_llama_cpp:
        return None
    import torch

    module = import_module("transformers.generation.logits_process")
    settings = settings | {"biases": {(token,): bias for token, bias in settings.get("logit_bias", {}).items()}}
    classes = {
        "logit_bias": (module.SequenceBiasLogitsProcessor, "biases"),
        "penalties": (module.RepetitionPenaltyLogitsProcessor, "repeat_penalty"),
        "bans": (module.NoRepeatNGramLogitsProcessor, "no_repeat_ngram_size"),
        "top_k": (module.TopKLogitsWarper, "top_k"),
        "typical": (module.TypicalLogitsWarper, "typical_p"),
        "top_p": (module.TopPLogitsWarper, "top_p"),
        "min_p": (module.MinPLogitsWarper, "min_p"),
        "epsilon": (module.EpsilonLogitsWarper, "epsilon_cutoff"),
        "eta": (module.EtaLogitsWarper, "eta_cutoff"),
        "temperature": (module.TemperatureLogitsWarper, "temperature"),
    }
    *stages, picker = stages_on(settings)
    if picker not in ("greedy", "draw") or not classes.keys() >= set(stages):
        return None
    processors = [kind(settings[name]) for kind, name in (classes[stage] for stage in stages)]
    width = rows.shape[-1]
    ids = torch.from_numpy(logits.history(_PROMPT_LENGTH, width))[None]

    def sample(scores: Any) -> Any:
        for processor in processors:
            scores = processor(ids, scores)
        return scores.argmax(-1) if picker == "greedy" else torch.multinomial(scores.softmax(-1), 1)

    return Job(sample, rows, lambda row: torch.from_numpy(row).view(-1, width), partial(torch.set_num_threads, 1))


def read_job(rows: Rows) -> Job | None:
    """The limit: one call from Python to C that loads each logit once, with vector instructions."""
    if not native.CAN_COMPILE:
        return None
    read_once, width = native.library().read_once, rows.shape[1]
    return Job(lambda address: read_once(address, width), rows, native.ffi.from_buffer)
