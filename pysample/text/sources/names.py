"""What can be told from the names of a vocabulary's tokens: the bytes that they stand for, and which end a text."""

import codecs
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence

Join = Callable[[list[str]], str]  # a tokenizer's own way from names to text

# llama.cpp ends a generation at a token with any of these names, whatever the model calls its end token.
_END_OF_TURN_NAMES = (
    "<|eot_id|> <|im_end|> <|end|> <end_of_turn> <|endoftext|> <|end_of_text|> <EOT> _<EOT> [EOT] <end_of_utterance> "
    "<\uff5cend\u2581of\u2581sentence\uff5c>"
)
_END_NAMES = (
    f"{_END_OF_TURN_NAMES} <|eom_id|> <|eot|> <|ifm|im_end|> <|return|> <|call|> <|calls|> <|flush|> </s> <eos> "
    "<turn|> <|tool_response> [EOS] [e~[ <|fim_pad|> <fim-pad> <fim_pad> <PAD> [PAD] <|fim_repo|> <|repo_name|> "
    "<fim-repo> <REPO> <reponame> <|file_sep|> <|plamo:file_separator|>"
)

_SPACE_MARK = "\u2581"
_BYTE_NAME = re.compile("<0x([0-9A-F]{2})>")

# A byte-level vocabulary writes each byte that does not print as a character from U+0100 on.
_UNPRINTABLE = [*range(33), *range(127, 161), 173]
_BYTE_LEVEL = {256 + _UNPRINTABLE.index(byte) if byte in _UNPRINTABLE else byte: byte for byte in range(256)}
_LATIN_1 = {byte: byte for byte in range(256)}


class EndsByName(ABC):
    """Finds the end tokens as llama.cpp would."""

    _end_name: str | None  # of the tokenizer's own end token

    @abstractmethod
    def _id_of(self, name: str) -> int | None: ...

    def _ids_of(self, names: Iterable[str]) -> dict[str, int]:
        return {name: token for name in names if (token := self._id_of(name)) is not None}

    def eos(self) -> list[int]:
        return [*self._ids_of([self._end_name] if self._end_name else []).values()]

    def end_of_turn(self) -> int | None:
        # llama.cpp takes whichever of the names it meets first. Here the tokenizer's own end token has first claim.
        named = self._ids_of(_END_OF_TURN_NAMES.split())
        return next(iter(self.eos() if self._end_name in named or not named else named.values()), None)

    def end_of_generation(self) -> list[int]:
        ends = self._ids_of(_END_NAMES.split())
        if ends.keys() & {"<|call|>", "<|calls|>"} and ends.keys() & {"<|return|>", "<|flush|>"}:
            ends.pop("<|end|>", None)  # In the Harmony format it ends a message, and the reply goes on.
        if self._ids_of(["<|tool_response>", "<|plamo:eos|>", '<rfl:parameter name="']):
            ends.pop("</s>", None)  # In these vocabularies it is HTML.
        return sorted({*self.eos(), *ends.values()})


def _joins_to(join: Join, names: list[str], text: str) -> bool:
    try:
        return join(names) == text
    except (LookupError, ValueError):  # A tokenizer written in Python may know no such names.
        return False


def _through(alphabet: dict[int, int], name: str) -> bytes:
    try:
        return codecs.charmap_encode(name, "strict", alphabet)[0]
    except UnicodeEncodeError:
        return name.encode()


def bytes_of_names(names: Sequence[str], join: Join, added: Sequence[int]) -> list[bytes]:
    """The bytes that each name adds in the middle of a text. `added` are the ids of tokens that were added as text.

    `join` cannot give part of a character, and is slow. So it is asked which of the common schemes it follows.
    """
    for alphabet, space in ((_BYTE_LEVEL, "\u0120"), (_LATIN_1, " ")):
        if _joins_to(join, ["a", space, "\xc3", "\xa9"], "a \xe9"):
            spelt = [_through(alphabet, name) for name in names]
            for token in added:
                spelt[token] = names[token].encode()
            return spelt

    if _joins_to(join, ["a", f"{_SPACE_MARK}b", "c"], "a bc"):
        return bytes_of_sentencepieces(names)
    # WordPiece, a suffix that ends words, and the rest: see what a name adds between two others.
    beside = len(join(["a", "a"])) - 1
    return [_fallback_byte(name) or join(["a", name, "a"])[1:-beside].encode() for name in names]


def bytes_of_sentencepieces(names: Iterable[str]) -> list[bytes]:
    return [_fallback_byte(name) or name.replace(_SPACE_MARK, " ").encode() for name in names]


def _fallback_byte(name: str) -> bytes | None:
    return bytes.fromhex(byte[1]) if (byte := _BYTE_NAME.fullmatch(name)) else None
