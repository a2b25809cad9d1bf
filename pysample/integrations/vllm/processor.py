"""The class that vLLM loads. Nothing that a request holds may raise in a worker, since that stops the server."""

# mypy: disable-error-code="import-not-found"

import os
from typing import Any

import torch
from vllm import distributed, envs
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.utils.gpu_sync_debug import gpu_sync_allowed
from vllm.v1.worker.gpu.sample.logits_processor import LogitsProcessor

from pysample.batch import sample_batch
from pysample.integrations.vllm import admission, settings
from pysample.integrations.vllm.requests import Request, Requests
from pysample.integrations.vllm.rows import OnCpu, OnDevice, evenly_spaced
from pysample.integrations.vllm.served import ServedModel


def _check_configuration(config: Any) -> None:
    model, speculation = config.model_config, config.speculative_config
    acceptance = speculation.rejection_sample_method if speculation else "standard"
    obstacles = {
        "enable_batch_sharded_sampling, which moves requests between ranks and leaves their chains behind": (
            config.parallel_config.enable_batch_sharded_sampling
        ),
        f"logprobs_mode={model.logprobs_mode!r}, which would show every token as certain (raw logprobs work)": (
            model.logprobs_mode.startswith("processed")
        ),
        f"rejection_sample_method={acceptance!r}, which keeps guesses that the chain did not draw": (
            acceptance not in ("standard", "block")
        ),
        "watermark_config, since the chain's tokens would carry no watermark": config.watermark_config is not None,
        "the Rust front end, which would not check a request's settings": envs.VLLM_USE_RUST_FRONTEND,
        "a diffusion model, which does not draw its tokens in order": model.is_diffusion,
    }
    if found := [obstacle for obstacle, present in obstacles.items() if present]:
        raise ValueError(f"pysample's ChainLogitsProcessor cannot work with {', nor with '.join(found)}.")


def _entropy(config: Any) -> str:
    """The same on all ranks that sample one batch, and different for each replica and each start."""
    entropy = f"{config.instance_id} {config.parallel_config.data_parallel_index}"
    if distributed.model_parallel_is_initialized():  # ranks on different hosts each have an instance id of their own
        for group in (distributed.get_tp_group(), distributed.get_pcp_group()):
            entropy = group.broadcast_object(entropy)
    return entropy


class ChainLogitsProcessor(LogitsProcessor):  # type: ignore[misc]
    """Draws the tokens of each request that opted in, and leaves vLLM's sampler no other choice."""

    def __init__(self, vllm_config: Any, req_states: Any) -> None:
        _check_configuration(vllm_config)
        model = ServedModel(req_states.vocab_size, cached_tokenizer_from_config(vllm_config.model_config))
        self._states = req_states
        self._requests = Requests(model, req_states.max_num_reqs, _entropy(vllm_config))
        ranks = vllm_config.parallel_config.tensor_parallel_size  # each of which draws every token
        self._threads = None if ranks == 1 else max(1, (os.cpu_count() or 1) // ranks)

    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        if settings.opted_in(sampling_params):
            try:
                admission.admit(sampling_params)
            except Exception as error:  # vLLM turns only a ValueError into a 400
                raise ValueError(f"pysample: {error}") from error

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        return self._requests.add(req_idx, sampling_params)

    def apply(self, logits: torch.Tensor, ctx: Any) -> torch.Tensor:
        if not self._requests.in_slot.keys().isdisjoint(ctx.idx_mapping_np.tolist()):
            with gpu_sync_allowed():
                # With speculation, only the device knows the step's exact layout.
                self._step(logits, *torch.stack([ctx.expanded_idx_mapping, ctx.pos, ctx.input_ids]).tolist())
        return logits

    def _step(self, logits: torch.Tensor, slots: list[int], positions: list[int], inputs: list[int]) -> None:
        """For each row: the slot of its request, and the position and the token that it follows."""
        if not (due := self._due(slots, positions, inputs)):
            return
        rows: OnCpu | OnDevice
        if logits.is_cpu:
            rows = OnCpu(logits, self._threads)
        else:
            wanted = {slots[row] for row in due}
            rows = OnDevice(logits, [row for row, slot in enumerate(slots) if slot in wanted])
        tokens: dict[int, int] = {}
        while due:
            tokens |= self._draw(due, rows)
            # A request's next row follows a guess, and counts only if that is the token just drawn.
            due = {
                row + 1: request
                for row, request in due.items()
                if row + 1 < len(slots) and slots[row + 1] == slots[row] and inputs[row + 1] == tokens[row]
            }
        rows.leave_only(tokens)

    def _due(self, slots: list[int], positions: list[int], inputs: list[int]) -> dict[int, Request]:
        """Each request that opted in and needs a token, by its first row."""
        due, states = {}, self._states
        for row, slot in enumerate(slots):
            request = self._requests.in_slot.get(slot)
            if request is None or (row and slots[row - 1] == slot):
                continue
            if not request.continues_at(positions[row], inputs[row]):
                length = positions[row] + 1
                if length < states.prefill_len.np[slot]:  # a chunk of the prompt, whose token is thrown away
                    continue
                history = states.all_token_ids.gpu[slot, :length].tolist()
                request = self._requests.start(slot, history, int(states.prompt_len.np[slot]))
            due[row] = request
        return due

    def _draw(self, due: dict[int, Request], rows: OnCpu | OnDevice) -> dict[int, int]:
        """The token for each of these rows."""
        chains = {row: request.chain for row, request in due.items() if request.chain and not request.ending}
        drawing = list(chains)
        tokens: dict[int, int] = {}
        for part, span in evenly_spaced([rows.place[row] for row in drawing]):
            run = drawing[part]
            try:
                drawn = sample_batch([chains[row] for row in run], rows.host[span], threads=self._threads)
                tokens.update(zip(run, drawn.tolist(), strict=True))
            except Exception:  # no chain has moved, and several rows may be bad
                for row in run:
                    try:
                        tokens[row] = chains[row].sample(rows.host[rows.place[row]])
                    except Exception as error:
                        due[row].fail(error, self._requests.model)
        for row, request in due.items():
            if request.ending:
                tokens[row] = request.next_of_ending()
            request.record(tokens[row])
        return tokens
