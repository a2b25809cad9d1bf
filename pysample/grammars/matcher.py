"""Follows a text through a grammar, and says which tokens may come next."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from time import thread_time
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pysample.grammars.limits import one_line
from pysample.grammars.parser import EngineError, Parser
from pysample.grammars.translation import translate
from pysample.text.vocabulary import Vocabulary

Result = TypeVar("Result")
_MAX_READINGS = 256
_MOST_EFFORT, _MOST_SECONDS = 16, 5


class Matcher:
    """A call that raises ValueError leaves it as it was. After any other exception, `restart` makes it sound.

    Its whole state is the list of tokens read. The parsers are a cache of that, and are made again if they fail.
    """

    def __init__(self, kind: str, source: Any, vocabulary: Vocabulary, end_tokens: Iterable[int]) -> None:
        self._kind = kind
        self._vocabulary = vocabulary
        self._ends = frozenset(end_tokens)
        try:
            self._grammar = translate(kind, source, vocabulary, self._ends)
        except RecursionError:  # from the json module
            raise ValueError(f"{kind} is nested too deeply.") from None
        self._tables = self._grammar.tables
        self._allocate()
        try:
            self._start = Parser.compile(self._grammar)
            self.restart()
            if self._grammar.written_in != "GBNF":  # Only a mask shows that these match nothing, or never end.
                self._compute_mask()
        except EngineError as error:
            raise ValueError(f"{kind} cannot be enforced: {error}.") from None

    def _allocate(self) -> None:
        self._words = self._tables.new_mask()
        self._address = self._words.ctypes.data
        self._mask = self._words[: self._tables.first_byte // 32]
        self._bits = self._words.view(np.uint32).data  # quicker than NumPy for one word

    def restart(self) -> None:
        self._tokens: list[int] = []
        # One parser for each reading of the tokens (see `_read_both_ways`), or none when they must be made again.
        self._parsers = [self._start.copy()]
        self._has_ended = False
        # llguidance miscounts the bytes of an ordinary token that Lark names by its id.
        self._can_unread = not (self._grammar.written_in == "Lark" and "<[" in self._grammar.text)

    def copy(self) -> "Matcher":
        twin = Matcher.__new__(Matcher)
        vars(twin).update(vars(self), _tokens=self._tokens.copy(), _parsers=[each.copy() for each in self._parsers])
        twin._allocate()
        return twin

    # ---- Masks ----

    def mask(self) -> NDArray[np.int32]:
        """Bitmask words, valid until the next call. With no end token, a text that must end leaves them all zero."""
        return self._with_parsers(self._compute_mask)

    def _compute_mask(self) -> NDArray[np.int32]:
        mask, bits, parsers = self._mask, self._bits, self._parsers
        if self._has_ended:
            mask.fill(0)
        else:
            last_token = self._tokens[-1] if self._tokens else None
            parsers[0].write_mask(last_token, self._address, self._words.nbytes)
            for parser in parsers[1:]:
                so_far = mask.copy()
                parser.write_mask(last_token, self._address, self._words.nbytes)
                mask |= so_far

        if self._has_ended or any(map(Parser.may_end, parsers)):
            for token in self._ends:
                bits[token >> 5] |= 1 << (token & 31)
            may_be_empty = False
        else:
            may_be_empty = not self._tables.has_every_byte or self._grammar.refers_to_tokens
        if self._grammar.refers_to_tokens:
            self._trim_token_ranges()
        if may_be_empty and not mask.any():
            raise ValueError(f"The tokenizer has no token with which the text can go on under {self._kind}.")
        return mask

    def _trim_token_ranges(self) -> None:
        """A range of ids may take in the end tokens, and the padding after the last token."""
        bits = self._bits
        bits[len(self._mask) - 1] &= 0xFFFFFFFF >> (self._tables.first_byte - self._tables.size)
        for token in self._ends:
            if bits[token >> 5] >> (token & 31) & 1 and not self._may_end_with(token):
                bits[token >> 5] ^= 1 << (token & 31)

    def _may_end_with(self, token: int) -> bool:
        return self._has_ended or any(parser.may_end_with(token) for parser in self._parsers)

    # ---- Reading ----

    def consume(self, tokens: Iterable[int]) -> None:
        tokens = list(tokens)
        if tokens and not 0 <= min(tokens) <= max(tokens) < self._tables.size:
            outside = min(tokens) if min(tokens) < 0 else max(tokens)
            raise ValueError(f"{self._kind} does not allow token {outside}, which the tokenizer does not have.")
        if (token := self._consume(tokens)) is not None:
            piece = b"".join(self._vocabulary.token_bytes[token : token + 1]).decode(errors="replace")
            what = "the end token" if token in self._ends else "token"
            raise ValueError(f"{self._kind} does not allow {what} {token} ({one_line(repr(piece), 40)}) here.")

    def consume_bytes(self, data: bytes) -> None:
        if self._consume(self._tables.byte_tokens(data)) is not None:
            text = one_line(repr(data.decode(errors="replace")), 80)
            raise ValueError(f"{self._kind} does not allow the text {text} here.")

    def _consume(self, tokens: list[int]) -> int | None:
        """Reads all of them, or else none and gives the first that is illegal."""
        mark = len(self._tokens)
        legal = self._with_parsers(lambda: self._read(tokens))
        self._tokens += tokens[:legal]
        if legal == len(tokens):
            return None
        self.rollback(mark)
        return tokens[legal]

    def _read(self, tokens: list[int]) -> int:
        """Moves the parsers over as many tokens as are legal. They never see an end token."""
        ends, length = self._ends, len(tokens)
        if self._has_ended:
            length = 0
        elif not ends.isdisjoint(tokens):
            length = next(index for index, token in enumerate(tokens) if token in ends)
        read = self._read_both_ways if self._grammar.has_wildcards else self._parsers[0].read
        count = read(tokens[:length])
        if count == length:
            while count < len(tokens) and tokens[count] in ends and self._may_end_with(tokens[count]):
                self._has_ended = True
                count += 1
        return count

    def _read_both_ways(self, tokens: list[int]) -> int:
        """Where `!<token>` and text may both come next, llama.cpp follows both, and llguidance only the first."""
        tables = self._tables
        for count, token in enumerate(tokens):
            as_text = tables.byte_tokens(tables.text_of(token))
            readings = []
            for parser in self._parsers:
                if as_text and parser.allows(as_text) and parser.allows([tables.wildcard_probe]):
                    readings.append(parser.copy())
                    readings[-1].read(as_text)
                    self._can_unread = False
                if parser.read([token]):
                    readings.append(parser)
            if not readings:
                return count
            if len(readings) > _MAX_READINGS:
                raise EngineError("too many tokens could each be text or a match of !<token>")
            self._parsers = readings
        return len(tokens)

    # ---- Going back ----

    def mark(self) -> int:
        return len(self._tokens)

    def rollback(self, mark: int) -> None:
        tokens = self._tokens
        if mark >= len(tokens):
            return
        count = sum(token not in self._ends for token in tokens[mark:])
        del tokens[mark:]
        self._has_ended = bool(tokens) and tokens[-1] in self._ends
        if count and self._parsers:
            parser, self._parsers = self._parsers[0], []
            if self._can_unread:
                with suppress(EngineError):
                    parser.unread(count)
                    self._parsers = [parser]

    # ---- Failures of the engine ----

    def _with_parsers(self, action: Callable[[], Result]) -> Result:
        """Copies share a lexer that only grows, so a failure is this text's fault only if new parsers fail as well."""
        try:
            if not self._parsers:
                self._read_again()
            return action()
        except EngineError:
            started = thread_time()
        for effort in (1, _MOST_EFFORT):
            try:
                self._start = Parser.compile(self._grammar, effort)
                self._read_again()
                started = thread_time()
                return action()
            except EngineError as error:
                self._parsers, cause = [], error
            # GBNF that is read a character at a time can need more work, and gets it if that will not take long.
            if self._grammar.written_in != "GBNF" or (thread_time() - started) * _MOST_EFFORT > _MOST_SECONDS:
                break
        raise ValueError(f"{self._kind} is too complex for the grammar engine at this point: {cause}.")

    def _read_again(self) -> None:
        self._parsers, self._has_ended = [self._start.copy()], False
        if self._read(self._tokens) < len(self._tokens):
            raise EngineError("it refuses a text that it took before")
