"""The stages' settings that may be text: how they are read, and the ids that a vocabulary makes of them."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from pysample.inputs import values
from pysample.inputs.spelling import shown
from pysample.text import phrases
from pysample.text.breakers import SharedSequences, breaker_sequences
from pysample.text.vocabulary import Vocabulary

# Text can come from a request, and tokenizing it takes time.
MAX_TEXTS, MAX_CHARACTERS = 2048, 65_536
MAX_TEXT_BREAKERS, MAX_BREAKER_IDS = 64, 400_000
_KEPT = 8  # lists of each kind, whose ids may take megabytes

Sequences = tuple[tuple[int, ...], ...]


def check_size(name: str, texts: Collection[str], most: int = MAX_TEXTS, characters: int = MAX_CHARACTERS) -> None:
    if len(texts) > most:
        raise ValueError(f"{name} may hold at most {most:,} texts, not {len(texts):,}.")
    if sum(map(len, texts)) > characters:
        raise ValueError(f"{name} may hold at most {characters:,} characters.")
    try:
        "".join(texts).encode()
    except UnicodeEncodeError:
        raise ValueError(f"{name} holds half of a surrogate pair, which is in no text.") from None


def texts_and_rest(name: str, value: Any) -> tuple[tuple[str, ...], list[Any]]:
    """The distinct texts of a list, and its other items. One text is a list of one."""
    if not isinstance(value, Iterable) or isinstance(value, Mapping | bytes):
        raise TypeError(f"{name} must be a list, not {shown(value)}.")
    items = [value] if isinstance(value, str) else list(value)
    texts = dict.fromkeys(str.__str__(item) for item in items if isinstance(item, str))
    return tuple(texts), [item for item in items if not isinstance(item, str)]


class TextWithoutTokenizerError(TypeError, ValueError):
    """Both, since either the setting has the wrong type or another is missing."""


def needed(vocabulary: Vocabulary | None, name: str, text: str) -> Vocabulary:
    if vocabulary is None:
        raise TextWithoutTokenizerError(f"{name} has the text {shown(text)}, which needs tokenizer=.")
    return vocabulary


# ---- Reading. Ids come before texts in what these give. ----


def read_biases(name: str, value: Any) -> dict[int | str, float]:
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} must map ids or texts to numbers, not {shown(value)}.")
    texts = {str.__str__(key): value[key] for key in value if isinstance(key, str) and not _is_id(key)}
    check_size(name, texts)
    read: dict[Any, float] = values.biases(name, {key: value[key] for key in value if key not in texts})
    return read | {text: values.bias(f"{name}[{shown(text)}]", bias) for text, bias in texts.items()}


def _is_id(key: str) -> bool:
    """JSON's keys are all text. A negative number is a mistaken id, and must not become a bias on its digits."""
    return key.removeprefix("-").isdecimal()


def read_breakers(name: str, value: Any) -> tuple[tuple[int, ...] | str, ...]:
    if isinstance(value, SharedSequences):
        return value
    texts, sequences = texts_and_rest(name, value)
    check_size(name, texts, MAX_TEXT_BREAKERS)
    return *values.id_sequences(name, sequences), *texts


def read_words(name: str, value: Any) -> tuple[str, ...]:
    words, rest = texts_and_rest(name, value)
    if rest:
        raise TypeError(f"{name} must be texts, not {shown(rest[0])}. Ids go in bad_words_ids.")
    if "" in words:
        raise ValueError(f"{name} holds an empty text.")
    check_size(name, words)
    return words


# ---- From text to ids ----


def _no_tokens(name: str, text: str) -> ValueError:
    return ValueError(f"{name} has the text {shown(text)}, for which the tokenizer gives no tokens.")


def _biases(given: dict[Any, float], vocabulary: Vocabulary | None) -> dict[int, float]:
    total: dict[int, float] = {}
    for key, bias in given.items():
        tokens = phrases.usual(needed(vocabulary, "logit_bias", key), key) if isinstance(key, str) else (key,)
        if not tokens:
            raise _no_tokens("logit_bias", key)
        for token in tokens:
            total[token] = total.get(token, 0.0) + bias
    if not all(bias < math.inf for bias in total.values()):
        raise ValueError("logit_bias adds up to more than a float holds.")
    return dict(sorted(total.items()))


def _breakers(given: tuple[Any, ...], vocabulary: Vocabulary | None) -> Sequences:
    texts, sequences = texts_and_rest("dry_sequence_breakers", given)
    known = needed(vocabulary, "dry_sequence_breakers", texts[0])
    spelt = known.recent("breakers", texts, lambda: breaker_sequences(known, texts, MAX_BREAKER_IDS), _KEPT)
    return tuple(sorted({*spelt, *sequences})) if sequences else spelt


def _bad_words(words: tuple[str, ...], vocabulary: Vocabulary | None) -> SharedSequences:
    known = needed(vocabulary, "bad_words", words[0])

    def spell() -> SharedSequences:
        forms = {form: word for word in words for form in phrases.forms_of_word(known, word)}
        if () in forms:
            raise _no_tokens("bad_words", forms[()])
        return SharedSequences(sorted(forms))

    return known.recent("bad words", words, spell, _KEPT)


def as_ids(given: Mapping[str, Any], vocabulary: Vocabulary | None) -> dict[str, Any]:
    """What the stages get in place of the settings that hold text."""
    ids: dict[str, Any] = {}
    if (biases := given.get("logit_bias")) and isinstance(next(reversed(biases)), str):
        ids["logit_bias"] = _biases(biases, vocabulary)
    if (breakers := given.get("dry_sequence_breakers")) and isinstance(breakers[-1], str):
        ids["dry_sequence_breakers"] = _breakers(breakers, vocabulary)
    if words := given.get("bad_words"):
        spelt, sequences = _bad_words(words, vocabulary), given.get("bad_words_ids")
        ids["bad_words_ids"] = tuple(sorted({*spelt, *sequences})) if sequences else spelt
    return ids


AS_IDS_READS = frozenset(("tokenizer", "logit_bias", "dry_sequence_breakers", "bad_words", "bad_words_ids"))
