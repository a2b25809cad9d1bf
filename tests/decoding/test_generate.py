"""`generate` gives a plain loop's tokens, with fewer calls."""

import itertools

import numpy as np
import pytest
from tiny_gguf import EOS
from toy import PROMPT, WIDTH, Model, hashed, oracle, plain_loop, run, scripted, token

from pysample import SamplerChain, Step, generate

SAMPLERS = [
    {"temperature": 0},
    {"temperature": 0.6},
    {"top_k": 5, "top_p": 0.9},
    {"min_p": 0.1, "xtc_probability": 0.5, "xtc_threshold": 0.05},
    {"mirostat": 1, "mirostat_tau": 1},
    {"mirostat": 2, "mirostat_tau": 1, "xtc_probability": 0.3},
    {"min_p": 0.05, "adaptive_target": 0.6},
]
HISTORY = [{}, {"repeat_penalty": 1.3}, {"dry_multiplier": 0.8}, {"min_tokens": 9}, {"frequency_penalty": 0.2}]
RECORD = {
    "type": "object",
    "properties": {"name": {"type": "string", "maxLength": 6}, "is_a_cat": {"type": "boolean"}},
    "required": ["name", "is_a_cat"],
    "additionalProperties": False,
}
GRAMMARS = [
    {"json_schema": RECORD},
    {"regex": "([a-c]{1,3} then on é)+"},
    {"choices": ["the cat sat", "the cat ran", "no"]},
    {"grammar": 'root ::= "list: " ([0-9] ", and ")+ "done"'},
]
THINKING = {"reasoning_start": "[[", "reasoning_end": "]]", "reasoning_message": " so", "forced_tokens": list(b"[[")}


@pytest.mark.parametrize("with_grammar", [False, True])
@pytest.mark.parametrize("seed", range(40))
def test_random_chains_give_a_plain_loops_tokens(make, tokenizer, seed, with_grammar):
    rng = np.random.default_rng([seed, with_grammar])
    settings = rng.choice(SAMPLERS) | rng.choice(HISTORY)
    if with_grammar:
        pytest.importorskip("llguidance")
        settings |= rng.choice(GRAMMARS)
    if rng.random() < 0.4:
        settings |= THINKING | {"reasoning_budget": rng.integers(6)}
    chain, length = make(tokenizer=tokenizer, seed=seed, **settings), rng.integers(1, 60)
    model = hashed(memory=rng.choice([1, 2, 100]), spread=rng.choice([2, 8]))
    expected = plain_loop(model, chain, length)
    for draft in (None, "lookup", oracle(expected), oracle(expected, 7, 3), lambda _: rng.integers(400, size=3)):
        tokens, _, reason = run(model, chain, length, draft=draft)
        assert (tokens, reason) == (expected, "end" if expected[-1] == EOS else "length")


def test_each_run_has_a_fresh_copy():
    seeded, unseeded = SamplerChain(seed=1, repeat_penalty=2), SamplerChain()
    first = run(hashed(3), seeded, 20)
    seeded.sample(np.zeros(WIDTH))
    assert run(hashed(3), seeded, 20) == first
    assert first[1:] == ("", "length")
    assert len(seeded.history) == 1
    assert run(hashed(3), unseeded, 20) != run(hashed(3), unseeded, 20)


def test_forced_tokens_ride_along_with_the_next_call():
    model = hashed(3)
    chain = SamplerChain(forced_tokens=[7, 3], reasoning_start=[7], reasoning_end=[8, 9], reasoning_budget=2, seed=0)
    tokens, _, _ = run(model, chain, 6)
    assert tokens[:2] + tokens[3:5] == [7, 3, 8, 9]
    assert model.calls == [(PROMPT + tokens[:2], 1), (PROMPT + tokens[:5], 1)]


def test_text_that_is_certain_is_guessed_where_its_token_is_not(tokenizer):
    pytest.importorskip("llguidance")
    chain = SamplerChain(tokenizer=tokenizer, temperature=0, regex=r"(key:[\n:a-z];){4}")
    model = scripted(*"key:a;" * 4)  # ":\n" and "::" are tokens too, so ":" is not forced
    assert run(model, chain)[1] == "key:a;" * 4
    assert [n for _, n in model.calls] == [2, 2, 2, 2, 1]


def test_a_reply_that_is_all_forced_needs_no_model():
    steps = generate(pytest.fail, SamplerChain(allowed_ids=[5]), PROMPT)
    assert {token for step in itertools.islice(steps, 3) for token in step.tokens} == {5}
    assert run(pytest.fail, SamplerChain(forced_tokens=[1, 2, 3]), 2) == ([1, 2], "", "length")
    assert list(generate(pytest.fail, SamplerChain(), PROMPT, 0)) == [Step([], "", "length")]


def rows_and_calls(model):
    return sum(n for _, n in model.calls), len(model.calls)


def test_good_guesses_save_calls():
    model, chain = hashed(100), SamplerChain(seed=0)
    run(model, chain, 101, draft=oracle(plain_loop(model, chain, 200)))
    assert rows_and_calls(model) == (101, 21)


def test_lookup_follows_a_quotation():
    text = np.random.default_rng(0).permutation(200).tolist()
    model = Model(lambda tokens: np.eye(200)[text[(len(tokens) - 200) % 200]])
    steps = generate(model, SamplerChain(temperature=0), text, 200, draft="lookup")
    assert [token for step in steps for token in step.tokens] == text
    assert len(model.calls) < 25


@pytest.mark.parametrize("draft", ["lookup", lambda tokens: [1, 2, 3, 4]])
def test_guessing_backs_off_while_it_does_not_pay(draft):
    model = hashed(1000, likely=list(range(10, 20)), spread=0.1)  # few tokens, so that lookup finds many matches
    run(model, SamplerChain(seed=0), 500, draft=draft)
    assert rows_and_calls(model)[0] < 500 * 1.15


def test_guessing_resumes_when_it_pays_again():
    model, chain = hashed(1000), SamplerChain(seed=0)
    good = oracle(plain_loop(model, chain, 600))
    run(model, chain, 600, draft=lambda tokens: good(tokens) if len(tokens) > 200 else [0, 0])
    assert len(model.calls) < 200 + 40 + 400 / 5


@pytest.mark.parametrize("change", [list.clear, list.reverse])
def test_a_callee_may_keep_its_tokens_or_change_them(change):
    keeper, chain = hashed(100), SamplerChain(seed=0)
    expected = plain_loop(keeper, chain, 20)
    run(keeper, chain, 20)
    assert [tokens for tokens, _ in keeper.calls] == [PROMPT + expected[:length] for length in range(20)]

    def changer(tokens, n):
        rows = keeper(list(tokens), n)
        getattr(tokens, change.__name__)()
        return rows

    def draft(tokens):
        assert tokens == (PROMPT + expected)[: len(tokens)]
        tokens += oracle(expected, 2)(tokens)
        return tokens[-2:]

    assert run(changer, chain, 20, draft=draft)[0] == expected


def test_the_tokens_are_not_copied_for_each_call():
    lists = set()
    run(
        lambda tokens, n: lists.add((id(tokens), vars(tokens).setdefault("first", len(tokens)))) or [0],
        SamplerChain(),
        9,
    )
    assert len(lists) == 1


@pytest.mark.parametrize("form", [np.ndarray.tolist, list, lambda rows: rows[None]])
@pytest.mark.parametrize("banned", [None, "never said"])
def test_rows_come_in_any_form(form, banned, greedy):
    model = hashed(100)
    expected = plain_loop(model, greedy, 12)
    reshaped = lambda tokens, n: form(model(tokens, n))  # noqa: E731
    assert run(reshaped, greedy, 12, draft=oracle(expected), banned_strings=banned)[0] == expected


def test_a_model_that_ignores_n():
    with pytest.raises(ValueError, match="must return 3 rows"):
        run(lambda tokens, n: np.zeros(9), SamplerChain(), 9, draft=lambda tokens: [1, 2])


def test_the_reply_ends_with_the_models_context():
    model = hashed(1)
    model.context_length = len(PROMPT) + 5
    tokens, _, reason = run(model, SamplerChain(), 100, draft=lambda tokens: [1] * 9)
    assert (len(tokens), reason) == (5, "length")
    with pytest.raises(ValueError, match="fills the model's context"):
        generate(model, SamplerChain(), PROMPT * 2)


@pytest.mark.parametrize(
    ("reply", "stop_on_loop", "kept"),
    [
        ("xyaaaz", (1, 3), "xyaaa"),
        ("xababab.", (2, 3), "xababab"),
        ("abcabcabc", (2, 2), None),
        ("abcabcabc", (3, 2), "abcabc"),
        ("aabaabaab.", (5, 3), "aabaabaab"),
        (" cat.", (4, 2), None),  # the prompt ends in " cat" too
    ],
)
@pytest.mark.parametrize("number", [0, 20])
def test_stop_on_loop(greedy, reply, stop_on_loop, kept, number):
    _, text, reason = run(scripted(*reply), greedy, stop_on_loop=stop_on_loop, draft=oracle(reply.encode(), number))
    assert (text, reason) == ((kept, "loop") if kept else (reply, "end"))


def test_an_end_token_at_the_limit_is_an_end(greedy):
    assert run(scripted("a"), greedy, 2) == ([token("a"), EOS], "a", "end")


@pytest.mark.parametrize(
    ("change", "error", "cause"),
    [
        ({"model": "gpt2"}, TypeError, "model_function"),
        ({"chain": {"top_k": 1}}, TypeError, "SamplerChain"),
        ({"prompt_ids": "Hello"}, TypeError, "not text"),
        ({"prompt_ids": []}, ValueError, "empty"),
        ({"prompt_ids": [[1], [2]]}, ValueError, "single row"),
        ({"prompt_ids": [-1]}, ValueError, "prompt_ids"),
        ({"max_new_tokens": -1}, ValueError, "max_new_tokens"),
        ({"stop": [""]}, ValueError, "empty string"),
        ({"stop": [7]}, TypeError, "strings"),
        ({"stop": "a", "chain": SamplerChain()}, ValueError, "tokenizer="),
        ({"banned_strings": ["a"], "chain": SamplerChain()}, ValueError, "tokenizer="),
        ({"banned_strings": b"a"}, TypeError, "bytes"),
        ({"draft": "look up"}, ValueError, "lookup"),
        ({"draft": True}, TypeError, "function"),
        ({"stop_on_loop": 3}, TypeError, "pair"),
        ({"stop_on_loop": (0, 2)}, ValueError, "longest"),
        ({"stop_on_loop": (4, 1)}, ValueError, "times"),
    ],
)
def test_a_bad_argument_raises_at_the_call(greedy, change, error, cause):
    with pytest.raises(error, match=cause):
        generate(**{"model": hashed(1), "chain": greedy, "prompt_ids": PROMPT} | change)


def test_rows_may_be_a_list_of_tensors():
    torch = pytest.importorskip("torch")
    model, chain = hashed(2), SamplerChain(seed=1)

    def tensor(tokens, n):
        return torch.tensor(model(tokens, n)).bfloat16()

    expected = run(tensor, chain, 12)
    assert run(lambda tokens, n: list(tensor(tokens, n)), chain, 12, draft=oracle(expected[0])) == expected
