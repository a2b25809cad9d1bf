"""The logits processor that draws with a chain."""

import math
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pysample.batch import sample_batch
from pysample.chain import SamplerChain
from pysample.extras import require
from pysample.integrations.rows import Chains, OneFiniteLogit, Row, check_chains, fresh_chain, fresh_chains
from pysample.integrations.transformers.loop import Loop, calling_loop
from pysample.integrations.transformers.options import is_whisper

torch = require("torch", "transformers")
_LogitsProcessor: Any = require("transformers", "transformers").LogitsProcessor

_SEVERAL = "logits_processor holds more than one ChainLogitsProcessor."


class ChainLogitsProcessor(_LogitsProcessor):  # type: ignore[misc]
    """Draws each row's token with a chain, and returns scores that leave only that token.

    `chain` is one chain for all rows, or a sequence with one for each. New prompts get fresh copies, which are in
    `chains` from the first step on. Since the last `reset`, `seconds` were spent here and `tokens` were drawn.
    `attention_mask` and `eos_token_id` are as in `reset`.
    """

    def __init__(self, chain: Chains, *, attention_mask: Any = None, eos_token_id: Any = None) -> None:
        check_chains(chain)
        self.template = chain
        self.reset(attention_mask=attention_mask, eos_token_id=eos_token_id)

    def reset(self, *, attention_mask: Any = None, eos_token_id: Any = None) -> None:
        """Start counting again.

        `model.generate` knows its padding and its end tokens. For any other loop, `attention_mask` keeps the next
        prompts' padding out of the history, and a row draws no more after any of `eos_token_id`.
        """
        self.chains: list[SamplerChain] = []
        self.seconds = 0.0
        self.tokens = 0
        self._by_hand = _LoopByHand(self.template, attention_mask, eos_token_id)

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        logits = scores if scores.is_cpu else scores.cpu()  # before the clock starts: on a GPU it waits for the model
        started = time.perf_counter()
        steps: _Generation | _LoopByHand
        if (loop := calling_loop(input_ids)) is None:
            steps = self._by_hand
            rows = steps.running_rows(input_ids.numpy(force=True))
        else:
            if not (loop.criteria and isinstance(loop.criteria[-1], _Generation)):
                loop.refuse_other_sampling()
                if sum(isinstance(each, ChainLogitsProcessor) for each in loop.processors) > 1:
                    raise ValueError(_SEVERAL)
                if (successor := loop.move_to_the_end(self)) is not self:
                    return successor(input_ids, scores)
                loop.criteria.append(_Generation(self, loop, input_ids.numpy(force=True)))
            steps, rows = loop.criteria[-1], loop.running_rows()
            if loop.criteria[-1].processor is not self:  # the other one is inside a wrapper
                raise ValueError(_SEVERAL)
        self.chains = steps.chains
        only_drawn = steps.draw(rows, logits, scores)
        self.tokens += len(rows)
        self.seconds += time.perf_counter() - started
        return only_drawn


class _OneFiniteScore(OneFiniteLogit):
    """torch counts the writes to a tensor and its views, unless it was made in inference mode."""

    def _wrapped(self, logits: NDArray[np.float32]) -> Any:
        if not torch.is_inference_mode_enabled():
            return torch.from_numpy(logits)
        with torch.inference_mode(False):
            return torch.from_numpy(logits)

    def _was_written_to(self, result: Any) -> bool:
        return bool(result._version)


class _Steps:
    """The chains of a batch, and each row's latest token."""

    def __init__(self) -> None:
        self.chains: list[SamplerChain] = []
        self._latest: list[int] = []
        self._one_finite_logit = _OneFiniteScore()

    def _draw(self, rows: list[int], logits: Any, scores: Any) -> Any:
        """`logits` is `scores` on the CPU. A row that is not among `rows` repeats its latest token."""
        if len(rows) == len(self.chains):
            self._latest = sample_batch(self.chains, logits).tolist()
        elif rows:
            drawn = sample_batch([self.chains[row] for row in rows], logits[rows])
            for row, token in zip(rows, drawn.tolist(), strict=True):
                self._latest[row] = token
        if logits is scores and scores.dtype is torch.float32:
            return self._one_finite_logit(self._latest, scores.shape)
        tokens = torch.tensor(self._latest, device=scores.device)
        return torch.full_like(scores, -math.inf).scatter_(1, tokens[:, None], 0.0)


class _Generation(_Steps):
    """One run of transformers' loop.

    It rides among that run's stopping criteria. So it ends with the run, threads may share a processor, and it is
    called once each token has been chosen.
    """

    def __init__(self, processor: ChainLogitsProcessor, loop: Loop, prompts: NDArray[Any]) -> None:
        super().__init__()
        self._config = config = loop.config
        self._reports_scores = config.return_dict_in_generate and config.output_scores
        self.processor = processor
        places, batch_size = loop.places_in_batch()
        self.chains = fresh_chains(processor.template, batch_size, places)
        for chain, prompt in zip(self.chains, _without_padding(prompts, loop.prompt_mask()), strict=True):
            chain.accept_prompt(prompt)
            # Whisper samples only at a temperature that the caller gave it, as when it tries a passage again.
            if is_whisper(loop.model) and config.do_sample:
                chain.update(temperature=config.temperature)
        self._rows: list[int] = []
        self._scores_to_report: tuple[Any, Any] | None = None

    def draw(self, rows: list[int], logits: Any, scores: Any) -> Any:
        reported = self._reported(rows, logits) if self._reports_scores else None
        only_drawn = self._draw(rows, logits, scores)
        self._rows, self._scores_to_report = rows, None if reported is None else (only_drawn, reported)
        return only_drawn

    def _reported(self, rows: list[int], logits: Any) -> Any:
        config = self._config
        # Whisper judges a passage by the model's own confidence, and expects its temperature to be in the scores.
        if getattr(config, "logprob_threshold", None) is not None:
            return logits / (config.temperature if config.do_sample else 1.0)
        filtered = logits.clone()
        for row in rows:
            filtered[row] = torch.from_numpy(self.chains[row].filter(logits[row]))
        return filtered.log_softmax(-1) if config.renormalize_logits else filtered

    def __call__(self, input_ids: Any, scores: Any, **kwargs: Any) -> bool:
        appended = input_ids[:, -1].tolist()
        for row in self._rows:
            if appended[row] != self._latest[row]:
                raise ValueError(
                    f"The chain drew token {self._latest[row]} in row {row}, but generate went on with {appended[row]}."
                    " Something changes the scores or the tokens after the ChainLogitsProcessor."
                )
        # The loop has chosen from the tensor that it keeps for output_scores, so that can now hold the real ones.
        if self._scores_to_report:
            kept, reported = self._scores_to_report
            kept.copy_(reported)
        return False


class _LoopByHand(_Steps):
    """Follows any other caller by the ids that it shows."""

    def __init__(self, template: Chains, attention_mask: Any, eos_token_id: Any) -> None:
        super().__init__()
        self._template = template
        self._mask = None if attention_mask is None else torch.as_tensor(attention_mask).bool().numpy(force=True)
        self._end_tokens = set() if eos_token_id is None else set(torch.as_tensor(eos_token_id).reshape(-1).tolist())
        self._followed: list[Row] = []
        self._running: list[int] = []
        self._next_shape: tuple[int, ...] = ()

    def running_rows(self, sequences: NDArray[Any]) -> list[int]:
        strayed = self._running
        if len(sequences) == len(self._followed):
            strayed = [row for row in self._running if not self._followed[row].follow(sequences[row])]
        if len(strayed) == len(self._running) or (strayed and sequences.shape != self._next_shape):
            self._start(sequences)
        else:
            for row in strayed:  # the caller put a token of its own in this row, or a new prompt
                self.chains[row] = fresh_chain(self.chains[row])
                self._followed[row] = Row(self.chains[row], sequences[row], _without_padding(sequences, None)[row])
        self._next_shape = (len(sequences), sequences.shape[1] + 1)
        return self._running

    def _start(self, sequences: NDArray[Any]) -> None:
        if self._followed and self._mask is not None:
            if not self._mask.all():
                raise ValueError("These are new prompts. Say where their padding is with reset(attention_mask=...).")
            self._mask = None
        chains = fresh_chains(self._template, len(sequences))
        self._followed = list(map(Row, chains, sequences, _without_padding(sequences, self._mask)))
        self.chains, self._running = chains, list(range(len(chains)))

    def draw(self, rows: list[int], logits: Any, scores: Any) -> Any:
        only_drawn = self._draw(rows, logits, scores)
        for row in rows:
            self._followed[row].drew(self._latest[row])
        if self._end_tokens:
            self._running = [row for row in rows if self._latest[row] not in self._end_tokens]
        return only_drawn


def _without_padding(prompts: NDArray[Any], mask: NDArray[Any] | None) -> list[NDArray[Any]]:
    is_text = prompts >= 0  # some models mark an image's positions with negative ids
    # They end together, but a decoder's start token has no mask, and embedded inputs have no ids.
    if mask is not None and len(prompts) % len(mask) == 0 and (width := min(mask.shape[1], prompts.shape[1])):
        is_text[:, -width:] &= mask[:, -width:].repeat(len(prompts) // len(mask), axis=0)
    return [prompt[kept] for prompt, kept in zip(prompts, is_text, strict=True)]
