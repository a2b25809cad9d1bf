"""What is declared about one setting, and shorthands for the usual kinds."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from pysample.inputs import values


class Setting(NamedTuple):
    stage: str | None
    default: Any
    kind: type
    read: Callable[[str, Any], Any]  # from a name and what the user gave, to the plain value or an error
    help: str
    is_switch: bool = True  # whether leaving the default switches the stage on


def real(stage: str, default: float, help: str, low: float = 0, high: float = math.inf) -> Setting:
    return Setting(stage, float(default), float, lambda name, value: values.real(name, value, low, high), help)


def whole(stage: str | None, default: int, help: str, low: float = 0, high: float = math.inf) -> Setting:
    return Setting(stage, default, int, lambda name, value: values.whole(name, value, low, high), help)


def share(stage: str, default: float, help: str) -> Setting:
    return real(stage, default, help, high=1)


def above_zero(setting: Setting) -> Setting:
    """The same range, without 0 itself."""

    def read(name: str, value: Any) -> Any:
        if values.number(name, value) <= 0:
            raise ValueError(f"{name} must be above 0, not {values.shown(value)}; {setting.default} is off.")
        return setting.read(name, value)

    return setting._replace(read=read)


def ids(stage: str | None, help: str) -> Setting:
    return Setting(stage, (), tuple, values.id_set, help)


def detail(setting: Setting) -> Setting:
    """One that matters only once another has switched its stage on."""
    return setting._replace(is_switch=False)


def window(stage: str, help: str) -> Setting:
    return detail(whole(stage, 64, f"{help}; -1 is all, 0 off", low=-1))


def off_when_negative(setting: Setting) -> Setting:
    """All the ways of writing "off" become the default."""
    return setting._replace(read=lambda name, value: n if (n := setting.read(name, value)) >= 0 else setting.default)
