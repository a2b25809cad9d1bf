"""Calling the user's own stages safely."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pysample.inputs.arrays import as_array, widened
from pysample.settings.stages import Stage, UserStage


def stage_name(stage: Stage) -> str:
    return stage if isinstance(stage, str) else getattr(stage, "__name__", type(stage).__name__)


def _wants_history(stage: Stage) -> bool:
    if isinstance(stage, str) or (isinstance(stage, partial) and "history" in stage.keywords):
        return False
    from inspect import Parameter, signature

    try:
        parameters = signature(stage).parameters
    except ValueError:  # a function written in C
        return False
    # As one of the first two, it is only the user's name for the ids or the logits.
    return "history" in parameters and (
        parameters["history"].kind is Parameter.KEYWORD_ONLY or "history" not in list(parameters)[:2]
    )


class UserStages:
    """Calls the functions among a config's stages."""

    def __init__(self, stages: tuple[Stage, ...]) -> None:
        self.stages: tuple[Any, ...] = stages
        self._wanting_history = {id(stage) for stage in stages if _wants_history(stage)}

    def call(
        self, stage: UserStage, ids: NDArray[np.int64], logits: NDArray[np.float64], history: Callable[[], ArrayLike]
    ) -> NDArray[np.float64]:
        """The stage gets copies, so it may keep them or write to them."""
        count, more = len(ids), {}
        if id(stage) in self._wanting_history:
            more["history"] = np.array(history(), np.int64)
            more["history"].flags.writeable = False
        returned = stage(ids.copy(), logits.copy(), **more)
        name, result = stage_name(stage), widened(as_array(returned))
        if result.shape != (count,) or result.dtype == bool or not np.can_cast(result.dtype, np.float64, "same_kind"):
            got = "None" if returned is None else f"{result.dtype.name} of shape {result.shape}"
            raise ValueError(f"The stage {name} must return {count} logits, one for each id, not {got}.")
        result = result.astype(np.float64, order="C", copy=False)
        if not result.max() < np.inf:
            raise ValueError(f"The stage {name} returned NaN or +inf for id {ids[np.argmin(result < np.inf)]}.")
        return result
