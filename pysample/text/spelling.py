"""Tokens whose bytes are exactly some text. Tokenizers add a space in front, normalise, and need whole characters."""

import re
from collections.abc import Callable, Mapping, Sequence

# A tokenizer puts its prefix space before this instead. It is rare enough not to merge with what follows.
_LEAD_IN = "\u263a"
_STRAY_BYTES = re.compile("([\udc80-\udcff]+)")


def _ending_in(tokens: list[int], data: bytes, text_bytes: Callable[[int], bytes]) -> list[int] | None:
    """The last of `tokens`, if they spell `data` exactly."""
    left, start = len(data), len(tokens)
    while left and start:
        start -= 1
        piece = text_bytes(tokens[start])
        if not piece or not data.endswith(piece, 0, left):
            return None
        left -= len(piece)
    return None if left else tokens[start:]


def fewest_tokens(data: bytes, ids: Mapping[bytes, int], longest: int) -> list[int]:
    best: dict[int, tuple[int, int]] = {len(data): (0, 0)}  # from an offset: the tokens needed, and the first one's end
    for start in reversed(range(len(data))):
        ends = range(min(start + longest, len(data)), start, -1)
        if ways := [(best[end][0] + 1, -end) for end in ends if end in best and data[start:end] in ids]:
            count, end = min(ways)
            best[start] = count, -end
    if 0 not in best:
        raise ValueError(f"The tokenizer has no tokens that spell {data[:60].decode(errors='replace')!r}.")
    tokens, start = [], 0
    while start < len(data):
        end = best[start][1]
        tokens.append(ids[data[start:end]])
        start = end
    return tokens


def exact_tokens(
    data: bytes,
    encode: Callable[[str], list[int]],
    text_bytes: Callable[[int], bytes],
    by_table: Callable[[bytes], Sequence[int]],
) -> list[int]:
    """The tokenizer's own choice wherever that is exact, since it is what the model knows. Elsewhere `by_table`'s."""
    tokens: list[int] = []
    for place, text in enumerate(_STRAY_BYTES.split(data.decode(errors="surrogateescape"))):
        if part := text.encode(errors="surrogateescape"):
            own = None
            if place % 2 == 0:
                own = _ending_in(encode(text), part, text_bytes) or _ending_in(
                    encode(_LEAD_IN + text), part, text_bytes
                )
            tokens += own or by_table(part)
    return tokens
