"""SamplerChain: checks what it is given, holds the lock, and leaves the work to its backend."""

import math
import os
from collections.abc import Iterable
from threading import RLock
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from pysample import stored
from pysample.engines.base import Engine, Request
from pysample.engines.native.engine import NativeEngine
from pysample.engines.user_stages import called_from_stage, stage_name
from pysample.importers import Importers
from pysample.inputs import values
from pysample.inputs.logits import Row, read_row
from pysample.inputs.masks import Mask, read_mask
from pysample.reports.explanation import Explanation, StageReport
from pysample.results import Distribution, Logprobs
from pysample.settings import BACKENDS, Backend, ChainChanges, Settings
from pysample.settings.config import Config
from pysample.settings.stages import Stage

_LLAMA_CPP_RANDOM_SEED = 2**32 - 1
_LOWEST_FLOAT32 = float(np.finfo(np.float32).min)


def _choose_seed(seed: int | None) -> tuple[int, bool]:
    """The seed to use, and whether it was given. One picked at random works in llama.cpp too."""
    seed = -1 if seed is None else values.whole("seed", seed, -1)
    if seed in (-1, _LLAMA_CPP_RANDOM_SEED):
        return int.from_bytes(os.urandom(8)) % _LLAMA_CPP_RANDOM_SEED, False
    return seed, True


def _engine_type(backend: str) -> type[Engine]:
    if values.choice("backend", backend, BACKENDS) == "c":
        return NativeEngine
    from pysample.engines.reference.engine import ReferenceEngine

    return ReferenceEngine


class SamplerChain(Importers):
    """Turns logits into tokens for one sequence. Nothing is on unless it is named.

    `sampler_sequence` sets the order of the stages. `vocab_size` masks the ids from there on. `backend="numpy"` is the
    readable reference. Logits are any array on the CPU; `allow` (ids, a range or booleans) and `bitmask` (int32 words)
    mask them for one call. A call that raises changes nothing, and threads may share a chain.
    """

    def __init__(
        self,
        sampler_sequence: str | Iterable[Stage] | None = None,
        *,
        seed: int | None = None,
        vocab_size: int | None = None,
        backend: Backend = "c",
        **settings: Unpack[Settings],
    ) -> None:
        config = Config({"sampler_sequence": sampler_sequence, "vocab_size": vocab_size, **settings})
        seed, seed_was_given = _choose_seed(seed)
        self._start(_engine_type(backend)(config, seed), seed, seed_was_given)

    def _start(self, engine: Engine, seed: int, seed_was_given: bool) -> None:
        self._engine, self._seed, self._seed_was_given = engine, seed, seed_was_given
        self._lock = RLock()  # re-entrant, so that a user's stage can read the history

    def _idle_engine(self) -> Engine:
        """Call with the lock held."""
        if self._engine.user_stages.running:
            raise called_from_stage()
        return self._engine

    def _read(self, logits: Any, allow: Any, bitmask: Any) -> tuple[Row, Mask | None]:
        row = read_row(logits)
        return row, read_mask(allow, bitmask, row[1], self._engine.config.vocab_size)

    # ---- Drawing ----

    def sample(
        self, logits: Any, *, allow: Any = None, bitmask: Any = None, u: float | None = None, accept: bool = True
    ) -> int:
        """Draw a token and record it. `u` in [0, 1) replaces the chain's own random number.

        With `accept=False` the draw uses up a random number and changes nothing else.
        """
        # The helpers above are written out here: each call would add a tenth to a short row's time.
        row, mask = read_row(logits), None
        if allow is not None or bitmask is not None:
            mask = read_mask(allow, bitmask, row[1], self._engine.config.vocab_size)
        with self._lock:
            engine = self._engine
            if engine.user_stages.running:
                raise called_from_stage()
            return engine.sample(row, mask, u if u is None else values.uniform(u), not not accept)  # noqa: SIM208

    def sample_logprobs(
        self,
        logits: Any,
        top: int = 0,
        raw: bool = False,
        *,
        allow: Any = None,
        bitmask: Any = None,
        u: float | None = None,
        accept: bool = True,
    ) -> Logprobs:
        """The same draw as `sample`, with its log probability and those of the `top` likeliest tokens.

        `raw=True` adds the same for the row before any stage or per-call mask.
        """
        row, mask = self._read(logits, allow, bitmask)
        request = Request(u if u is None else values.uniform(u), None, values.whole("top", top), bool(raw))
        with self._lock:
            decision = self._idle_engine().decide(row, mask, request)
            (result,) = decision.logprobs()
            decision.commit(bool(accept))
        return result

    # ---- Looking, without changing anything ----

    def distribution(self, logits: Any, *, allow: Any = None, bitmask: Any = None) -> Distribution:
        """What the next `sample` would draw from."""
        row, mask = self._read(logits, allow, bitmask)
        with self._lock:
            ids, shifted = self._idle_engine().survivors(row, mask, ranked=True)
        with np.errstate(under="ignore"):
            probs = np.exp(shifted, out=shifted)
            probs /= probs.sum()
        return Distribution(ids, probs, row[1])

    def filter(self, logits: Any, *, allow: Any = None, bitmask: Any = None) -> NDArray[np.float32]:
        """A full-width row whose softmax is that distribution: 0 at the maximum, -inf where removed."""
        row, mask = self._read(logits, allow, bitmask)
        with self._lock:
            ids, shifted = self._idle_engine().survivors(row, mask, ranked=False)
        filtered = np.full(row[1], -np.inf, np.float32)
        filtered[ids] = np.maximum(shifted, _LOWEST_FLOAT32, out=shifted).astype(np.float32)
        return filtered

    def explain(self, logits: Any, *, top: int = 5, allow: Any = None, bitmask: Any = None) -> Explanation:
        """What each stage does to this row, with its `top` likeliest tokens. Prints as a table."""
        row, mask = self._read(logits, allow, bitmask)
        with self._lock:
            engine = self._idle_engine()
            names = ["input", *map(stage_name, engine.config.stages)]
            reports = engine.explain(row, mask, min(values.whole("top", top), row[1]))
        return Explanation(
            tuple(
                StageReport(
                    name, r.tokens_left, r.entropy / math.log(2), r.mass_kept, r.top_ids, np.exp(r.top_logprobs)
                )
                for name, r in zip(names, reports, strict=True)
            )
        )

    # ---- History ----

    @property
    def history(self) -> list[int]:
        """Every token recorded, the prompt's included, oldest first."""
        with self._lock:
            return self._engine.history()

    def accept(self, ids: Any, *, logits: Any = None, allow: Any = None, bitmask: Any = None) -> None:
        """Record generated tokens: one id or many.

        Given the `logits` that one token was chosen from elsewhere, XTC, mirostat and adaptive-p move on as if
        `sample` had drawn it.
        """
        tokens = values.token_ids("accept", ids)
        if logits is None and (allow is not None or bitmask is not None):
            raise ValueError("accept takes allow and bitmask only along with logits.")
        if logits is not None and len(tokens) != 1:
            raise ValueError(f"accept takes one token along with logits, not {len(tokens)}.")
        with self._lock:
            if logits is None:
                self._idle_engine().accept(tokens, generated=True)
            else:
                row, mask = self._read(logits, allow, bitmask)
                self._idle_engine().decide(row, mask, Request(token=int(tokens[0]))).commit(True)

    def accept_prompt(self, ids: Any) -> None:
        """Record prompt tokens: one id or many."""
        tokens = values.token_ids("accept_prompt", ids)
        with self._lock:
            self._idle_engine().accept(tokens, generated=False)

    def rewind(self, n: int) -> None:
        """Forget the last `n` tokens, and what mirostat or adaptive-p learned from them. The generators run on."""
        n = values.whole("n", n)
        with self._lock:
            engine = self._idle_engine()
            if n > engine.length():
                raise ValueError(f"Cannot rewind {n} tokens: the history holds {engine.length()}.")
            engine.rewind(n)

    # ---- Settings and state ----

    @property
    def seed(self) -> int:
        """The seed in use, also when it was picked at random."""
        return self._seed

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that differ from their defaults, in the order in which they act."""
        return self._engine.config.describe()

    @property
    def backend(self) -> str:
        return "c" if isinstance(self._engine, NativeEngine) else "numpy"

    def update(self, **settings: Unpack[ChainChanges]) -> None:
        """Change the named settings, keeping the history and generators. A picker that changes starts afresh."""
        with self._lock:
            engine = self._idle_engine()
            engine.update(Config(settings, engine.config))

    def reset(self, seed: int | None = None) -> None:
        """Forget the history. A seeded chain starts its stream again; an unseeded one picks a new seed."""
        with self._lock:
            engine = self._idle_engine()
            seed, seed_was_given = _choose_seed(self._seed if seed is None and self._seed_was_given else seed)
            self._engine, self._seed, self._seed_was_given = engine.restarted(seed), seed, seed_was_given

    def copy(self, seed: int | None = None) -> Self:
        """A chain that continues with the same tokens, or with a new seed goes its own way."""
        twin = object.__new__(type(self))
        with self._lock:
            chosen, seed_was_given = (self._seed, self._seed_was_given) if seed is None else _choose_seed(seed)
            twin._start(self._engine.copy(None if seed is None else chosen), chosen, seed_was_given)
        return twin

    def __copy__(self) -> Self:
        return self.copy()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            engine = self._engine
            whole = stored.Stored(self.backend, engine.config, self._seed, self._seed_was_given, engine.state())
        return stored.to_plain(whole)

    def __setstate__(self, plain: dict[str, Any]) -> None:
        backend, config, seed, seed_was_given, state = stored.from_plain(plain)
        self._start(_engine_type(backend)(config, state), seed, seed_was_given)

    def __repr__(self) -> str:
        shown = self.settings | {"seed": self._seed} | ({} if self.backend == "c" else {"backend": self.backend})
        parts = (
            f"{name}=<{len(value)} items>"
            if isinstance(value, dict | tuple) and len(value) > 16
            else f"{name}={value!r}"
            for name, value in shown.items()
        )
        return f"{type(self).__name__}({', '.join(parts)})"
