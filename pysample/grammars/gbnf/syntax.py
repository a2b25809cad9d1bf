"""Reads GBNF as llama.cpp does."""

import re
from collections.abc import Callable
from typing import NamedTuple

from pysample.grammars.gbnf.nodes import Kind, Node, joined
from pysample.grammars.limits import MAX_PARTS, one_line, too_large

_MAX_COUNT = 2000  # llama.cpp refuses a minimum above this, and takes such a maximum for none
_LAST_CHARACTER = 0x10FFFF
_SURROGATES = (0xD800, 0xDFFF)

_SPACE = re.compile(r"(?:[ \t]+|#[^\r\n]*)*+")
_SPACE_AND_NEWLINES = re.compile(r"(?:[ \t\r\n]+|#[^\r\n]*)*+")
_NAME = re.compile(r"[a-zA-Z0-9-]+")
_NUMBER = re.compile(r"[0-9]{1,19}(?![0-9])")
_ESCAPE = r"""\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[trn\\"\[\]-])"""
_RUN_OF_TEXT = re.compile(rf'[^"\\]+|{_ESCAPE}')
_MEMBER = re.compile(rf"([^\]\\]|{_ESCAPE})(?:-([^\]\\]|{_ESCAPE}))?")
_ID_RANGE = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10}))?(,|\]>)")
_OPERATORS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_CONTROLS = {"t": "\t", "r": "\r", "n": "\n"}


class TokenSet(NamedTuple):
    ranges: tuple[tuple[int, int], ...]
    is_negated: bool


def parse(source: str, token_named: Callable[[str], int | None]) -> dict[str, Node]:
    """The rules by name. `root` is among them."""
    return _Reader(source, token_named).rules()


class _Reader:
    def __init__(self, source: str, token_named: Callable[[str], int | None]) -> None:
        self._source = source
        self._token_named = token_named
        self._at = 0
        self._size = 0
        self._rules: dict[str, Node] = {}
        self._first_use: dict[str, int] = {}

    def rules(self) -> dict[str, Node]:
        self._skip_space(newlines=True)
        while self._next():
            name = self._expect(_NAME, "a rule's name (to go on over lines, end one with | or use parentheses)")[0]
            self._skip_space(newlines=False)
            if not self._take("::="):
                raise self._error("expected ::= (a name has only letters, digits and -)")
            self._skip_space(newlines=True)
            self._rule(name).parts = self._alternatives()  # of two definitions, the later holds
            if self._next() not in ("", "\r", "\n"):
                raise self._error("expected the end of the rule (a name has only letters, digits and -)")
            self._skip_space(newlines=True)
        for name, rule in self._rules.items():
            if not rule.parts:
                self._at = self._first_use[name]
                raise self._error(f"the rule {one_line(name, 40)} is not defined")
        if "root" not in self._rules:
            raise ValueError("grammar has no rule named root (GBNF) or start (Lark).")
        return self._rules

    def _rule(self, name: str) -> Node:
        if name not in self._rules:
            self._rules[name] = Node(Kind.CHOICE)
            self._first_use[name] = self._at - len(name)
        return self._rules[name]

    def _alternatives(self) -> list[Node]:
        enclosing: list[tuple[list[Node], list[Node]]] = []
        alternatives: list[Node] = []
        items: list[Node] = []
        can_repeat = False
        while True:
            self._count()
            sign = self._next()
            if sign == "(":
                self._at += 1
                enclosing.append((alternatives, items))
                alternatives, items, can_repeat = [], [], False
            elif sign == "|":
                self._at += 1
                alternatives.append(joined(Kind.SEQUENCE, items))
                items, can_repeat = [], False
            elif sign == ")" and enclosing:
                self._at += 1
                group = joined(Kind.CHOICE, [*alternatives, joined(Kind.SEQUENCE, items)])
                alternatives, items = enclosing.pop()
                items.append(group)
                can_repeat = True
            elif sign in _OPERATORS or sign == "{":
                if not can_repeat:
                    raise self._error(f"{sign} has nothing before it to repeat")
                self._at += 1
                counts = self._counts(newlines=bool(enclosing)) if sign == "{" else _OPERATORS[sign]
                repeated = items.pop()
                if can_repeat := counts != (0, 0):
                    items.append(Node(Kind.REPEAT, [repeated], counts))
            elif item := self._item(sign):
                if can_repeat := item.kind is not Kind.SEQUENCE:
                    items.append(item)
            elif enclosing:
                raise self._error("expected )")
            else:
                return [*alternatives, joined(Kind.SEQUENCE, items)]
            self._skip_space(newlines=bool(enclosing) or sign == "|")

    def _counts(self, newlines: bool) -> tuple[int, int | None]:
        self._skip_space(newlines)
        least = most = int(self._expect(_NUMBER, "a number")[0])
        self._skip_space(newlines)
        if self._take(","):
            self._skip_space(newlines)
            most = _MAX_COUNT + 1 if self._next() == "}" else int(self._expect(_NUMBER, "a number or }")[0])
            self._skip_space(newlines)
        if least > min(most, _MAX_COUNT):
            raise self._error(f"a repeat's minimum must be at most its maximum, and at most {_MAX_COUNT}")
        if not self._take("}"):
            raise self._error("expected }")
        return least, most if most <= _MAX_COUNT else None

    # ---- Items ----

    def _item(self, sign: str) -> Node | None:
        """An empty sequence for "", [] and [^], which all stand for no text."""
        if sign == '"':
            return self._text()
        if sign == "[":
            return self._characters()
        if sign in ("<", "!"):
            return self._tokens()
        if self._take("."):
            return Node(Kind.CHARACTERS, value=_without([]))
        if name := _NAME.match(self._source, self._at):
            self._at = name.end()
            return self._rule(name[0])
        return None

    def _text(self) -> Node:
        self._at += 1
        runs, is_possible = [], True
        while not self._take('"'):
            run = self._expect(_RUN_OF_TEXT, self._wanted_before('"'))[0]
            if run[0] == "\\":
                self._count()
                code = _code_point(run)
                is_possible &= code <= _LAST_CHARACTER and not _SURROGATES[0] <= code <= _SURROGATES[1]
                run = chr(code) if is_possible else ""
            runs.append(run)
        if not is_possible:
            return Node(Kind.CHOICE)
        return Node(Kind.TEXT, value="".join(runs)) if runs else Node(Kind.SEQUENCE)

    def _characters(self) -> Node:
        self._at += 1
        is_negated = self._take("^")
        ranges = []
        while not self._take("]"):
            self._count()
            first, last = self._expect(_MEMBER, self._wanted_before("]")).groups()
            ranges.append((_code_point(first), _code_point(last or first)))
        if not ranges:
            return Node(Kind.SEQUENCE)
        others = _without(ranges)
        members = others if is_negated else _without(list(others))
        return Node(Kind.CHARACTERS, value=members) if members else Node(Kind.CHOICE)

    def _wanted_before(self, closer: str) -> str:
        return r"one of the escapes \n \r \t \\ \" \[ \] \- \xHH \uHHHH \UHHHHHHHH" if self._next() else closer

    def _tokens(self) -> Node:
        is_negated = self._take("!")
        ranges = []
        if self._take("<["):
            after = ","
            while after == ",":
                self._count()
                first, last, after = self._expect(_ID_RANGE, "token ids, as in <[7]> or <[1-5,9]>").groups()
                ranges.append((int(first), int(last or first)))
                if not ranges[-1][0] <= ranges[-1][1] < 2**32:
                    raise self._error("these token ids are no range")
        else:
            end = self._source.find(">", self._at) + 1
            if self._next() != "<" or not end:
                raise self._error("expected a token, as in <think> or <[7]>")
            name = self._source[self._at : end]
            if (token := self._token_named(name)) is None:
                raise self._error(f"{one_line(name, 40)} is not one token of this tokenizer")
            self._at = end
            ranges.append((token, token))
        return Node(Kind.TOKENS, value=TokenSet(tuple(ranges), is_negated))

    # ---- The cursor ----

    def _next(self) -> str:
        return self._source[self._at : self._at + 1]

    def _take(self, text: str) -> bool:
        if is_there := self._source.startswith(text, self._at):
            self._at += len(text)
        return is_there

    def _expect(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        if not (match := pattern.match(self._source, self._at)):
            raise self._error(f"expected {what}")
        self._at = match.end()
        return match

    def _skip_space(self, newlines: bool) -> None:
        self._expect(_SPACE_AND_NEWLINES if newlines else _SPACE, "")

    def _count(self) -> None:
        self._size += 1
        if self._size > MAX_PARTS:
            raise too_large("grammar", MAX_PARTS, "parts")

    def _error(self, problem: str) -> ValueError:
        line = len(re.findall(r"\r\n?|\n", self._source[: self._at])) + 1
        rest = re.split(r"[\r\n]", self._source[self._at : self._at + 30])[0]
        return ValueError(f"grammar, line {line}, at {one_line(repr(rest), 40) if rest else 'its end'}: {problem}.")


def _code_point(written: str) -> int:
    if len(written) > 2:
        return int(written[2:], 16)
    return ord(written if len(written) == 1 else _CONTROLS.get(written[1], written[1]))


def _without(ranges: list[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    """The characters that UTF-8 can hold, less these. A range that runs backwards is empty."""
    left, start = [], 0
    for first, last in sorted([*ranges, _SURROGATES, (_LAST_CHARACTER + 1, 2**32)]):
        if first <= last:
            if start < first:
                left.append((start, first - 1))
            start = max(start, last + 1)
    return tuple(left)
