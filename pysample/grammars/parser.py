"""One llguidance parser, whose failures are exceptions and whose rollback is sound."""

from functools import cache
from typing import Any, Literal, NamedTuple, Self

from pysample.extras import require
from pysample.grammars.messages import cause_in
from pysample.grammars.tables import Tables

# The lexer's allowance of work is renewed only by a mask, so a long text is read in runs with a mask between.
_RUN = 64
_LONG_FORCED_TEXT = 4096


class Grammar(NamedTuple):
    """What llguidance compiles."""

    text: str
    tables: Tables
    written_in: Literal["GBNF", "Lark"] | None = None
    refers_to_tokens: bool = False
    has_wildcards: bool = False  # GBNF's !<token>


class EngineError(Exception):
    """The parser is of no more use. Its copies share its lexer, and may be spoilt too."""


@cache
def _limits(effort: int) -> Any:
    """Each is a few tenths of a second's work."""
    return require("llguidance", "grammar").LLParserLimits(
        initial_lexer_fuel=500_000,
        max_items_in_row=8_000,
        max_grammar_size=100_000,
        step_max_items=300_000 * effort,
        verbose_errors=False,
    )


class Parser:
    __slots__ = ("_engine", "_length", "_masked_at", "_tables")

    def __init__(self, tables: Tables, engine: Any, length: int = 0, masked_at: int = 0) -> None:
        self._tables = tables
        self._engine = engine
        self._length = length
        self._masked_at = masked_at

    @classmethod
    def compile(cls, grammar: Grammar, effort: int = 1) -> Self:
        """`effort` multiplies the work that the parser may do for one mask."""
        tables = grammar.tables
        engine = require("llguidance", "grammar").LLMatcher(
            tables.engine, grammar.text, log_level=0, limits=_limits(effort)
        )
        _check(engine, with_line=grammar.written_in == "Lark")
        if warnings := engine.get_grammar_warnings():  # each tells of something that is not enforced
            raise EngineError(cause_in(warnings[0]))
        return cls(tables, engine)

    def copy(self) -> "Parser":
        return Parser(self._tables, self._engine.deep_copy(), self._length, self._masked_at)

    def allows(self, tokens: list[int]) -> bool:
        return bool(self._engine.validate_tokens(tokens) == len(tokens))

    def may_end(self) -> bool:
        return bool(self._engine.is_accepting())

    def may_end_with(self, token: int) -> bool:
        """Whether the text may end here, or the grammar itself names this token as its last."""
        return self.may_end() or self.allows([token, self._tables.end])

    def write_mask(self, last_token: int | None, address: int, size: int) -> None:
        engine = self._engine
        if forced := engine.compute_ff_bytes():
            if len(forced) > _LONG_FORCED_TEXT:
                self._press(self._tables.first_byte + forced[0])
            self._tables.tokenize_ahead(last_token, forced)
        self._masked_at = self._length
        engine.unsafe_compute_mask_ptr(address, size)
        _check(engine)

    def read(self, tokens: list[int]) -> int:
        """Reads them as far as they are legal, and gives that count."""
        engine, count = self._engine, 0
        while True:
            run = tokens[count : count + _RUN]
            legal: int = engine.try_consume_tokens(run)
            _check(engine)
            count += legal
            self._length += legal
            if legal < len(run):
                self._press(run[legal])
                return count
            if count == len(tokens):
                return count
            self._renew_mask(run[-1])

    def unread(self, count: int) -> None:
        """Raises EngineError for a Lark grammar with stop= or max_tokens=, which cannot go back."""
        engine = self._engine
        engine.rollback(count)
        _check(engine)
        self._length -= count
        if self._masked_at > self._length:
            # llguidance keeps its latest mask across a rollback, and would give it again for another text of as many
            # lexemes. Only a mask that is not forced replaces it.
            forced = self._tables.byte_tokens(engine.compute_ff_bytes())
            engine.consume_tokens(forced)
            self._renew_mask(None)
            engine.rollback(len(forced))
            _check(engine)

    def _press(self, token: int) -> None:
        """An engine that has met a limit refuses or forces what it should not, and says so only when fed a token."""
        trial = self._engine.deep_copy()
        if not trial.consume_token(token) and trial.get_error().startswith(("lexer error", "parser error")):
            _check(trial)

    def _renew_mask(self, last_token: int | None) -> None:
        scratch = self._tables.new_mask()
        self.write_mask(last_token, scratch.ctypes.data, scratch.nbytes)


def _check(engine: Any, with_line: bool = False) -> None:
    if engine.is_error():
        raise EngineError(cause_in(engine.get_error(), with_line))
