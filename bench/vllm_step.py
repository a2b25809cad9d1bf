"""What a step of the vLLM plug-in costs, against `sample_batch` on the same rows. Needs vLLM, but starts no engine.

The rows are on the CPU, so a GPU's copy is not in the figures. The goal is at most 3 times `sample_batch`.
"""

import argparse
import json
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from vllm import SamplingParams

from bench import logits, report
from bench.timing import Job, race
from bench.workloads import WORKLOADS
from pysample import SamplerChain, sample_batch
from pysample.integrations.vllm import ChainLogitsProcessor

ROWS, PROMPT = 32, 256
CHAINS = ["greedy", "default", "top-p", "DRY + min-p + XTC", "mirostat 2"]
CONFIG = SimpleNamespace(
    model_config=SimpleNamespace(skip_tokenizer_init=True, logprobs_mode="raw_logprobs", is_diffusion=False),
    parallel_config=SimpleNamespace(enable_batch_sharded_sampling=False, data_parallel_index=0, tensor_parallel_size=1),
    speculative_config=None,
    watermark_config=None,
    instance_id="bench",
)


def plug_in(settings: dict[str, Any], batch: logits.Rows) -> Job:
    width, slots, lengths = batch.shape[1], torch.arange(ROWS, dtype=torch.int32), np.full(ROWS, PROMPT)
    prompts = torch.from_numpy(logits.history(PROMPT, width)).expand(ROWS, PROMPT)
    states = SimpleNamespace(vocab_size=width, max_num_reqs=ROWS, all_token_ids=SimpleNamespace(gpu=prompts))
    states.prompt_len = states.prefill_len = SimpleNamespace(np=lengths)
    processor = ChainLogitsProcessor(CONFIG, states)
    for slot in range(ROWS):
        processor.add_request(slot, SamplingParams(seed=slot, extra_args={"pysample": json.dumps(settings)}))
    step = SimpleNamespace(expanded_idx_mapping=slots, idx_mapping_np=slots.numpy())
    step.pos, step.input_ids = torch.from_numpy(lengths - 2), prompts[:, -1].int()

    def advance(rows: logits.Rows) -> torch.Tensor:
        """What vLLM does between two steps."""
        step.pos += 1
        if step.pos[0] >= PROMPT:
            step.input_ids = torch.tensor(
                [request.tokens[-1] for request in processor._requests.in_slot.values()]
            ).int()
        return torch.from_numpy(rows)

    return Job(lambda rows: processor.apply(rows, step), np.stack([batch] * 2), advance)


def plain(settings: dict[str, Any], batch: logits.Rows) -> Job:
    chains = [SamplerChain(seed=slot, **settings) for slot in range(ROWS)]
    for chain in chains:
        chain.accept_prompt(logits.history(PROMPT, batch.shape[1]))
    return Job(lambda rows: sample_batch(chains, rows), np.stack([batch] * 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logits", type=Path, help="a folder of .npy rows, in place of the recorded ones")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()

    table = []
    for rows in (logits.from_folder(args.logits) if args.logits else logits.recorded()).values():
        batch = np.resize(rows, (ROWS, rows.shape[1]))
        for name in CHAINS:
            jobs = {"sample_batch": plain(WORKLOADS[name], batch), "plug-in": plug_in(WORKLOADS[name], batch)}
            spent = race(jobs, args.rounds)
            ratio = spent["plug-in"] / spent["sample_batch"]
            table.append({"logits": f"{rows.shape[1]:,}", "chain": name, **spent, "times": ratio})
    report.show(f"A step of {ROWS} rows, in microseconds", table)


if __name__ == "__main__":
    main()
