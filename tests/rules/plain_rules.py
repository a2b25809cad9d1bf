"""The rules as the manual words them, worked out from the whole history each time. Slow, and easy to check by eye."""

import re
from functools import cache

import pytest
from tiny_gguf import stored_form

# Pieces that hold a tag or a trigger in part, whole, or with more text on either side.
MERGES = [("<", "t"), ("t", ">"), ("<", "/"), (">", "a"), (">", "x"), ("a", "<"), ("x", "["), ("[", "a"), ("a", "x")]
MERGES += [("[a", "x"), ("<t", ">a"), (">", "[a"), ("</", "t>")]
SPECIAL = ["<think>", "</think>", "</s>"]
PIECES = [bytes([byte]) for byte in range(256)] + [(a + b).encode() for a, b in MERGES] + [*map(str.encode, SPECIAL)]
THINK, END_THINK, END = range(len(PIECES) - 3, len(PIECES))
IN_PLAY = [*b"<t>/ax[\xc3\xa9", *range(256, len(PIECES))]


def token(piece):
    return PIECES.index(piece.encode())


@cache
def tokenizer():
    package = pytest.importorskip("tokenizers")
    ids = {stored_form(piece): token for token, piece in enumerate(PIECES[:THINK])}
    made = package.Tokenizer(package.models.BPE(ids, MERGES))
    made.pre_tokenizer = package.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    made.decoder = package.decoders.ByteLevel()
    made.add_special_tokens(SPECIAL)
    return made


def text(tokens):
    return b"".join(PIECES[token] for token in tokens)


def tokens_of(tag):
    return tokenizer().encode(tag).ids if isinstance(tag, str) else list(tag)


def ends_in_last(tag, tokens):
    """What follows the tag, if it ends in the last of the tokens."""
    if not isinstance(tag, str):
        return b"" if tokens[-len(tag) :] == tag else None
    _, found, rest = text(tokens[-len(tag) :]).rpartition(tag.encode())
    return rest if found and len(rest) < len(PIECES[tokens[-1]]) else None


class PlainRules:
    """The settings' `regex` must match every beginning of a match, and never force a character."""

    def __init__(self, settings):
        self.settings, self.known = settings, {}
        self.start, self.end = settings.get("reasoning_start"), settings.get("reasoning_end")
        self.triggers = settings.get("grammar_triggers") or []

    def opened_at(self, tokens):
        """The length of the history when the open block started, or None."""
        if not self.start or not tokens:
            return None
        if (key := tuple(tokens)) not in self.known:
            if ends_in_last(self.end, tokens) is not None:
                self.known[key] = None
            else:
                self.known[key] = self.opened_at(tokens[:-1]) if ends_in_last(self.start, tokens) is None else len(key)
        return self.known[key]

    def forced_by_budget(self, tokens):
        budget, opened = self.settings.get("reasoning_budget", -1), self.opened_at(tokens)
        if budget < 0 or opened is None or len(tokens) < opened + budget:
            return None
        closing = tokens_of(self.settings.get("reasoning_message") or []) + tokens_of(self.end)
        over = tokens[opened + budget :]
        done = max(count for count in range(len(closing)) if over[len(over) - count :] == closing[:count])
        is_waiting = text(tokens).endswith(b"\xc3") and not (over and text(tokens).endswith(b"\xc3\xc3"))
        return None if is_waiting and not done else closing[done]

    def toward_start(self, reply):
        """Whether the reply begins with the start tag, and whether the tag begins with the reply."""
        tag, reply = (self.start.encode(), text(reply)) if isinstance(self.start, str) else (self.start, reply)
        return reply[: len(tag)] == tag, tag[: len(reply)] == reply

    def handover(self, prompt, reply):
        """The text that the grammar reads of the tokens before `count`, and that count. None while it reads nothing."""
        whole = prompt + reply
        is_open = [self.opened_at(whole[: len(prompt) + count]) is not None for count in range(len(reply) + 1)]
        if not self.triggers and not is_open[0] and not (self.start and self.toward_start(reply)[0]):
            return b"", 0
        free = b""
        for count, last in enumerate(reply, 1):
            if is_open[count]:
                free = b""
            elif is_open[count - 1]:
                free = ends_in_last(self.end, whole[: len(prompt) + count])
                if not self.triggers:
                    return free, count
            elif last in self.triggers:
                return PIECES[last], count
            else:
                free += PIECES[last]
            if starts := [free.index(t.encode()) for t in self.triggers if isinstance(t, str) and t.encode() in free]:
                return free[min(starts) :], count
        return None

    def fits_grammar(self, prompt, reply):
        if (handover := self.handover(prompt, reply)) is None:
            return True
        read, count = handover
        if any(self.opened_at(prompt + reply[:length]) is not None for length in range(count + 1, len(reply) + 1)):
            return False
        rest = reply[count:]
        while rest[-1:] == [END]:
            rest.pop()
        return max(rest, default=0) < THINK and bool(re.fullmatch(self.settings["regex"].encode(), read + text(rest)))

    def may_open(self, prompt, reply):
        is_eager = self.start and not self.triggers and self.opened_at(prompt) is None
        return bool(is_eager and self.toward_start(reply)[1] and not self.toward_start(reply)[0])

    def is_legal(self, prompt, reply):
        return not self.settings.get("regex") or self.may_open(prompt, reply) or self.fits_grammar(prompt, reply)

    def is_offered(self, prompt, reply, token):
        """A tag that is one token is not offered in pieces."""
        if not self.is_legal(prompt, [*reply, token]):
            return False
        if (
            self.settings.get("regex")
            and self.may_open(prompt, reply)
            and not reply
            and len(tokens_of(self.start)) == 1
        ):
            is_tag = self.toward_start([token])[0]
            return [token] == tokens_of(self.start) if is_tag else self.fits_grammar(prompt, [token])
        return True

    def allowed(self, prompt, reply):
        """Of the tokens in play. None if the reply is illegal, so that nothing can be drawn."""
        if not self.is_legal(prompt, reply):
            return None
        if (forced := self.forced_by_budget(prompt + reply)) is not None:
            return [forced]
        if first := (self.settings.get("forced_tokens") or [])[len(reply) :][:1]:
            return first if self.is_legal(prompt, reply + first) else None
        allowed = self.settings.get("allowed_ids") or IN_PLAY
        return sorted(token for token in allowed if self.is_offered(prompt, reply, token))
