"""llama.cpp's infill rule, for code completion. It needs the tokens' text, so both backends call this one version."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from pysample.text.vocabulary import Vocabulary

_LIKELY = 0.2  # the probability that a token needs, once it has absorbed its relatives


class _Alphabetical(NamedTuple):
    """By id. In alphabetical order, the tokens that start with a token's text are at `first` up to `after`."""

    first: NDArray[np.int64]
    after: NDArray[np.int64]
    initial: NDArray[np.int64]  # the text's first byte, or 256 for none


def _alphabetical(vocabulary: "Vocabulary") -> _Alphabetical:
    """One entry more than the vocabulary, with no text, stands for every id beyond it."""
    special = vocabulary.special_ids
    texts = [b"" if token in special else text for token, text in enumerate(vocabulary.token_bytes)] + [b""]
    ordered, beyond = sorted(texts), b"\xff" * (max(map(len, texts)) + 1)
    return _Alphabetical(
        np.array([bisect_left(ordered, text) for text in texts]),
        np.array([bisect_left(ordered, text + beyond) if text else 0 for text in texts]),
        np.array([text[0] if text else 256 for text in texts]),
    )


def _merge(probs: list[float], first: NDArray[np.int64], after: NDArray[np.int64]) -> list[float]:
    """In rank order, each token meets those that start with it, and the likelier of two absorbs the other.

    A token that was absorbed gets a probability of -1.
    """
    by_text = np.argsort(first, kind="stable")
    starts, stops = np.searchsorted(first[by_text], [first, after])
    has_longer, relatives = np.flatnonzero(stops - starts > 1), by_text.tolist()
    for short, start, stop in np.stack([has_longer, starts[has_longer], stops[has_longer]], axis=1).tolist():
        if probs[short] < 0:
            continue
        for long in sorted(relatives[start:stop]):
            if probs[long] > probs[short]:
                probs[long], probs[short] = probs[long] + probs[short], -1
                break
            if long != short and probs[long] >= 0:
                probs[short], probs[long] = probs[short] + probs[long], -1
    return probs


class Infill:
    """A stage like a user's, but for two things: it is given the candidates ranked, and may remove them all.

    That says the text should end here. The engine then leaves only `end`, even if a cut has removed it. If `end` is
    masked or banned, the engine leaves the candidates as they were.
    """

    def __init__(self, vocabulary: "Vocabulary", end_tokens: Sequence[int]) -> None:
        self.__name__ = "infill"
        self._ends = np.array(end_tokens, np.int64)
        self._texts = vocabulary.derived("infill", lambda: _alphabetical(vocabulary))
        self.end = next((token for token in (vocabulary.end_of_turn(), *end_tokens) if token in end_tokens), -1)

    def __call__(self, ids: NDArray[np.int64], logits: NDArray[np.float64]) -> NDArray[np.float64]:
        with np.errstate(over="ignore", under="ignore"):
            weights = np.exp(logits - logits[0])
            return np.where(self._survivors(ids, weights / weights.sum()), logits, -np.inf)

    def _survivors(self, ids: NDArray[np.int64], probs: NDArray[np.float64]) -> NDArray[np.bool_]:
        is_end = np.isin(ids, self._ends)
        if 3 * len(ids) * probs[is_end].sum() > probs[~is_end].sum():
            return is_end
        probs = self._merged(ids, probs, is_end)
        ends, likely = is_end & (probs >= 0), ~is_end & (probs >= _LIKELY)
        if not likely.any():
            return likely
        fair_share = probs[ends | likely].sum() / (np.count_nonzero(likely) + 1)
        survivors: NDArray[np.bool_] = ends | (likely & (probs >= fair_share))
        return survivors

    def _merged(
        self, ids: NDArray[np.int64], probs: NDArray[np.float64], is_end: NDArray[np.bool_]
    ) -> NDArray[np.float64]:
        first, after, initial = (column.take(ids, mode="clip") for column in self._texts)
        # Mass moves only among tokens with the same first byte, so a light group can only affect an end token.
        matters = np.bincount(initial, probs, minlength=257) >= _LIKELY
        matters[initial[is_end]] = True
        (chosen,) = np.nonzero(matters[initial])
        probs[chosen] = _merge(probs[chosen].tolist(), first[chosen], after[chosen])
        return probs
