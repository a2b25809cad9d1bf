"""An onnxruntime-genai Generator that draws its tokens with a chain."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pysample.batch import sample_batch
from pysample.extras import require
from pysample.integrations.rows import Chains, OneFiniteLogit, Row, check_chains, fresh_chains

og = require("onnxruntime_genai", "onnx-genai")
_Generator: Any = og.Generator

# These do nothing to a row with one finite logit. The model's own values are passed over, but a caller's would be lost.
_REPLACED = ("do_sample", "temperature", "top_k", "top_p", "repetition_penalty", "random_seed")
# These would overrule the chain's draw. Each has the value that switches it off.
_REFUSED = {"num_beams": 1, "min_length": 0, "no_repeat_ngram_size": 0}
# The params do not tell whether it is on, so it shows only in what the generator does.
_GUIDANCE = "In place of set_guidance, give the chain a json_schema, regex or grammar."


class Generator(_Generator):  # type: ignore[misc]
    """`og.Generator(model, params)`, whose `generate_next_token` draws with `chain`, or a list with one for each row.

    After each `append_tokens`, everything so far is the prompt of a fresh copy of the chain.
    """

    def __init__(self, model: Any, chain: Chains, params: Any = None) -> None:
        check_chains(chain)
        models_own = og.GeneratorParams(model)
        params = params or models_own
        options = params.get_search_options()
        _refuse_other_sampling(options, models_own.get_search_options())
        super().__init__(model, params)
        self._template, self._height = chain, int(options["batch_size"])
        self._rows: list[Row] = []
        self._running: list[int] = []
        self._length = 0  # of the sequences after the last draw
        self._one_finite_logit = OneFiniteLogit()
        # Only a batch has padding, or rows that end before others.
        tokenizer = og.Tokenizer(model) if self._height > 1 else None
        self._padding = tokenizer and tokenizer.pad_token_id
        self._end_tokens = set(tokenizer.eos_token_ids) if tokenizer else set()

    def append_tokens(self, tokens: Any) -> None:
        super().append_tokens(tokens)
        self._running = []

    def set_inputs(self, inputs: Any) -> None:
        super().set_inputs(inputs)  # this appends a multimodal prompt
        self._running = []

    def generate_next_token(self) -> None:
        logits = self.get_logits()  # first, because after rewind_to this appends a token
        running = self._running
        if running and len(self.get_sequence(0)) > self._length:
            raise ValueError(f"The generator has added tokens that the chain did not draw. {_GUIDANCE}")
        if not running or not all(self._rows[row].follow(self.get_sequence(row)) for row in running):
            running = self._start()
        rows = [self._rows[row] for row in running]
        tokens = np.zeros(self._height, np.int64)  # a row that has ended gets padding whatever its logits are
        tokens[running] = sample_batch(
            [row.chain for row in rows], logits if len(rows) == len(tokens) else logits[running]
        )
        self.set_logits(self._one_finite_logit(tokens.tolist(), (self._height, logits.shape[-1])).reshape(logits.shape))
        super().generate_next_token()

        appended = self.get_next_tokens()
        for row in running:
            if appended[row] != tokens[row]:
                raise ValueError(
                    f"The chain drew token {tokens[row]}, but the generator went on with {appended[row]}. {_GUIDANCE}"
                )
            self._rows[row].drew(int(tokens[row]))
        self._length = len(self.get_sequence(0))
        self._running = [row for row in running if tokens[row] not in self._end_tokens]

    def _start(self) -> list[int]:
        sequences = [self.get_sequence(row) for row in range(self._height)]
        chains = fresh_chains(self._template, self._height)
        self._rows = list(map(Row, chains, sequences, map(self._without_padding, sequences)))
        return list(range(self._height))

    def _without_padding(self, tokens: NDArray[np.int32]) -> NDArray[np.int32]:
        """Only at the ends, because a chat's end of turn may be the same token. Negative ids stand for an image."""
        tokens = tokens[tokens >= 0]
        text = np.flatnonzero(tokens != self._padding)
        return tokens[text[0] : text[-1] + 1] if len(text) else tokens[:0]


def _refuse_other_sampling(options: dict[str, Any], models_own: dict[str, Any]) -> None:
    for name, off in _REFUSED.items():
        if options[name] != off:
            raise ValueError(
                f"{name}={options[name]:g} would overrule the chain's draw. Call set_search_options({name}={off})."
            )
    for name in _REPLACED:
        if options[name] != models_own[name] and (name, options[name]) != ("do_sample", True):
            raise TypeError(
                f"{name}={options[name]} would be ignored, because a chain is sampling. Set it on the chain."
            )
