"""A chain as plain values, for pickling. Every release must read every earlier format."""

import math
from typing import Any, NamedTuple

from pysample.engines.base import State
from pysample.inputs import values
from pysample.settings import BACKENDS
from pysample.settings.config import Config

FORMAT = 1
_GENERATOR_WORDS = 624


class Stored(NamedTuple):
    backend: str
    config: Config
    seed: int
    seed_was_given: bool
    state: State


def to_plain(stored: Stored) -> dict[str, Any]:
    settings = {name: dict(value) if name == "logit_bias" else value for name, value in stored.config.given.items()}
    return {
        "format": FORMAT,
        "backend": stored.backend,
        "settings": settings,
        "seed": stored.seed,
        "seed_was_given": stored.seed_was_given,
        **stored.state._asdict(),
    }


def _whole_numbers(plain: dict[str, Any], name: str, highest: int, length: int | None = None) -> list[int]:
    numbers = plain[name]
    if not isinstance(numbers, list) or set(map(type, numbers)) - {int} or length not in (None, len(numbers)):
        raise ValueError(f"{name} is not a list of whole numbers of the right length")
    if numbers and not 0 <= min(numbers) <= max(numbers) <= highest:
        raise ValueError(f"{name} has a number outside 0 to {highest}")
    return numbers


def _generator(plain: dict[str, Any], name: str) -> list[int]:
    words = _whole_numbers(plain, name, 2**32 - 1, _GENERATOR_WORDS)
    if not any(words[1:]):
        raise ValueError(f"{name} is all zeros")
    return words


def _learned(plain: dict[str, Any], picker: str | None, length: int) -> list[list[float]]:
    learned = [[float(first), float(second)] for first, second in plain["learned"]]
    lowest_second = 1 if picker == "adaptive_p" else 0  # adaptive-p divides by it
    if len(learned) != (length + 1 if picker else 0):
        raise ValueError("learned does not match the history")
    if not all(math.isfinite(first) and lowest_second <= second < math.inf for first, second in learned):
        raise ValueError("learned has a number out of range")
    return learned


def from_plain(plain: Any) -> Stored:
    """Checks everything, because the C core trusts what it is given."""
    version = plain.get("format") if isinstance(plain, dict) else None
    if type(version) is int and version > FORMAT:
        raise ValueError(f"This chain was stored in format {version} by a newer pysample; this one reads {FORMAT}.")
    try:
        if type(version) is not int or version != FORMAT:
            raise ValueError(f"its format is {version!r}")
        if not isinstance(plain["seed_was_given"], bool):
            raise ValueError("seed_was_given is not a bool")
        config = Config(dict(plain["settings"].items()))
        history = _whole_numbers(plain, "history", values.MAX_ID)
        generated = _whole_numbers(plain, "generated", 1, len(history))
        learned = _learned(plain, config.picker, len(history))
        state = State(_generator(plain, "draw_words"), _generator(plain, "coin_words"), history, generated, learned)
        backend = values.choice("backend", plain["backend"], BACKENDS)
        return Stored(backend, config, values.whole("seed", plain["seed"]), plain["seed_was_given"], state)
    except KeyError as error:
        raise ValueError(f"The stored chain is damaged: {error} is missing.") from None
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"The stored chain is damaged: {str(error).rstrip('.')}.") from None
