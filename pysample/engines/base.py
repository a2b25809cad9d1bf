"""What a chain asks of its backend."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pysample.inputs.logits import Row
from pysample.inputs.masks import Mask
from pysample.results import Distribution
from pysample.settings.config import Config

Ids = NDArray[np.int64]
Floats = NDArray[np.float64]

# A built-in function with its arguments bound. It runs no bytecode, so nothing can interrupt a series of them.
Step: TypeAlias = Callable[[], Any]
# The fields of a Logprobs, of which only the token unless the request asks for more.
Drawn: TypeAlias = tuple[Any, ...]


class State(NamedTuple):
    """All that an engine remembers, the same for both backends."""

    draw_words: list[int]  # a generator's last 624 words, oldest first
    coin_words: list[int]
    history: list[int]
    generated: list[int]  # 0 for a prompt token, else 1
    learned: list[list[float]]  # the picker's two numbers before each token and after the last; empty without one


class Request(NamedTuple):
    """What is asked of one draw. The binding reads the fields in this order."""

    u: float = -1.0  # from 0: in place of the chain's own random number
    accept: bool = True
    top: int = -1  # from 0: report logprobs, with this many leaders
    raw: bool = False
    token: int = -1  # from 0: treat this token as the one drawn
    coin: float = -1.0  # from 0: in place of XTC's own


PLAIN = Request()


class Report(NamedTuple):
    tokens_left: int
    entropy: float  # in nats
    mass_kept: float
    top_ids: Ids
    top_logprobs: Floats


def seed_words(seed: int) -> list[int]:
    return [seed >> shift & 0xFFFFFFFF for shift in range(0, max(1, seed.bit_length()), 32)]


class Engine(ABC):
    """A method that raises has changed nothing, and one that is interrupted has made its whole change or none."""

    config: Config
    direct: Any = None  # the chain in the C core, if a draw from it runs no Python

    @abstractmethod
    def __init__(self, config: Config, start: int | State) -> None:
        """Start from a seed, or from a saved state."""

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def copy(self, seed: int | None) -> Self: ...

    def restarted(self, seed: int) -> Self:
        """The same settings, with no history."""
        return type(self)(self.config, seed)

    @abstractmethod
    def updating(self, config: Config) -> list[Step]:
        """The steps that switch to these settings. Only the first can fail, and then it returns a true value."""

    @abstractmethod
    def undoing(self) -> Step:
        """The step that comes back to this point, after tokens have only been drawn or added."""

    @abstractmethod
    def length(self) -> int: ...

    @abstractmethod
    def tail(self, start: int) -> tuple[list[int], list[int]]:
        """The history from `start` on, and for each token 1 if it was generated."""

    @abstractmethod
    def history(self) -> list[int]: ...

    @abstractmethod
    def accept(self, tokens: NDArray[np.int32], generated: bool) -> None: ...

    @abstractmethod
    def rewind(self, count: int) -> None: ...

    @abstractmethod
    def draw(self, row: Row, mask: Mask | None, request: Request) -> Drawn: ...

    @abstractmethod
    def survivors(self, row: Row, mask: Mask | None) -> tuple[NDArray[Any], Floats]:
        """What the next draw chooses from, in any order: ids, and finite logits whose highest is 0."""

    @abstractmethod
    def distribution(self, row: Row, mask: Mask | None) -> Distribution: ...

    @abstractmethod
    def explain(self, row: Row, mask: Mask | None, top: int) -> list[Report]:
        """One report for the input, and one after each of the config's stages."""
