"""SamplerChain: checks what it is given, takes the lock, and leaves the work to what it holds."""

from collections.abc import Callable, Iterable
from functools import partial
from types import EllipsisType, MemberDescriptorType
from typing import Any, Self, TypeVar, Unpack

import numpy as np
from numpy.typing import NDArray

from pysample.core import lib
from pysample.engines.base import PLAIN, Drawn, Engine, Request, Step
from pysample.engines.native.engine import NativeEngine
from pysample.importers import Importers
from pysample.inputs import values
from pysample.inputs.logits import MAX_WIDTH, Row, read_positions, read_row
from pysample.inputs.masks import Mask, read_mask
from pysample.reports.explanation import Explanation
from pysample.results import Distribution, Logprobs
from pysample.rules import Rules
from pysample.rules.masks import Bits
from pysample.settings import BACKENDS, Backend, ChainChanges, Settings
from pysample.settings.config import Config
from pysample.settings.stages import Stage
from pysample.state import explaining, forcing, speculation, stored
from pysample.state.gate import all_at_once, locked
from pysample.state.sampler import Sampler
from pysample.state.streams import Streams
from pysample.text.vocabulary import Vocabulary

Result = TypeVar("Result")

_LOWEST_FLOAT32 = float(np.finfo(np.float32).min)
# The core's direct draws. They give -1, and change nothing, for whatever needs the careful way.
_sample, _sample_with, _verify = lib.py_sample, lib.py_sample_with, lib.py_verify


def _engine_type(backend: str) -> type[Engine]:
    if values.choice("backend", backend, BACKENDS) == "c":
        return NativeEngine
    from pysample.engines.reference.engine import ReferenceEngine

    return ReferenceEngine


def _brief(value: Any) -> str:
    if isinstance(value, dict | tuple) and len(value) > 16:
        return f"<{len(value)} items>"
    return text if len(text := repr(value)) <= 400 else f"{text[:77]}..."


class SamplerChain(Importers):
    """Turns logits into tokens for one sequence. Nothing is on unless it is named.

    `sampler_sequence` sets the order of the stages. `vocab_size` masks the ids from there on. `backend="numpy"` is the
    readable reference. Logits are any array on the CPU; `allow` and `deny` (ids, a range or booleans) and `bitmask`
    (int32 words) mask them for one call. A call that raises changes nothing, and threads may share a chain.
    """

    __slots__ = ("_gate_address", "_sampler")  # the core reads the first by name, for batches
    _gate_address: int
    _sampler: Sampler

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
        streams = Streams.of(seed)
        self._hold(Sampler(_engine_type(backend)(config, streams.seed), Rules.of(config), streams))

    def _hold(self, sampler: Sampler) -> None:
        # In one step, so that the address is never that of a gate which is gone.
        hold = partial(object.__setattr__, self)
        all_at_once([partial(hold, "_gate_address", sampler.gate.address), partial(hold, "_sampler", sampler)])

    def _locked(self, action: Callable[..., Result], *arguments: Any) -> Result:
        return locked(self._sampler.addresses, action, (self._sampler, *arguments))

    def _reading(self, action: Callable[..., Result], *arguments: Any) -> Result:
        """For what a user's stage may do too, in the middle of a draw."""
        return locked(self._sampler.addresses, action, (self._sampler, *arguments), only_reads=True)

    def _all_or_nothing(self, action: Callable[..., Result], *arguments: Any) -> Result:
        undo: list[Step] = []
        return locked(self._sampler.addresses, action, (self._sampler, *arguments, undo), undo)

    def _read(self, logits: Any, allow: Any, bitmask: Any, deny: Any) -> tuple[Row, Mask | None]:
        row = read_row(logits)
        return row, read_mask(allow, bitmask, deny, len(row), self._sampler.engine.config.vocab_size)

    def _draw(self, logits: Any, allow: Any, bitmask: Any, deny: Any, request: Request) -> Drawn:
        row, mask = self._read(logits, allow, bitmask, deny)
        return locked(self._sampler.addresses, self._sampler.draw, (row, mask, request))

    # ---- Drawing ----

    def sample(
        self,
        logits: Any,
        _: EllipsisType = ...,  # in place of `*`, whose defaults cost half a microsecond with cold caches
        allow: Any = None,
        bitmask: Any = None,
        deny: Any = None,
        u: float | None = None,
        accept: bool = True,
    ) -> int:
        """Draw a token and record it. `u` in [0, 1) replaces the chain's own random number.

        With `accept=False` the draw uses up a random number and changes nothing else.
        """
        if _ is not ...:
            raise TypeError("sample takes only the logits by position. Name the rest, as in allow=.")
        token: int
        if allow is None and bitmask is None and deny is None and u is None and accept is True:
            token = _sample(self._gate_address, logits)
            return token if token >= 0 else int(self._draw(logits, None, None, None, PLAIN)[0])
        given, accept = -1.0 if u is None else values.uniform(u), not not accept  # noqa: SIM208
        token = _sample_with(self._gate_address, logits, allow, bitmask, deny, given, accept, -1, 0, 0)
        return token if token >= 0 else int(self._draw(logits, allow, bitmask, deny, Request(given, accept))[0])

    def sample_logprobs(
        self,
        logits: Any,
        top: int = 0,
        raw: bool = False,
        *,
        allow: Any = None,
        bitmask: Any = None,
        deny: Any = None,
        u: float | None = None,
        accept: bool = True,
    ) -> Logprobs:
        """The same draw as `sample`, with its log probability and those of the `top` likeliest tokens.

        `raw=True` adds the same for the row before any stage or mask but `vocab_size`.
        """
        if type(top) is not int or not 0 <= top <= MAX_WIDTH:
            top = min(values.whole("top", top), MAX_WIDTH)
        given, accept, raw = -1.0 if u is None else values.uniform(u), not not accept, not not raw  # noqa: SIM208
        out: list[Drawn] = []
        _sample_with(self._gate_address, logits, allow, bitmask, deny, given, accept, top, raw, out)
        return Logprobs(
            *(out[0] if out else self._draw(logits, allow, bitmask, deny, Request(given, accept, top, raw)))
        )

    def take_forced(self, limit: int = 4096) -> list[int]:
        """Record and return the tokens that `sample` would give next on any finite row. Often there are none.

        It stops before an end token, and at `limit` tokens, since some rules would force tokens for ever.
        """
        limit = values.whole("limit", limit)
        if self._sampler.rules is None or self._sampler.gate.is_open:
            return []
        return self._all_or_nothing(forcing.take_forced, limit)

    def verify(self, logits: Any, guesses: Any, *, proposed: Iterable[Distribution] | None = None) -> list[int]:
        """Check a draft's guesses against `logits`, which has one row more. Returns the tokens recorded.

        It draws from each row as `sample` would, and stops after the first token that is not the guess, or is an end
        token. Given the distribution that each guess was drawn from, it keeps as many guesses as it can while the text
        keeps this chain's distribution.
        """
        guesses = values.id_tuple("guesses", guesses)
        if proposed is None:
            tokens: list[int] = []
            if not _verify(self._gate_address, logits, guesses, tokens):
                return tokens
            return self._all_or_nothing(speculation.verify, read_positions(logits, len(guesses)), guesses)
        proposed = list(proposed) if isinstance(proposed, Iterable) else [proposed]
        for draft in proposed:
            if not isinstance(draft, Distribution):
                raise TypeError(f"proposed must hold what a chain's distribution() gives, not {type(draft).__name__}.")
        if len(proposed) != len(guesses):
            raise ValueError(f"proposed has {len(proposed)} distributions for {len(guesses)} guesses.")
        rows = read_positions(logits, len(guesses))
        return self._all_or_nothing(speculation.verify_proposed, rows, guesses, proposed)

    # ---- Looking, without changing anything ----

    def distribution(self, logits: Any, *, allow: Any = None, bitmask: Any = None, deny: Any = None) -> Distribution:
        """What the next `sample` would draw from."""
        row, mask = self._read(logits, allow, bitmask, deny)
        return self._locked(Sampler.distribution, row, mask)

    def filter(self, logits: Any, *, allow: Any = None, bitmask: Any = None, deny: Any = None) -> NDArray[np.float32]:
        """A full-width row whose softmax is that distribution: 0 at the maximum, -inf where removed."""
        row, mask = self._read(logits, allow, bitmask, deny)
        ids, shifted = self._locked(Sampler.survivors, row, mask)
        filtered = np.full(len(row), -np.inf, np.float32)
        filtered[ids.astype(np.intp)] = np.maximum(shifted, _LOWEST_FLOAT32, out=shifted).astype(np.float32)
        return filtered

    def explain(
        self, logits: Any, *, top: int = 5, allow: Any = None, bitmask: Any = None, deny: Any = None
    ) -> Explanation:
        """What each stage does to this row, with its `top` likeliest tokens. Prints as a table."""
        row, mask = self._read(logits, allow, bitmask, deny)
        return self._locked(explaining.explain, row, mask, min(values.whole("top", top), len(row)))

    # ---- History ----

    @property
    def history(self) -> list[int]:
        """Every token recorded, the prompt's included, oldest first."""
        return self._reading(Sampler.history)

    def accept(self, ids: Any, *, logits: Any = None, allow: Any = None, bitmask: Any = None, deny: Any = None) -> None:
        """Record generated tokens: one id or many.

        Given the `logits` that one token was chosen from elsewhere, XTC, mirostat and adaptive-p move on as if
        `sample` had drawn it.
        """
        tokens = values.token_ids("accept", ids)
        if logits is None and (allow is not None or bitmask is not None or deny is not None):
            raise ValueError("accept takes allow, bitmask and deny only along with logits.")
        if logits is None:
            self._locked(Sampler.accept, tokens, True)
        elif len(tokens) == 1:
            self._draw(logits, allow, bitmask, deny, Request(token=int(tokens[0])))
        else:
            raise ValueError(f"accept takes one token along with logits, not {len(tokens)}.")

    def accept_prompt(self, ids: Any) -> None:
        """Record prompt tokens: one id or many. A new reply starts after them."""
        self._locked(Sampler.accept, values.token_ids("accept_prompt", ids), False)

    def rewind(self, n: int) -> None:
        """Forget the last `n` tokens, and all that followed from them. The generators run on."""
        self._locked(Sampler.rewind, values.whole("n", n))

    # ---- Settings and state ----

    @property
    def seed(self) -> int:
        """The seed in use, also when it was picked at random."""
        return self._sampler.streams.seed

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that differ from their defaults, in the order in which they act."""
        return self._sampler.engine.config.describe()

    @property
    def backend(self) -> str:
        return "c" if isinstance(self._sampler.engine, NativeEngine) else "numpy"

    @property
    def end_tokens(self) -> tuple[int, ...]:
        """The ids that end a reply: `eos_token_ids`, or else the tokenizer's."""
        ends: tuple[int, ...] = self._sampler.engine.config.values.eos_token_ids
        return ends

    @property
    def vocabulary(self) -> Vocabulary | None:
        """What was derived from `tokenizer`. Another chain takes it as its `tokenizer`."""
        return self._sampler.engine.config.vocabulary

    def update(self, **settings: Unpack[ChainChanges]) -> None:
        """Change the named settings, keeping the history and generators. A picker that changes starts afresh."""
        self._locked(Sampler.update, settings)

    def reset(self, seed: int | None = None) -> None:
        """Forget the history. A seeded chain starts its stream again; an unseeded one picks a new seed."""
        self._locked(Sampler.reset, seed)

    def copy(self, seed: int | None = None) -> Self:
        """A chain that continues with the same tokens, or with a new seed goes its own way."""
        return self._alike(self._reading(Sampler.copy, None if seed is None else Streams.of(seed)))

    def spawn(self, n: int) -> list[Self]:
        """`n` chains with this one's settings and history, each with random numbers of its own.

        They follow from this chain's seed, and a later call gives other ones.
        """
        return [self._alike(child) for child in self._locked(Sampler.spawn, values.whole("n", n))]

    def _alike(self, sampler: Sampler) -> Self:
        twin = object.__new__(type(self))
        twin._hold(sampler)
        twin._set_attributes(self._attributes())
        return twin

    def _attributes(self) -> dict[str, Any]:
        """What a subclass or the user has put on this object."""
        state: Any = object.__getstate__(self)
        in_dict, in_slots = state
        return (in_dict or {}) | {name: value for name, value in in_slots.items() if name not in SamplerChain.__slots__}

    def _set_attributes(self, attributes: dict[str, Any]) -> None:
        for name, value in attributes.items():
            if isinstance(slot := getattr(type(self), name, None), MemberDescriptorType):
                slot.__set__(self, value)
            else:
                vars(self)[name] = value

    def __copy__(self) -> Self:
        return self.copy()

    def __getstate__(self) -> dict[str, Any]:
        config, streams, state = self._reading(lambda s: (s.engine.config, s.streams, s.engine.state()))
        return stored.to_plain(stored.Stored(self.backend, config, streams, state, self._attributes()))

    def __setstate__(self, plain: dict[str, Any]) -> None:
        backend, config, streams, state, attributes = stored.from_plain(plain)
        self._hold(Sampler(_engine_type(backend)(config, state), Rules.of(config), streams))
        self._set_attributes(attributes)

    def __repr__(self) -> str:
        named = self.settings | {"seed": self.seed} | ({} if self.backend == "c" else {"backend": self.backend})
        return f"{type(self).__name__}({', '.join(f'{name}={_brief(value)}' for name, value in named.items())})"


def allowed_bits(chain: SamplerChain) -> Bits | None:
    """For the package's own use: what the chain's rules allow in its next draw, or None if they allow all."""
    return chain._locked(Sampler.allowed_bits)
