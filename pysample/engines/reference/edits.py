"""The samplers that change or ban single tokens."""

from dataclasses import replace

import numpy as np

from pysample import errors
from pysample.engines.reference.candidates import MASKED_LOGIT, Candidates
from pysample.engines.reference.step import Step


def logit_bias(c: Candidates, step: Step) -> Candidates:
    given = step.settings.logit_bias
    for token in given:
        if token >= step.width:
            raise errors.outside_row("logit_bias", token, step.width)
    step.banned += [token for token, bias in given.items() if bias <= MASKED_LOGIT]
    biases = c.look_up(list(given), list(given.values()))
    return c.changed(biases)[biases > MASKED_LOGIT]


def penalties(c: Candidates, step: Step) -> Candidates:
    s, window = step.settings, step.window(step.settings.repeat_last_n)
    tokens = np.array(step.history[window], np.int64)
    counted = tokens[np.array(step.generated[window], bool)] if s.penalty_scope == "output" else tokens
    liable = ~np.isin(c.ids, s.penalty_exempt)

    scaled = np.where(c.values <= 0, c.values * s.repeat_penalty, c.values / s.repeat_penalty)
    scaled = np.clip(scaled, c.values - 1e30 * c.temperature, c.values + 1e30 * c.temperature)
    c = replace(c, values=np.where(liable & np.isin(c.ids, tokens), scaled, c.values))

    counts = c.look_up(*np.unique(counted, return_counts=True))
    return c.changed(np.where(liable & (counts > 0), -(counts * s.frequency_penalty + s.presence_penalty), 0))


def _tokens_since_breaker(tokens: list[int], breakers: set[tuple[int, ...]]) -> int:
    lengths = sorted(set(map(len, breakers)), reverse=True)
    for start in reversed(range(len(tokens))):
        for length in lengths:
            if start + length <= len(tokens) and tuple(tokens[start : start + length]) in breakers:
                return len(tokens) - start - length
    return len(tokens)


def _prefix_matches(text: list[int]) -> list[int]:
    """For each position after the first, how far the text from there matches the text's start: the Z algorithm."""
    matches, box_start, box_end = [0] * len(text), 0, 0
    for i in range(1, len(text)):
        length = min(matches[i - box_start], box_end - i) if i < box_end else 0
        while i + length < len(text) and text[i + length] == text[length]:
            length += 1
        if i + length > box_end:
            box_start, box_end = i, i + length
        matches[i] = length
    return matches[1:]


def dry(c: Candidates, step: Step) -> Candidates:
    s, breakers = step.settings, set(step.settings.dry_sequence_breakers)
    tokens = step.history[step.window(s.dry_penalty_last_n)]
    limit, backwards = _tokens_since_breaker(tokens, breakers), tokens[::-1]
    longest: dict[int, int] = {}
    for follower, match in zip(backwards, _prefix_matches(backwards), strict=False):
        if min(match, limit) >= s.dry_allowed_length and (follower,) not in breakers:
            longest[follower] = max(longest.get(follower, 0), min(match, limit))
    excess = np.array([length - s.dry_allowed_length for length in longest.values()], np.float64)
    return c.changed(c.look_up(list(longest), -s.dry_multiplier * s.dry_base**excess))


def bans(c: Candidates, step: Step) -> Candidates:
    s, history, n = step.settings, step.history, step.settings.no_repeat_ngram_size
    ngrams = [tuple(history[i : i + n]) for i in range(len(history) - n + 1)] if n else []
    banned = [
        sequence[-1]
        for sequence in (*ngrams, *s.bad_words_ids)
        if len(sequence) == 1 or tuple(history[1 - len(sequence) :]) == sequence[:-1]
    ]
    if not any(step.generated[-1:]):
        banned += s.begin_suppress_tokens
    is_short = sum(step.generated) < s.min_tokens or len(history) < s.min_length
    if is_short and not np.isin(c.ids, [*banned, *s.eos_token_ids]).all():
        banned += s.eos_token_ids
    step.banned += banned
    return c[~np.isin(c.ids, banned)]
