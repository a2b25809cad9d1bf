"""Runs a chain's stages in order."""

from collections.abc import Callable, Iterable

import numpy as np

from pysample import errors
from pysample.engines.base import Floats, Ids
from pysample.engines.reference import edits, pickers, shaping
from pysample.engines.reference.candidates import Candidates
from pysample.engines.reference.step import Step
from pysample.settings.infill import Infill
from pysample.settings.stages import STAGES, Stage, UserStage

_MODULES = {"edit": edits, "shaping": shaping, "picker": pickers}


def _rewritten(c: Candidates, logits: Floats) -> Candidates:
    return Candidates(c.ids, logits)[logits > -np.inf]


def _infill(rule: Infill, c: Candidates, may_end: bool) -> Candidates:
    c = c.ranked()
    if len(left := _rewritten(c, rule(c.ids, c.logits))):
        return left
    return Candidates(np.array([rule.end], np.int64), np.zeros(1)) if may_end else _rewritten(c, c.logits)


def run_stages(
    stages: Iterable[Stage], opened: Candidates, step: Step, call: Callable[[UserStage, Ids, Floats], Floats]
) -> list[Candidates]:
    """The candidates at the start and after each stage. `call` runs a user's stage."""
    trace = [opened]
    for stage in stages:
        if not len(c := trace[-1]):
            break
        if isinstance(stage, str):
            trace.append(getattr(_MODULES[STAGES[stage].kind], stage)(c, step))
        elif isinstance(stage, Infill):
            trace.append(_infill(stage, c, may_end=stage.end in opened.ids and stage.end not in step.banned))
        else:
            trace.append(_rewritten(c, call(stage, c.ids, c.logits)))
    if not len(trace[-1]):
        raise errors.nothing_left()
    return trace
