"""The reports of `SamplerChain.explain`. The caller holds the lock."""

import math

import numpy as np

from pysample.engines.base import Report
from pysample.engines.user_stages import stage_name
from pysample.inputs.logits import Row, row_values
from pysample.inputs.masks import Mask
from pysample.reports.explanation import Explanation, StageReport
from pysample.settings.config import Config
from pysample.state.sampler import Sampler


def _before_rules(sampler: Sampler, row: Row, mask: Mask | None, top: int, masked: Report) -> tuple[Report, float]:
    """The report on the input as the call gave it, and the share of its probability that the rules' mask left."""
    logits = row_values(row)
    finite = np.where(logits < np.inf, logits, -np.inf).astype(np.float32)  # the rules may have hidden a NaN
    bare = type(sampler.engine)(Config({"vocab_size": sampler.engine.config.vocab_size}), 0)
    (whole,) = bare.explain(finite, mask, top)
    # The best token that is left has the same logit in both, so its two probabilities differ by just that share.
    logprob_before = whole.top_logprobs[0] + (logits[masked.top_ids[0]] - logits[whole.top_ids[0]])
    return whole, min(math.exp(logprob_before - masked.top_logprobs[0]), 1.0)


def explain(sampler: Sampler, row: Row, mask: Mask | None, top: int) -> Explanation:
    names = ["input", *map(stage_name, sampler.engine.config.stages)]
    ruled, at_least_one = sampler.ruled(row, mask), max(top, 1)
    reports = sampler.engine.explain(row, ruled, at_least_one)
    if ruled is not mask:
        whole, share = _before_rules(sampler, row, mask, at_least_one, reports[0])
        names.insert(1, "mask")
        reports = [whole, *(report._replace(mass_kept=share * report.mass_kept) for report in reports)]
    return Explanation(
        tuple(
            StageReport(
                name, r.tokens_left, r.entropy / math.log(2), r.mass_kept, r.top_ids[:top], np.exp(r.top_logprobs[:top])
            )
            for name, r in zip(names, reports, strict=True)
        )
    )
