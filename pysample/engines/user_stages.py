"""Calling the user's own stages safely."""

import numpy as np
from numpy.typing import NDArray

from pysample.inputs.arrays import as_array, widened
from pysample.settings.stages import Stage, UserStage


def stage_name(stage: Stage) -> str:
    return stage if isinstance(stage, str) else getattr(stage, "__name__", type(stage).__name__)


def called_from_stage() -> RuntimeError:
    return RuntimeError("A stage may read its own chain, or one of its batch, but not sample from it or change it.")


class UserStages:
    """One for each engine. `running` tells its chain that a call comes from inside one of its own draws."""

    running = False

    def call(self, stage: UserStage, ids: NDArray[np.integer], logits: NDArray[np.float64]) -> NDArray[np.float64]:
        """The stage gets copies, so it may keep them or write to them."""
        was_running, self.running = self.running, True
        try:
            returned = stage(ids.astype(np.int64), logits.copy())
        finally:
            self.running = was_running
        name, result = stage_name(stage), widened(as_array(returned))
        if (
            result.shape != logits.shape
            or result.dtype == bool
            or not np.can_cast(result.dtype, np.float64, "same_kind")
        ):
            got = "None" if returned is None else f"{result.dtype.name} of shape {result.shape}"
            raise ValueError(f"The stage {name} must return {len(logits)} logits, one for each id, not {got}.")
        result = result.astype(np.float64, copy=False)
        if not result.max() < np.inf:
            raise ValueError(f"The stage {name} returned NaN or +inf for id {ids[np.argmin(result < np.inf)]}.")
        return result
