"""The reply's text: whole characters, stop strings, banned strings, and what is final."""

from codecs import utf_8_decode
from collections.abc import Callable, Iterable
from typing import NamedTuple

from pysample.chain import SamplerChain
from pysample.decoding.phrases import Phrases


def token_bytes_in_reply(chain: SamplerChain, strings: list[str]) -> Callable[[int], bytes]:
    """Control tokens are not text, but for the thinking tags and those that one of `strings` names."""
    vocabulary, settings = chain.vocabulary, chain.settings
    if vocabulary is None:
        return lambda token: b""
    tags = [settings.get(name, ()) for name in ("reasoning_start", "reasoning_end")]
    tag_ids = {token for tag in tags if not isinstance(tag, str) for token in tag}
    named = "\0".join(strings + [tag for tag in tags if isinstance(tag, str)]).encode(errors="replace")

    def bytes_of(token: int) -> bytes:
        if token in vocabulary.special_ids and (token in tag_ids or vocabulary.token_bytes[token] in named):
            return vocabulary.token_bytes[token]
        return vocabulary.text_bytes(token)

    return bytes_of


class _Point(NamedTuple):
    """Where things stand after some tokens. A place is a token's index in the reply."""

    undecoded: bytes = b""  # the start of a character
    undecoded_place: int = 0
    cleared: str = ""  # what the last token showed to be no part of a stop string
    stop_start: str = ""  # the text after that, which may become one
    ban_start: str = ""  # the end of the text that may become a banned string, with its case folded
    ban_places: tuple[int, ...] = ()  # where each of those characters began
    final: int = 0  # the number of tokens that no ban can take back


class ReplyText:
    """Takes each token's bytes in turn. It keeps a point for each, so going back is dropping some."""

    def __init__(self, stop: Iterable[str], banned: Iterable[str]) -> None:
        self._stop = Phrases(stop)
        self._banned = Phrases(phrase.casefold() for phrase in banned)
        self._points = [_Point()]
        self.has_bans = bool(self._banned)
        self.stopped = False

    def add(self, data: bytes, is_end: bool) -> int | None:
        """Add a token. If it completes a banned string, go back to before the token where that began, and say which."""
        place, last = len(self._points) - 1, self._points[-1]
        data = last.undecoded + data
        new, used = utf_8_decode(data, "replace", is_end)
        first_place = last.undecoded_place if last.undecoded else place
        undecoded, undecoded_place = data[used:], place if new else first_place

        ban_start, ban_places, final = last.ban_start, last.ban_places, place + 1
        if self.has_bans:
            first, others = new[:1].casefold(), new[1:].casefold()
            ban_start += first + others
            ban_places += (first_place,) * len(first) + (place,) * len(others)
            is_banned, start = self._banned.search(ban_start)
            if is_banned:
                del self._points[ban_places[start] + 1 :]
                return ban_places[start]
            ban_start, ban_places = ban_start[start:], ban_places[start:]
            if ban_start or undecoded:
                # Another token in that place could complete a ban that began earlier, so what was open then still is.
                final = self._points[ban_places[0] if ban_start else undecoded_place].final

        text = last.stop_start + new
        self.stopped, start = self._stop.search(text)
        stop_start = "" if self.stopped else text[start:]
        self._points.append(_Point(undecoded, undecoded_place, text[:start], stop_start, ban_start, ban_places, final))
        return None

    def final_after(self, place: int, is_finished: bool) -> tuple[int, str]:
        """How many tokens are final, and the final text that follows what was final with `place` tokens."""
        last = self._points[-1]
        final = len(self._points) - 1 if is_finished else last.final
        text = "".join([point.cleared for point in self._points[place + 1 : final + 1]])
        return final, text + last.stop_start if is_finished else text
