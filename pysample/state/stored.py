"""A chain as plain values, for pickling. Every release must read every earlier format."""

import math
from typing import Any, NamedTuple

from pysample.engines.base import State
from pysample.inputs import values
from pysample.settings import BACKENDS
from pysample.settings.config import Config
from pysample.state.streams import Streams

FORMAT = 2
_MOST_COUNTED = 2**63
_GENERATOR_WORDS = 624
_DEFAULT_ORDER_IN_FORMAT_1 = (
    "penalties;dry;bans;top_n_sigma;top_k;tail_free;typical;top_p;min_p;epsilon;eta;xtc;temperature"
)


class Stored(NamedTuple):
    backend: str
    config: Config
    streams: Streams
    state: State
    attributes: dict[str, Any]  # a subclass's


def to_plain(stored: Stored) -> dict[str, Any]:
    settings = {name: dict(value) if name == "logit_bias" else value for name, value in stored.config.given.items()}
    return {
        "format": FORMAT,
        "backend": stored.backend,
        "settings": settings,
        **stored.streams._asdict(),
        **stored.state._asdict(),
        **({"attributes": stored.attributes} if stored.attributes else {}),
    }


def _whole_numbers(plain: dict[str, Any], name: str, highest: int, length: int | None = None) -> list[int]:
    numbers = plain[name]
    if not isinstance(numbers, list) or set(map(type, numbers)) - {int} or length not in (None, len(numbers)):
        raise ValueError(f"{name} is not a list of whole numbers of the right length")
    values.whole_numbers(name, numbers, highest)
    return list(numbers)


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


def _streams(plain: dict[str, Any]) -> Streams:
    if not isinstance(plain["seed_was_given"], bool):
        raise ValueError("seed_was_given is not a bool")
    spawned, verified = (values.whole(name, plain[name], 0, _MOST_COUNTED) for name in ("spawned", "verified"))
    return Streams(values.whole("seed", plain["seed"]), plain["seed_was_given"], spawned, verified)


def _attributes(plain: dict[str, Any]) -> dict[str, Any]:
    attributes = dict(plain.get("attributes", {}).items())
    if not all(isinstance(name, str) for name in attributes) or attributes.keys() & {"_gate_address", "_sampler"}:
        raise ValueError("attributes has a bad name")
    return attributes


def _from_format_1(plain: dict[str, Any]) -> dict[str, Any]:
    """It wrote the default order out, which would now shut out the newer stages. It had no spawn or verify."""
    settings = dict(plain["settings"].items())
    if ";".join(map(str, settings.get("sampler_sequence", ()))) == _DEFAULT_ORDER_IN_FORMAT_1:
        del settings["sampler_sequence"]
    return plain | {"format": 2, "settings": settings, "spawned": 0, "verified": 0}


def from_plain(plain: Any) -> Stored:
    """Checks everything, because the C core trusts what it is given."""
    version = plain.get("format") if isinstance(plain, dict) else None
    if type(version) is int and version > FORMAT:
        raise ValueError(f"This chain was stored in format {version} by a newer pysample; this one reads {FORMAT}.")
    try:
        if type(version) is not int or version < 1:
            raise ValueError(f"its format is {version!r}")
        if version == 1:
            plain = _from_format_1(plain)
        config = Config(dict(plain["settings"].items()))
        history = _whole_numbers(plain, "history", values.MAX_ID)
        generated = _whole_numbers(plain, "generated", 1, len(history))
        learned = _learned(plain, config.picker, len(history))
        state = State(_generator(plain, "draw_words"), _generator(plain, "coin_words"), history, generated, learned)
        backend = values.choice("backend", plain["backend"], BACKENDS)
        return Stored(backend, config, _streams(plain), state, _attributes(plain))
    except KeyError as error:
        raise ValueError(f"The stored chain is damaged: {error} is missing.") from None
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"The stored chain is damaged: {str(error).rstrip('.')}.") from None
