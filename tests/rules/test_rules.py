import itertools
import json
import sys

import numpy as np
import pytest
from plain_rules import END, END_THINK, PIECES, THINK, text, token, tokenizer

from pysample import sample_batch
from pysample.rules import Rules
from pysample.settings.config import Config

ROW = np.zeros(len(PIECES), np.float32)
THREE = np.eye(12, dtype=np.float32)[3]  # a greedy chain that is free draws 3
BUDGET = {"reasoning_start": [7], "reasoning_end": [8, 9], "reasoning_message": [5], "temperature": 0}
TEXT_TAGS = {"reasoning_start": "<t>", "reasoning_end": "</t>"}
SPECIAL_TAGS = {"reasoning_start": "<think>", "reasoning_end": "</think>"}


@pytest.fixture
def with_text(make):
    pytest.importorskip("llguidance")
    return lambda **settings: make(tokenizer=tokenizer(), **settings)


def draws(chain, count, row=THREE):
    return [chain.sample(row) for _ in range(count)]


def tokens(*pieces):
    return [token(piece) for piece in pieces]


def allowed(chain):
    return sorted(chain.distribution(ROW).ids.tolist())


# ---- The budget ----


@pytest.mark.parametrize(
    ("budget", "prompt", "expected"),
    [
        (2, [1, 7], [3, 3, 5, 8, 9, 3, 3]),
        (0, [1, 7], [5, 8, 9, 3]),
        (2, [7, 1, 1, 1, 8, 9], [3] * 7),
        (2, [7, 1], [3, 5, 8, 9, 3]),
        (2, [7, 1, 1, 1, 1], [5, 8, 9, 3]),
        (2, [7, 1, 1, 1, 7], [3, 3, 5, 8, 9]),
        (1, [7, 5], [5, 8, 9, 3]),
        (-1, [7], [3] * 7),
        (10**30, [7], [3] * 7),
    ],
)
def test_the_budget(make, budget, prompt, expected):
    chain = make(reasoning_budget=budget, **BUDGET)
    chain.accept_prompt(prompt)
    assert draws(chain, len(expected)) == expected


def test_each_block_has_a_full_budget(make):
    chain = make(reasoning_budget=2, **BUDGET)
    for _ in range(2):
        assert draws(chain, 2) + draws(chain, 1, np.roll(THREE, 4)) + draws(chain, 5) == [3, 3, 7, 3, 3, 5, 8, 9]


def test_the_budget_overrides_the_stages_and_the_other_rules(make):
    against = {"logit_bias": {5: -np.inf}, "bad_words_ids": [[8, 9]], "allowed_ids": [3, 4], "forced_tokens": [4] * 4}
    chain = make(reasoning_budget=0, **against, **BUDGET)
    chain.accept_prompt(7)
    assert draws(chain, 5) == [5, 8, 9, 4, 3]


def test_forcing_waits_for_the_end_of_a_character(make):
    chain = make(tokenizer=tokenizer(), reasoning_budget=1, reasoning_message="a", **SPECIAL_TAGS)
    chain.accept_prompt(THINK)
    for byte in "\U0001f408".encode():
        assert len(allowed(chain)) == len(ROW)
        chain.accept(byte)
    assert chain.take_forced() == [token("a"), END_THINK]
    chain.accept([THINK, 0xE7, 0xE7])  # a character that was broken off has ended too
    assert chain.take_forced() == [token("a"), END_THINK]


@pytest.mark.parametrize("start", [["<", "t", ">"], ["a<", "t>"], ["<t>a"], ["<t", ">x"]])
def test_text_tags_are_found_however_they_were_tokenised(make, start):
    chain = make(tokenizer=tokenizer(), reasoning_budget=0, **TEXT_TAGS)
    chain.accept_prompt(tokens(*start))
    assert text(chain.take_forced()) == b"</t>"
    chain.accept_prompt(tokens(*start, "a<", "/", "t", ">x"))
    assert chain.take_forced() == []


def test_a_budget_at_rest_asks_for_no_python():
    rules, history = Rules.of(Config({"reasoning_budget": 50, **BUDGET})), History()
    assert rules.constraint(history).free_draws > 10**9
    assert rules.constraint(history).watched.tolist() == [7]
    history.tokens += [7, 1]
    assert rules.constraint(history).free_draws == 49


# ---- A grammar beside thinking ----


def test_an_end_token_that_is_all_that_is_left_beats_min_tokens(with_text):
    chain = with_text(json_schema={"type": "boolean"}, min_tokens=28)
    reply = list(itertools.takewhile(lambda token: token != END, draws(chain, 8, ROW)))
    assert json.loads(text(reply)) in (True, False)


def test_a_reply_may_begin_with_one_block(with_text):
    chain = with_text(regex="[ax]", reasoning_budget=3, **SPECIAL_TAGS)
    assert allowed(chain) == [*tokens("a", "x"), THINK]
    chain.accept([THINK, token("[")])
    assert len(allowed(chain)) == len(ROW)
    chain.accept(tokens("t", "t"))
    assert (chain.take_forced(), allowed(chain)) == ([END_THINK], tokens("a", "x"))


def test_no_block_opens_inside_the_grammars_text(with_text):
    chain = with_text(regex=".*", **TEXT_TAGS)
    chain.accept(tokens("x", "<t"))
    assert set(range(32, 127)) - set(allowed(chain)) == {token(">")}
    with pytest.raises(ValueError, match="opens a block"):
        chain.accept(token(">"))


def test_the_grammar_reads_what_follows_the_end_tag_in_its_token(with_text):
    chain = with_text(regex="a[tx]", **TEXT_TAGS)
    chain.accept_prompt(tokens("<t", ">"))
    chain.accept(tokens("</", "t"))
    assert set(range(len(ROW))) - set(allowed(chain)) == set(tokens(">x", ">[a"))
    chain.accept(token(">a"))
    assert allowed(chain) == tokens("t", "x")


# ---- Triggers ----


@pytest.mark.parametrize("call", [["[", "a"], ["x[", "a"], ["[a"], [">[a"]])
def test_the_grammar_reads_from_the_triggers_start(with_text, call):
    chain = with_text(regex=r"\[a[01]", grammar_triggers=["[a"])
    chain.accept(tokens("t", "[", "x", *call))
    assert allowed(chain) == tokens("0", "1")


def test_a_token_that_would_trigger_illegal_text_is_masked(with_text):
    chain = with_text(regex=r"\[a[01]", grammar_triggers=["[a"])
    assert set(range(len(ROW))) - set(allowed(chain)) == {token("[ax")}


@pytest.mark.parametrize("trigger", [THINK, "<think>"])
@pytest.mark.parametrize("first", ["<think>", '"<think>"', f"<[{THINK}]>"])
def test_a_special_token_as_the_trigger(with_text, trigger, first):
    chain = with_text(grammar=f"root ::= {first} [01]", grammar_triggers=[trigger])
    chain.accept([token("x"), THINK])
    assert allowed(chain) == tokens("0", "1")


def test_a_trigger_in_a_block_or_the_prompt_is_not_read(with_text):
    chain = with_text(regex="a0", grammar_triggers=[token("a")], **SPECIAL_TAGS)
    chain.accept_prompt(token("a"))
    chain.accept([token("x"), THINK, token("a"), END_THINK, token("x"), token("a")])
    assert chain.take_forced() == [token("0")]


# ---- Fixed ids ----


@pytest.mark.parametrize(
    "ids", [[3, 1, 3], {1, 3}, range(1, 4, 2), range(3, 0, -2), np.array([1, 3], np.uint8), np.arange(5) % 2 == 1]
)
def test_allowed_ids_takes_what_allow_takes(make, ids):
    chain = make(allowed_ids=ids, top_k=1)
    assert chain.sample([9, 1, 9, 2, 9]) == make(**chain.settings).sample([9, 1, 9, 2, 9]) == 3
    assert chain.sample([9, 1, 9, 2, 9], allow=range(3)) == 1


@pytest.mark.parametrize("setting", ["allowed_ids", "forced_tokens"])
def test_an_id_outside_the_row_raises(make, setting):
    with pytest.raises(ValueError, match=f"{setting} has id 12, outside the row"):
        make(**{setting: [1, 12]}).sample(THREE)


def test_forced_tokens_start_each_reply_and_are_only_a_mask(make):
    chain = make(forced_tokens=[1, 2], temperature=0)
    assert draws(chain, 3) == [1, 2, 3]
    chain.accept_prompt(0)
    assert draws(chain, 3) == [1, 2, 3]
    with pytest.raises(ValueError, match="No token is left"):
        make(forced_tokens=[1], logit_bias={1: -np.inf}).sample(THREE)


def test_forced_tokens_may_spell_a_certain_text_in_their_own_way(with_text):
    chain = with_text(choices=["ax[a"], forced_tokens=tokens("a", "x["))
    assert draws(chain, 4, ROW) == [*tokens("a", "x[", "a"), END]


# ---- All or nothing ----


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"allowed_ids": []}, "allows no token"),
        ({"allowed_ids": [0, 1, 1, 0]}, "ambiguous"),
        ({"allowed_ids": np.array([0, 255, 255, 0], np.uint8)}, "ambiguous"),
        ({"allowed_ids": range(2**40)}, "outside"),
        ({"forced_tokens": "a"}, "token ids in order"),
        ({"forced_tokens": [1], "allowed_ids": [2]}, "not in allowed_ids"),
        ({"forced_tokens": [5], "vocab_size": 5}, "vocab_size"),
        ({"forced_tokens": [5], "regex": "a"}, "must fit the grammar"),
        ({"regex": "a", "choices": ["a"]}, "Choose one"),
        ({"regex": "a", "eos_token_ids": ()}, "needs eos_token_ids"),
        ({"grammar_triggers": ["a"]}, "would be ignored"),
        ({"regex": "a", "grammar_triggers": [""]}, "empty"),
        ({"regex": "a", "grammar_triggers": range(99)}, "at most"),
        ({"regex": "a", "grammar_triggers": ["x"]}, "must begin with 'x'"),
        ({"regex": ".*", "grammar_triggers": ["</t>"], **TEXT_TAGS}, "holds a tag"),
        ({"reasoning_budget": 5}, "needs reasoning_start and reasoning_end"),
        ({"reasoning_budget": -2, **TEXT_TAGS}, "at least -1"),
        ({"reasoning_end": "a"}, "reasoning_start is not set"),
        ({"reasoning_start": "a", "reasoning_end": "a", "reasoning_budget": 1}, "can open no block"),
        ({"reasoning_start": "a", "reasoning_end": "xat", "regex": "a"}, "would open a block"),
        ({"reasoning_budget": 1, "reasoning_message": "a<t>", **TEXT_TAGS}, "neither tag"),
        ({"reasoning_budget": 1, "reasoning_message": "a" * 10**6, **TEXT_TAGS}, "at most"),
    ],
)
def test_refusals(with_text, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        with_text(**settings)


def test_a_new_grammar_must_fit_the_reply_unless_that_has_ended(with_text):
    chain = with_text(regex="a+")
    chain.accept(token("a"))
    with pytest.raises(ValueError, match="does not allow"):
        chain.update(regex="x+")
    chain.update(regex="a[01]?")
    assert allowed(chain) == [*tokens("0", "1"), END]
    chain.accept(END)
    chain.update(regex="[tx]")
    chain.accept_prompt(0)
    assert allowed(chain) == tokens("t", "x")


def test_a_bad_row_in_a_batch_moves_no_grammar(with_text):
    chains = [with_text(regex="[01][tx]"), with_text(regex="[01]")]
    with pytest.raises(ValueError, match="In row 1"):
        sample_batch(chains, np.stack([ROW, ROW]), allow=[None, [token("x")]])
    assert [allowed(chain) for chain in chains] == [tokens("0", "1")] * 2


class History:
    """Generated tokens only."""

    def __init__(self, tokens=()):
        self.tokens = list(tokens)

    def tail(self, start):
        return self.tokens[start:], [1] * len(self.tokens[start:])


def is_interrupted(call, bytecodes):
    left = itertools.count(bytecodes, -1)

    def trace(frame, event, _):
        frame.f_trace_opcodes = True
        if event == "opcode" and not next(left):
            raise KeyboardInterrupt
        return trace if frame.f_globals["__name__"].startswith(("pysample.rules", "pysample.grammars")) else None

    sys._getframe().f_trace_opcodes = True  # Python 3.12 looks for this as tracing starts
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


@pytest.mark.parametrize("triggers", [None, ["a"]])
def test_an_interrupt_at_any_bytecode_leaves_the_rules_right(triggers):
    pytest.importorskip("llguidance")
    settings = {"regex": "a[01]{2}[tx]", "grammar_triggers": triggers, "reasoning_budget": 9, **TEXT_TAGS}
    start = Rules.of(Config({"tokenizer": tokenizer(), **settings}))
    start.constraint(History(tokens("<t", ">", "x")))
    history = History(tokens("<t", ">", "</", "t", ">a", "0"))
    expected = start.copy()
    start.trusted = expected.trusted = 2
    expected = expected.constraint(history).bits.tolist()

    for bytecodes in itertools.count():
        rules = start.copy()
        if not is_interrupted(lambda r=rules: (r.check(history, tokens("1")), r.constraint(history)), bytecodes):
            break
        survivor = rules.copy() if bytecodes % 2 else rules
        assert survivor.constraint(history).bits.tolist() == expected
    assert bytecodes > 1000
