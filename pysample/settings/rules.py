"""The settings that act as masks, before every stage: fixed ids, grammars and thinking."""

from collections.abc import Callable, Iterable, Mapping, Set
from typing import Annotated, Any, TypedDict

import numpy as np

from pysample.grammars import KINDS, read_source
from pysample.inputs import values
from pysample.inputs.arrays import as_vector
from pysample.inputs.logits import MAX_WIDTH
from pysample.inputs.masks import refuse_mask_of_integers
from pysample.inputs.spelling import shown
from pysample.settings.setting import Setting, detail, whole
from pysample.settings.text import check_size, needed, texts_and_rest
from pysample.text.vocabulary import Vocabulary

MAX_TRIGGERS = 32
MAX_TAG_LENGTH, MAX_MESSAGE_LENGTH = 128, 8192  # in characters or in ids


def _row_ids(name: str, value: Any) -> tuple[int, ...]:
    """Ids that a row can have. Each may become a bit of a mask."""
    return tuple(values.whole_numbers(name, value, MAX_WIDTH - 1, "id").tolist())


def _read_allowed(name: str, value: Any) -> range | tuple[int, ...]:
    if isinstance(value, range) and value:
        _row_ids(name, (value[0], value[-1]))
        return value if value.step > 0 else value[::-1]
    array = as_vector(name, value)
    ids = values.whole_numbers(name, np.flatnonzero(array) if array.dtype == bool else array, MAX_WIDTH - 1, "id")
    if not (distinct := sorted(set(ids.tolist()))):
        raise ValueError(f"{name} allows no token. None allows all.")
    # The row's width is not known yet. But ids have no reason to repeat, and a mask must.
    refuse_mask_of_integers(name, ids, is_full_width=len(ids) > max(2, len(distinct)))
    return tuple(distinct)


def _read_sequence(name: str, value: Any) -> tuple[int, ...]:
    if isinstance(value, Set | Mapping | bytes | str):
        raise TypeError(f"{name} must be token ids in order, not {shown(value)}.")
    return _row_ids(name, value)


def _text_or_ids(help: str, longest: int) -> Setting:
    def read(name: str, value: Any) -> str | tuple[int, ...]:
        if isinstance(value, str):
            check_size(name, [value], characters=longest)
            return str.__str__(value)
        if len(ids := _read_sequence(name, value)) > longest:
            raise ValueError(f"{name} may hold at most {longest:,} ids.")
        return ids or ""

    return _mask("", str, read, help)


def _read_triggers(name: str, value: Any) -> tuple[int | str, ...]:
    texts, rest = texts_and_rest(name, value if isinstance(value, Iterable) else [value])
    ids = [values.whole(f"An id in {name}", token, 0, MAX_WIDTH - 1) for token in rest]
    triggers: tuple[int | str, ...] = *dict.fromkeys(ids), *texts
    if "" in texts:
        raise ValueError(f"{name} holds an empty text.")
    if len(triggers) > MAX_TRIGGERS:
        raise ValueError(f"{name} may hold at most {MAX_TRIGGERS} triggers, not {len(triggers):,}.")
    for text in texts:
        check_size(f"Each of {name}", [text], characters=MAX_TAG_LENGTH)
    return triggers


def _mask(default: Any, kind: type, read: Callable[[str, Any], Any], help: str) -> Setting:
    return detail(Setting(None, default, kind, read, help))


def _grammar(help: str, kind: type = str) -> Setting:
    return _mask(None, kind, read_source, help)


_TextOrIds = str | int | Iterable[int] | None


class RuleSettings(TypedDict, total=False):
    """Every rule is off at its defaults."""

    allowed_ids: Annotated[Any, _mask(None, tuple, _read_allowed, "draw only these ids")]
    forced_tokens: Annotated[
        int | Iterable[int] | None, _mask((), tuple, _read_sequence, "the reply starts with these ids")
    ]
    json_schema: Annotated[Any, _grammar("the reply is JSON that fits this schema")]
    regex: Annotated[str | None, _grammar("the reply is a whole match of this")]
    choices: Annotated[Iterable[str] | None, _grammar("the reply is one of these texts", tuple)]
    grammar: Annotated[str | None, _grammar("the reply is a sentence of this GBNF or Lark grammar")]
    grammar_triggers: Annotated[
        Iterable[str | int] | int | None,
        _mask((), tuple, _read_triggers, "the reply is free until one of these texts or ids appears"),
    ]
    reasoning_start: Annotated[_TextOrIds, _text_or_ids("the tag that opens a block of thinking", MAX_TAG_LENGTH)]
    reasoning_end: Annotated[_TextOrIds, _text_or_ids("the tag that closes it", MAX_TAG_LENGTH)]
    reasoning_budget: Annotated[
        int | None, detail(whole(None, -1, "close a block after this many tokens; -1 is off", low=-1))
    ]
    reasoning_message: Annotated[
        _TextOrIds, _text_or_ids("what the budget forces before the end tag", MAX_MESSAGE_LENGTH)
    ]


RULE_NAMES = tuple(RuleSettings.__annotations__)


def grammar_kind(given: Mapping[str, Any]) -> str | None:
    return next((kind for kind in KINDS if kind in given), None)


def check_rules(given: Mapping[str, Any], vocabulary: Vocabulary | None) -> None:
    """What can be told without making the rules."""
    kinds = [kind for kind in KINDS if kind in given]
    if len(kinds) > 1:
        raise ValueError(f"{' and '.join(kinds)} each set the grammar. Choose one; update turns another off with None.")
    if kinds and vocabulary is None:
        raise ValueError(f"{kinds[0]} needs tokenizer=.")
    if given.get("grammar_triggers") and not kinds:
        raise ValueError(f"grammar_triggers would be ignored, because none of {', '.join(KINDS)} is set.")

    missing = [name for name in ("reasoning_start", "reasoning_end") if not given.get(name)]
    if missing and given.get("reasoning_budget", -1) >= 0:
        raise ValueError(f"reasoning_budget={shown(given['reasoning_budget'])} needs {' and '.join(missing)}.")
    if len(missing) == 1:
        raise ValueError(f"A block of thinking needs both of its tags, and {missing[0]} is not set.")
    for name in ("reasoning_start", "reasoning_end", "reasoning_message"):
        if isinstance(text := given.get(name), str) and text:
            needed(vocabulary, name, text)
