"""Recording the tokens that are certain, whatever the logits. The caller holds the lock."""

from itertools import takewhile

import numpy as np

from pysample import errors
from pysample.engines.base import PLAIN, Engine, Step
from pysample.inputs.logits import MAX_WIDTH, Row
from pysample.inputs.masks import Mask
from pysample.rules import Constraint, masks
from pysample.settings.config import Config
from pysample.settings.stages import STAGES, Stage
from pysample.state.sampler import Sampler

_FEW_WORDS = 16  # of a bitmask. Bans hardly ever leave one token of a wider mask.


def _stand_in_row(config: Config, highest: int) -> Row:
    """Finite logits for the ids up to `highest`, and for all that have a bias."""
    return np.zeros(min(max(highest, next(reversed(config.values.logit_bias), 0)) + 1, MAX_WIDTH), np.float16)


def _is_edit(stage: Stage) -> bool:
    return isinstance(stage, str) and STAGES[stage].kind == "edit"


def _certain_token(engine: Engine, constraint: Constraint) -> int | None:
    """The only token that the mask leaves, or else that the bans leave of it before any stage looks at the logits."""
    bits, config = constraint.bits, engine.config
    if bits is None:
        return None
    if (token := masks.sole_token(bits)) is not None:
        return token
    edits = list(takewhile(_is_edit, config.stages))
    if not (config.vocab_size or "logit_bias" in edits or "bans" in edits) or np.count_nonzero(bits) > _FEW_WORDS:
        return None
    row = _stand_in_row(config, 32 * len(bits) - 1)
    after_edits = engine.explain(row, Mask(0, len(row), bits), 1)[len(edits)]
    return int(after_edits.top_ids[0]) if after_edits.tokens_left == 1 else None


def take_forced(sampler: Sampler, limit: int, undo: list[Step]) -> list[int]:
    undo += sampler.undoing()
    engine, tokens = sampler.engine, list[int]()
    while len(tokens) < limit and (constraint := sampler.constraint()):
        try:
            token = _certain_token(engine, constraint)
            if token is None or token in engine.config.values.eos_token_ids:
                break
            # Any finite row gives this draw. The stages run too, since they may ban the token, and a picker learns.
            only = Mask(token, token + 1, overrides=constraint.overrides)
            engine.draw(_stand_in_row(engine.config, token), only, PLAIN)
        except ValueError as error:
            if error.args != (errors.NOTHING_LEFT,):
                raise
            break  # which the next draw will say
        tokens.append(token)
    return tokens
