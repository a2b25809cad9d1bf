"""Whole characters, stop strings and banned strings."""

import numpy as np
import pytest
from tiny_gguf import EOS, PIECES
from toy import PROMPT, hashed, oracle, run, scripted, started, token

from pysample import SamplerChain, generate

E_ACUTE, CAPITAL_E_ACUTE = [b"\xc3", b"\xa9"], [b"\xc3", b"\x89"]


def texts(model, chain, **options):
    return [step.text for step in generate(model, chain, PROMPT, **options)]


def test_text_comes_in_whole_characters(greedy):
    assert texts(scripted("a", *E_ACUTE, b"\xff", "b"), greedy) == ["a", "", "é", "\ufffd", "b", ""]
    assert run(scripted("a", *E_ACUTE), greedy, 2) == ([97, 0xC3], "a", "length")
    assert run(scripted("a", b"\xc3"), greedy)[1:] == ("a\ufffd", "end")


def test_a_control_token_is_text_only_when_named(greedy):
    model = scripted("a", "<s>", "b")
    assert run(model, greedy)[1:] == ("ab", "end")
    assert run(model, greedy, stop="<s>")[1:] == ("a", "stop")
    greedy.update(reasoning_start="<s>", reasoning_end="##")
    assert run(model, greedy)[1] == "a<s>b"


@pytest.mark.parametrize(
    ("pieces", "stop", "expected"),
    [
        (["a", "\n", "\n", "b"], "\n\n", ["a", "", ""]),
        (["a", ".\n", "\n\n"], ["\n\n"], ["a", ".", ""]),
        ([" cat", "x"], ["ca"], [" "]),
        (["a", "a", "a", "b"], ["aab"], ["", "", "a", ""]),
        (["a", "b", "c", "d"], ["abcd", "bc"], ["", "", "a"]),
        (["x", " the"], ["e", "th"], ["x", " "]),
        (["x", *E_ACUTE], ["é"], ["x", "", ""]),
        (["A", "a"], ["a"], ["A", ""]),
    ],
)
def test_stop_strings(greedy, pieces, stop, expected):
    assert texts(scripted(*pieces), greedy, stop=stop) == expected
    tokens = [token(piece) for piece in pieces]
    outcome = run(scripted(*pieces), greedy, stop=stop, draft=oracle(tokens))
    assert outcome == (tokens[: len(expected)], "".join(expected), "stop")


def test_what_does_not_become_a_stop_string_comes_as_soon_as_that_is_known(greedy):
    assert texts(scripted("a", "b", "x", "a"), greedy, stop="abc") == ["", "", "abx", "", "a"]
    assert texts(scripted("a", "b"), greedy, stop="abc", max_new_tokens=2) == ["", "ab"]


@pytest.mark.parametrize(
    ("places", "banned", "expected"),
    [
        (["x", ["c", "h"], "at"], "cat", "xhat"),
        ([[" cat", " c", "b"], "a", "T"], "Cat", "baT"),
        ([[" the", "x"], "n"], "hen", "xn"),
        ([[E_ACUTE[0], "e"], [CAPITAL_E_ACUTE[1]]], "é", "e\ufffd"),
        ([["S", "x"], "S"], "ß", "xS"),
        ([["a", "z"], ["x", "b"], "c"], ["ab", "xc"], "zbc"),  # going back uncovers an earlier ban
        ([["a", "z"], ["b", "y"], "c", "d"], ["abcd", "bc"], "aycd"),
        (["a", "b"], ["a", "b"], ""),
    ],
)
def test_banned_strings(greedy, places, banned, expected):
    assert run(scripted(*places), greedy, banned_strings=banned)[1:] == (expected, "end")


def test_tokens_wait_only_while_a_ban_could_take_them_back(greedy):
    steps = generate(scripted("x", " c", "a", "r", "c"), greedy, PROMPT, banned_strings="cat")
    assert [(len(step.tokens), step.text) for step in steps] == [(1, "x"), (3, " car"), (2, "c")]


BUDGET = {"reasoning_start": "on", "reasoning_end": "]", "reasoning_budget": 0, "reasoning_message": "a cat"}


@pytest.mark.parametrize("settings", [{"forced_tokens": list(b"a cat")}, {"allowed_ids": list(b"ct")}, BUDGET])
def test_a_ban_with_no_way_round_is_a_clear_error(tokenizer, settings):
    with pytest.raises(ValueError, match="banned_strings"):
        run(hashed(3), SamplerChain(tokenizer=tokenizer, **settings), 20, banned_strings=["cat", "cc", "ct", "t"])


def test_a_ban_steers_a_grammar(tokenizer):
    pytest.importorskip("llguidance")
    for seed in range(10):
        chain = SamplerChain(tokenizer=tokenizer, choices=["a cat", "a dog", "a Cat"], seed=seed)
        assert run(hashed(3, spread=1), chain, banned_strings="cat")[1] == "a dog"


def by_the_definition(model, chain, length, stop, banned):
    """Searches the whole text after each token, and holds nothing back."""
    chain, reply, denied = started(chain), [], {}

    def text_of(tokens):
        return b"".join(PIECES[token] for token in tokens if token != EOS).decode(errors="replace")

    while len(reply) < length and EOS not in reply:
        reply.append(chain.sample(model.row(PROMPT + reply), deny=denied.get(len(reply))))
        folded = text_of(reply).casefold()
        if starts := [folded.index(ban.casefold()) for ban in banned if ban.casefold() in folded]:
            place = next(place for place in range(len(reply)) if len(text_of(reply[: place + 1])) > min(starts))
            denied = {at: ids for at, ids in denied.items() if at <= place}
            denied[place] = [*denied.get(place, []), reply[place]]
            chain.rewind(len(reply) - place)
            del reply[place:]
        elif starts := [text_of(reply).index(string) for string in stop if string in text_of(reply)]:
            return reply, text_of(reply)[: min(starts)]
    return reply, text_of(reply)


@pytest.mark.parametrize("seed", range(150))
def test_random_strings_against_the_definition(tokenizer, seed):
    rng = np.random.default_rng(seed)
    likely = [token(piece) for piece in ("a", "A", "t", "c", " ", "at", " c", " cat", " a", *E_ACUTE, b"\x89", "x")]

    def strings(count, shortest):
        return ["".join(rng.choice(list("aAtc é"), rng.integers(shortest, 5))) for _ in range(count)]

    stop, banned = strings(rng.integers(4), 2), strings(rng.integers(12), 1)
    settings = rng.choice([{}, {"mirostat": 2}, {"xtc_probability": 0.5}, {"repeat_penalty": 1.05}])
    chain = SamplerChain(tokenizer=tokenizer, allowed_ids=likely, seed=seed, **settings)
    model = hashed(memory=2, spread=1.5)
    expected, text = by_the_definition(model, chain, 50, stop, banned)
    for draft in (None, "lookup", oracle(expected)):
        tokens, streamed, reason = run(model, chain, 50, stop=stop, banned_strings=banned, draft=draft)
        assert tokens == expected
        assert streamed == (text[:-1] if reason == "length" and tokens[-1] == 0xC3 else text)
