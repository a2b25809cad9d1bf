"""What a sampler may know beside the candidates."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Step:
    settings: Any  # every setting, as an attribute
    width: int
    history: list[int]
    generated: list[int]  # 0 for a prompt token, else 1
    learned: list[float]  # the picker's two numbers
    coin: float
    used_coin: bool = False
    banned: list[int] = field(default_factory=list)  # so far, whether or not they were still candidates

    @property
    def keep(self) -> int:
        return max(1, int(self.settings.min_keep))

    def window(self, last_n: int) -> slice:
        return slice(0 if last_n < 0 else max(0, len(self.history) - last_n), None)
