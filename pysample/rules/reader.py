"""Takes a reply through its grammar, and keeps from the grammar what is not its to read.

That is a block of thinking, and with triggers all that comes before the first. The grammar takes over in the middle of
a token if need be, so a token that would hand it illegal text is masked even while the reply is otherwise free.
"""

from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pysample.rules import masks
from pysample.rules.markers import Marker
from pysample.rules.masks import Bits
from pysample.rules.transcript import Transcript
from pysample.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from pysample.grammars.matcher import Matcher


class Phase(Enum):
    EITHER = auto()  # the reply so far begins both the start tag and a sentence, if only by being empty
    OPENING = auto()  # it begins the start tag alone
    THINKING = auto()
    WAITING = auto()  # for a trigger
    READING = auto()


EITHER, OPENING, THINKING, WAITING, READING = Phase


class Place(NamedTuple):
    """Where the reader stands after some tokens of the reply. Places never change, so copies share them."""

    length: int
    phase: Phase
    begun: bytes  # how much of the start tag, or of a trigger, the reply ends in
    mark: int  # the matcher's
    earlier: Any  # the place one token before


_UNSTARTED = Place(-1, READING, b"", 0, None)


class Triggers(NamedTuple):
    ids: frozenset[int]
    texts: tuple[Marker, ...]


class Reader:
    """After ValueError it has not read the token that was illegal, and is sound."""

    def __init__(self, matcher: "Matcher", triggers: Triggers | None, vocabulary: Vocabulary) -> None:
        self._matcher, self._triggers, self._vocabulary = matcher, triggers, vocabulary
        self._place = _UNSTARTED
        # Masks for before the grammar reads. They are the same in every reply, so copies share them.
        self._free_masks: dict[tuple[Phase, bytes, bytes], Bits | None] = {}

    def copy(self) -> "Reader":
        twin = Reader(self._matcher.copy(), self._triggers, self._vocabulary)
        twin._place, twin._free_masks = self._place, self._free_masks
        return twin

    def truncate(self, length: int) -> None:
        """Forget all but the reply's first `length` tokens. Negative if it is another reply now."""
        if length < 0:
            self._place = _UNSTARTED
        elif length < self._place.length:
            self._go_back(length)

    def _go_back(self, length: int) -> None:
        place = self._place
        while place.length > length:
            place = place.earlier
        if place.phase in (EITHER, OPENING):  # The matcher forgets a start tag once it is whole, so it must read again.
            self._place = _UNSTARTED
        else:
            self._matcher.rollback(place.mark)
            self._place = place

    # ---- Reading ----

    def catch_up(self, transcript: Transcript) -> None:
        matcher, start = self._matcher, transcript.reply_start
        if self._place is _UNSTARTED:
            matcher.restart()
            self._place = Place(0, self._first_phase(transcript), b"", matcher.mark(), None)
        for length in range(self._place.length, len(transcript.tokens) - start):
            try:
                phase, begun = self._read(matcher, transcript, start + length)
            except ValueError:
                self._go_back(length)
                raise
            self._place = Place(length + 1, phase, begun, matcher.mark(), self._place)

    def _first_phase(self, transcript: Transcript) -> Phase:
        if transcript.last_tag(transcript.reply_start).opens:
            return THINKING
        return WAITING if self._triggers else EITHER if transcript.tags else READING

    def _read(self, matcher: "Matcher", transcript: Transcript, index: int) -> tuple[Phase, bytes]:
        """Moves the matcher over one token, from the last place."""
        phase, begun = self._place.phase, self._place.begun
        token, tags = transcript.tokens[index], transcript.tags
        if phase is READING and not tags:
            matcher.consume([token])
            return READING, b""
        tag = transcript.last_tag(index + 1)

        if tags and phase in (EITHER, OPENING):
            begun += tags.start.piece(token)
            if begun.startswith(tags.start.data):
                matcher.restart()
                phase = THINKING
            elif tags.start.data.startswith(begun):
                return EITHER if phase is EITHER and _takes(matcher, token) else OPENING, begun
            elif phase is OPENING:
                raise ValueError(f"the grammar does not allow token {token}, which breaks off reasoning_start.")

        if phase is THINKING or phase is WAITING:
            if tag.opens:
                return THINKING, b""
            if phase is WAITING:
                return self._wait(matcher, transcript, index, begun)
            if self._triggers:
                return self._seek_trigger(matcher, transcript, index, tag.rest)
            if tag.rest:
                matcher.consume_bytes(tag.rest)
        elif tag.opens:
            raise ValueError(f"the grammar does not allow token {token}, which opens a block of thinking in its text.")
        else:
            matcher.consume([token])
        return READING, b""

    def _wait(self, matcher: "Matcher", transcript: Transcript, index: int, begun: bytes) -> tuple[Phase, bytes]:
        assert self._triggers
        token, texts = transcript.tokens[index], self._triggers.texts
        if token in self._triggers.ids:
            self._replay(matcher, token)
            return READING, b""
        return self._seek_trigger(matcher, transcript, index, begun + texts[0].piece(token) if texts else b"")

    def _seek_trigger(self, matcher: "Matcher", transcript: Transcript, index: int, text: bytes) -> tuple[Phase, bytes]:
        """`text` is free, and ends with the token at `index`."""
        assert self._triggers
        triggers = self._triggers.texts
        starts = [text.index(trigger.data) for trigger in triggers if trigger.data in text]
        if not starts:
            return WAITING, max((trigger.begun(text) for trigger in triggers), key=len, default=b"")
        # Whole tokens are read as tokens, since a grammar may refer to them.
        text, first = text[min(starts) :], index + 1
        while first and text.endswith(piece := triggers[0].piece(transcript.tokens[first - 1])):
            text, first = text[: -len(piece)], first - 1
        if text:
            matcher.consume_bytes(text)
        for token in transcript.tokens[first : index + 1]:
            self._replay(matcher, token)
        return READING, b""

    def _replay(self, matcher: "Matcher", token: int) -> None:
        """A trigger is often a special token, which the grammar may spell out as text."""
        if token not in self._vocabulary.special_ids:
            matcher.consume([token])
        elif not _takes(matcher, token):
            matcher.consume_bytes(self._vocabulary.token_bytes[token])

    # ---- What may come next. These need `catch_up` first. ----

    def try_token(self, transcript: Transcript, token: int) -> None:
        """Raises ValueError if the token may not come next."""
        length = len(transcript.tokens)
        transcript.extend([token], [1])
        try:
            self._read(self._matcher.copy(), transcript, length)
        finally:
            transcript.truncate(length)

    def mask(self, transcript: Transcript) -> tuple[Bits | None, bool]:
        """None allows all. Also whether that can change with any token, because a tag or a trigger has begun."""
        phase, begun = self._place.phase, self._place.begun
        tags, tokens = transcript.tags, transcript.tokens
        opening = tags.start.before(tokens, len(tokens)) if tags else b""
        if phase is THINKING or phase is WAITING:
            begun = tags.end.before(tokens, len(tokens)) if tags and phase is THINKING else begun
            if (key := (phase, begun, opening)) not in self._free_masks:
                self._free_masks[key] = self._all_but_bad_handovers(transcript, phase, begun)
            return self._free_masks[key], bool(begun or opening)
        if not tags:
            return self._matcher.mask(), False
        if phase is OPENING:
            return tags.start.continuing_bits(begun), False
        bits = masks.without(self._matcher.mask(), tags.start.completing_bits(opening))
        return masks.either(bits, tags.start.continuing_bits(begun)) if phase is EITHER else bits, False

    def _all_but_bad_handovers(self, transcript: Transcript, phase: Phase, begun: bytes) -> Bits | None:
        if phase is THINKING:
            assert transcript.tags
            suspects = set(transcript.tags.end.completing(begun))
        else:
            assert self._triggers
            suspects = {token for trigger in self._triggers.texts for token in trigger.completing(begun)}
        illegal = []
        for token in suspects:
            try:
                self.try_token(transcript, token)
            except ValueError:
                illegal.append(token)
        if not illegal:
            return None
        return masks.without(np.full_like(self._matcher.mask(), -1), masks.only(illegal))


def _takes(matcher: "Matcher", token: int) -> bool:
    try:
        matcher.consume([token])
    except ValueError:
        return False
    return True
