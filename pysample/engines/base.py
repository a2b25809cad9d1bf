"""What a chain asks of its backend."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from pysample.engines.user_stages import UserStages
from pysample.inputs.logits import Row
from pysample.inputs.masks import Mask
from pysample.results import Logprobs
from pysample.settings.config import Config

Ids = NDArray[np.int64]
Floats = NDArray[np.float64]


class State(NamedTuple):
    """All that an engine remembers, the same for both backends."""

    draw_words: list[int]  # a generator's last 624 words, oldest first
    coin_words: list[int]
    history: list[int]
    generated: list[int]  # 0 for a prompt token, else 1
    learned: list[list[float]]  # the picker's two numbers before each token and after the last; empty without one


class Request(NamedTuple):
    u: float | None = None
    token: int | None = None  # treat this token as the one drawn
    top: int | None = None  # report logprobs, with this many leaders
    raw: bool = False


class Decision(Protocol):
    """Draws that are made, but have not moved their chains yet."""

    def logprobs(self) -> list[Logprobs]:
        """Only if the request asked for them."""

    def commit(self, accept: bool) -> Ids:
        """Moves the chains and gives the tokens."""


class Report(NamedTuple):
    tokens_left: int
    entropy: float  # in nats
    mass_kept: float
    top_ids: Ids
    top_logprobs: Floats


def seed_words(seed: int) -> list[int]:
    return [seed >> shift & 0xFFFFFFFF for shift in range(0, max(1, seed.bit_length()), 32)]


class Engine(ABC):
    """A method that raises has changed nothing."""

    config: Config
    user_stages: UserStages
    batch_pointer: Any = None  # the chain in the C core, if a draw from it runs no Python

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
    def update(self, config: Config) -> None: ...

    @abstractmethod
    def history(self) -> list[int]: ...

    @abstractmethod
    def length(self) -> int: ...

    @abstractmethod
    def accept(self, tokens: NDArray[np.int32], generated: bool) -> None: ...

    @abstractmethod
    def rewind(self, count: int) -> None: ...

    @abstractmethod
    def sample(self, row: Row, mask: Mask | None, u: float | None, accept: bool) -> int: ...

    @abstractmethod
    def decide(self, row: Row, mask: Mask | None, request: Request) -> Decision: ...

    @abstractmethod
    def survivors(self, row: Row, mask: Mask | None, ranked: bool) -> tuple[Ids, Floats]:
        """What the next draw chooses from: ids, and finite logits whose highest is 0."""

    @abstractmethod
    def explain(self, row: Row, mask: Mask | None, top: int) -> list[Report]:
        """One report for the input, and one after each of the config's stages."""
