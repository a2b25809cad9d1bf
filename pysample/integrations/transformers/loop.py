"""What transformers' decoding loop knows and does not tell its logits processors.

A processor is handed only ids and scores. From those it cannot tell a new call from a next step, beams from samples, or
padding from text, nor see what acts before and after it. So it reads the variables of the loop that called it, and this
file alone knows their names.
"""

import sys
import traceback
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pysample.extras import require
from pysample.integrations.transformers.options import PENALTIES, is_whisper, refuse_other_decoding

transformers = require("transformers", "transformers")

# A loop that lacks one of these, as a later release's might, counts as a model's own and is refused.
_VARIABLES = {
    *("self", "input_ids", "generation_config", "model_kwargs", "logits_processor", "stopping_criteria"),
    *("unfinished_sequences", "has_eos_stopping_criteria"),
}
_FARTHEST_CALLER = 10  # room for wrappers around the processor, without a walk up the whole stack for each token


class Loop:
    """One step of `GenerationMixin._sample`, which does both greedy decoding and sampling."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self._variables = variables
        self.config = variables["generation_config"]
        self.model = variables["self"]
        # Both lists are made anew for each call of generate.
        self.processors: list[Any] = variables["logits_processor"]
        self.criteria: list[Any] = variables["stopping_criteria"]

    def running_rows(self) -> list[int]:
        """The rows whose token will be used. Without an end token, transformers lets stopped rows run on."""
        unfinished = self._variables["unfinished_sequences"].tolist()
        if not any(unfinished):  # on a GPU the loop may notice its end a step late, and then drops that step
            return []
        pads = self._variables["has_eos_stopping_criteria"]
        return [row for row, running in enumerate(unfinished) if running or not pads]

    def prompt_mask(self) -> NDArray[Any] | None:
        """The attention mask, given or inferred, at the first step."""
        name = "decoder_attention_mask" if self.model.config.is_encoder_decoder else "attention_mask"
        mask = self._variables["model_kwargs"].get(name)
        if mask is None:
            return None
        if mask.shape[1] > self._variables["input_ids"].shape[1]:  # it has a column for the token being drawn
            mask = mask[:, :-1]
        return np.asarray(mask.bool().cpu())

    def places_in_batch(self) -> tuple[list[int], int]:
        """Where each of this loop's rows is in the caller's batch, and that batch's size.

        Whisper runs a loop for each window and each retry, with only the recordings that still need it.
        """
        rows = len(self._variables["input_ids"])
        if not is_whisper(self.model):
            return list(range(rows)), rows
        callers = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        outer = next((frame.f_locals for frame in callers if frame.f_code.co_name == "generate_with_fallback"), {})
        if not outer.keys() >= {"batch_idx_map", "fallback_index_map", "batch_size"}:
            raise own_loop_error(self.model)
        places = [outer["batch_idx_map"][row] for row in outer["fallback_index_map"]]
        # It fills a static cache up with rows that it throws away, and its size does not count num_return_sequences.
        return places + [0] * (rows - len(places)), max(outer["batch_size"], max(places) + 1)

    def refuse_other_sampling(self) -> None:
        refuse_other_decoding(vars(self.config))
        for name, off in PENALTIES.items():
            if (value := getattr(self.config, name)) not in (None, off):
                raise _on_top_of_the_chain(name, value, off)
        # A chain that was imported from the model's config has this bias already.
        if self.config.sequence_bias and self.config.sequence_bias == self.model.generation_config.sequence_bias:
            raise _on_top_of_the_chain("sequence_bias", self.config.sequence_bias, None)

    def move_to_the_end(self, processor: Any) -> Any:
        """Make `processor`, which is running, the last one. Returns the one that now has its place and its turn.

        Models such as MusicGen add processors after the caller's, and those must act before the draw. What only
        prepares transformers' own draw is dropped.
        """
        if processor not in self.processors:  # something wraps it
            return processor
        place = self.processors.index(processor)
        later = [each for each in self.processors[place + 1 :] if not _prepares_own_draw(each)]
        self.processors[place:] = [*later, processor]
        return self.processors[place]


def calling_loop(input_ids: Any) -> Loop | None:
    """The loop that called the caller. None if that is not transformers', or if a wrapper passes on only some rows."""
    frame: FrameType | None = sys._getframe(2)
    for _ in range(_FARTHEST_CALLER):
        if frame is None:
            break
        name = frame.f_code.co_name
        if name == "_sample" and (variables := frame.f_locals).keys() >= _VARIABLES:
            return Loop(variables) if variables["input_ids"].shape == input_ids.shape else None
        if name == "generate" and frame.f_globals.get("__name__", "").startswith("transformers."):
            variables = frame.f_locals
            refuse_other_decoding(getattr(variables.get("generation_config"), "__dict__", {}) | dict(variables))
            raise own_loop_error(variables.get("self"))
        frame = frame.f_back
    return None


def own_loop_error(model: Any) -> ValueError:
    return ValueError(
        f"{type(model).__name__} generates in a way of its own, in which a chain cannot draw the tokens, "
        f"or transformers {transformers.__version__} has a decoding loop that this release of pysample does not know."
    )


def _on_top_of_the_chain(name: str, value: Any, off: Any) -> ValueError:
    return ValueError(
        f"{name}={value!r}, from the call or the generation config, would act on top of the chain. "
        f"Pass {name}={off!r}, or use set_chain, which switches off the config's."
    )


def _prepares_own_draw(processor: Any) -> bool:
    kind = type(processor)
    return kind.__module__.startswith("transformers.") and kind.__name__.endswith(("Warper", "LogitNormalization"))
