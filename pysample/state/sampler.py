"""An engine under the chain's rules. Arguments are already checked, and the caller holds the lock."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pysample import errors
from pysample.engines.base import Drawn, Engine, Floats, Request, Step
from pysample.engines.native.faults import out_of_memory
from pysample.inputs.logits import Row
from pysample.inputs.masks import Mask, narrowed
from pysample.results import Distribution
from pysample.rules import Constraint, Rules
from pysample.rules.masks import Bits
from pysample.settings.config import Config
from pysample.state.gate import Gate, all_at_once
from pysample.state.streams import Streams


class Sampler:
    """Rules follow the history by themselves, so a change to the engine is the whole change.

    The gate's pass is only a shortcut. It is closed before anything that could outdate it, and opened by a later draw.
    """

    def __init__(self, engine: Engine, rules: Rules | None, streams: Streams) -> None:
        self.engine, self.rules, self.streams = engine, rules, streams
        self.gate = Gate()
        self.addresses = (self.gate.address,)
        self.reopen(None)

    # ---- Drawing ----

    def constraint(self) -> Constraint | None:
        if self.rules is None:
            return None
        self.gate.close()
        return self.rules.constraint(self.engine)

    def allowed_bits(self) -> Bits | None:
        """A copy of the rules' mask, since their own lasts only until their next call."""
        constraint = self.constraint()
        return None if constraint is None or constraint.bits is None else constraint.bits.copy()

    def ruled(self, row: Row, mask: Mask | None) -> Mask | None:
        """The mask for the next draw: the call's, and the rules'."""
        return masked_by(self.constraint(), mask, len(row))

    def reopen(self, constraint: Constraint | None, token: int = -1) -> None:
        """After `token` was drawn under the constraint, open the gate for as long as no rule has a say."""
        if self.engine.direct is None:
            return
        if self.rules is None:
            if not self.gate.is_open:
                self.gate.open(self.engine.direct)
        elif constraint and constraint.bits is None and constraint.free_draws > 1 and token not in constraint.watched:
            self.gate.open(self.engine.direct, constraint.free_draws - 1, constraint.watched)

    def draw(self, row: Row, mask: Mask | None, request: Request) -> Drawn:
        constraint = self.constraint()
        if self.rules and constraint and request.token >= 0:
            if constraint.bits is not None:  # they last only until the rules' next call
                constraint = constraint._replace(bits=constraint.bits.copy())
            self.rules.check(self.engine, [request.token])
        drawn = self.engine.draw(row, masked_by(constraint, mask, len(row)), request)
        self.reopen(constraint, drawn[0])
        return drawn

    def distribution(self, row: Row, mask: Mask | None) -> Distribution:
        return self.engine.distribution(row, self.ruled(row, mask))

    def survivors(self, row: Row, mask: Mask | None) -> tuple[NDArray[Any], Floats]:
        return self.engine.survivors(row, self.ruled(row, mask))

    # ---- History ----

    def history(self) -> list[int]:
        return self.engine.history()

    def undoing(self) -> list[Step]:
        """The steps back to this point, for a call that draws more than once."""
        steps: list[Step] = [self.engine.undoing(), partial(setattr, self, "streams", self.streams), self.gate.close]
        return [*steps, partial(setattr, self.rules, "trusted", self.rules.trusted)] if self.rules else steps

    def accept(self, tokens: NDArray[np.int32], generated: bool) -> None:
        if self.rules:
            self.gate.close()
            if generated:
                self.rules.check(self.engine, tokens.tolist())
        self.engine.accept(tokens, generated)

    def rewind(self, count: int) -> None:
        length = self.engine.length()
        if count > length:
            raise ValueError(f"Cannot rewind {count} tokens: the history holds {length}.")
        if self.rules:
            self.gate.close()
            self.rules.trusted = min(self.rules.trusted, length - count)
        self.engine.rewind(count)

    # ---- Settings and copies ----

    def _change(self, first_steps: list[Step], **fields: Any) -> None:
        self.gate.close()
        if not all_at_once([*first_steps, *(partial(setattr, self, name, value) for name, value in fields.items())]):
            raise out_of_memory()
        self.reopen(None)

    def update(self, changes: dict[str, Any]) -> None:
        config = Config(changes, self.engine.config)
        rules = Rules.of(config, self.rules)
        if rules and rules is not self.rules:
            rules.check(self.engine, [])  # a new grammar must fit the reply so far
        self._change(self.engine.updating(config), rules=rules)

    def reset(self, seed: int | None) -> None:
        streams = Streams.of(self.streams.seed if seed is None and self.streams.seed_was_given else seed)
        rules = self.rules and self.rules.copy()
        if rules:
            rules.trusted = 0
        self._change([], engine=self.engine.restarted(streams.seed), rules=rules, streams=streams)

    def copy(self, streams: Streams | None) -> "Sampler":
        engine = self.engine.copy(None if streams is None else streams.seed)
        return Sampler(engine, self.rules and self.rules.copy(), streams or self.streams)

    def spawn(self, count: int) -> list["Sampler"]:
        first = self.streams.spawned
        children = [self.copy(self.streams.child(index)) for index in range(first, first + count)]
        self.streams = self.streams._replace(spawned=first + count)
        return children


def masked_by(constraint: Constraint | None, mask: Mask | None, width: int) -> Mask | None:
    if constraint is None or constraint.bits is None:
        return mask
    if constraint.highest[1] >= width:
        raise errors.outside_row(*constraint.highest, width)
    return narrowed(mask, constraint.bits, width, constraint.overrides)
