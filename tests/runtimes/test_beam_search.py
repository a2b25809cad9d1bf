"""Beam search against an exhaustive search, and against transformers."""

import itertools
import math

import numpy as np
import pytest

from pysample import beam_search

VOCAB = 4


def toy_logits(sequence):
    """Depends on the whole sequence, so that a mix-up between beams changes the result."""
    return np.random.default_rng([len(sequence), *sequence]).normal(0, 1.5, VOCAB).astype(np.float32)


def toy_step(sequences, parents):
    return np.stack([toy_logits(sequence) for sequence in sequences])


def every_continuation(prompt, longest, end_tokens):
    for length in range(1, longest + 1):
        for tokens in itertools.product(range(VOCAB), repeat=length):
            if not set(tokens[:-1]) & set(end_tokens) and (tokens[-1] in end_tokens or length == longest):
                rows = [toy_logits([*prompt, *tokens[:i]]).astype(float) for i in range(length)]
                yield list(tokens), sum(row[t] - np.logaddexp.reduce(row) for row, t in zip(rows, tokens, strict=True))


@pytest.mark.parametrize("length_penalty", [-0.5, 0, 1, 2])
@pytest.mark.parametrize("end_tokens", [(), (0,), (1, 3)])
@pytest.mark.parametrize("prompt", [[], [2, 1]])
def test_enough_beams_find_what_an_exhaustive_search_finds(prompt, end_tokens, length_penalty):
    everything = every_continuation(prompt, 4, end_tokens)
    best = sorted(((logprob / len(t) ** length_penalty, logprob, t) for t, logprob in everything), reverse=True)[:20]
    options = {"eos_token_ids": end_tokens, "length_penalty": length_penalty}
    found = beam_search(toy_step, prompt, max_new_tokens=4, num_beams=VOCAB**4, num_return_sequences=20, **options)
    assert [each.tokens for each in found] == [tokens for *_, tokens in best]
    assert [each.ended for each in found] == [tokens[-1] in end_tokens for *_, tokens in best]
    np.testing.assert_allclose([(each.score, each.logprob) for each in found], [each[:2] for each in best], atol=1e-4)


def test_two_beams_find_the_sequence_that_one_misses():
    after = {0: [0.01, 0.59, 0.4], 1: [0.3, 0.3, 0.4], 2: [0.9, 0.05, 0.05]}

    def step(sequences, parents):
        return np.log([after[sequence[-1]] for sequence in sequences])

    assert beam_search(step, [0], max_new_tokens=2, num_beams=1)[0].tokens == [1, 2]
    (best,) = beam_search(step, [0], max_new_tokens=2, num_beams=2)
    assert (best.tokens, best.logprob) == ([2, 0], pytest.approx(math.log(0.4 * 0.9), abs=1e-5))


def test_parents_name_the_rows_of_the_previous_call():
    calls = []

    def step(sequences, parents):
        calls.append((sequences.copy(), parents))
        logits = toy_step(sequences, parents)
        sequences[:] = 0  # must not reach the search
        return logits

    found = beam_search(step, [[3, 1]], max_new_tokens=6, num_beams=3)
    assert found == beam_search(toy_step, [3, 1], max_new_tokens=6, num_beams=3)
    assert [array.tolist() for array in calls[0]] == [[[3, 1]], [0]]
    for (before, _), (sequences, parents) in itertools.pairwise(calls):
        np.testing.assert_array_equal(sequences[:, :-1], before[parents])


def test_masked_tokens_never_fill_spare_beams():
    def step(sequences, parents):
        return np.tile([-np.inf, 0.0, -np.inf], (len(sequences), 1))

    (only,) = beam_search(step, max_new_tokens=3, num_beams=3, num_return_sequences=3)
    assert only.tokens == [1, 1, 1]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"num_beams": 0}, ValueError, "num_beams"),
        ({"num_beams": 2.5}, TypeError, "num_beams"),
        ({"max_new_tokens": 0}, ValueError, "max_new_tokens"),
        ({"num_return_sequences": 5}, ValueError, "more than num_beams=4"),
        ({"length_penalty": math.nan}, ValueError, "length_penalty"),
        ({"early_stopping": "yes"}, ValueError, "early_stopping"),
        ({"prompt": "text"}, TypeError, "prompt takes integer token ids"),
        ({"prompt": [[1], [2]]}, ValueError, "one sequence"),
        ({"eos_token_ids": -1}, ValueError, "negative"),
        ({"step": lambda sequences, parents: np.zeros((1, VOCAB))}, ValueError, r"need \(4, vocabulary"),
        ({"step": lambda sequences, parents: np.full((1, VOCAB), np.nan)}, ValueError, "(?i)nan"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        beam_search(**{"step": toy_step, "max_new_tokens": 3, **options})


def assert_same_as_transformers(model, prompt, end_tokens, **options):
    import torch
    from transformers import DynamicCache

    cache = DynamicCache()

    @torch.inference_mode()
    def step(sequences, parents):
        cache.reorder_cache(torch.from_numpy(parents))
        return model(torch.from_numpy(sequences[:, cache.get_seq_length() :]), cache=cache).logits[:, -1]

    options["num_return_sequences"] = options["num_beams"]
    ours = beam_search(step, prompt, eos_token_ids=end_tokens, **options)
    options |= {"eos_token_id": end_tokens, "output_scores": True, "return_dict_in_generate": True}
    theirs = model.generate(torch.tensor([prompt]), **options)
    lengths = (theirs.beam_indices >= 0).sum(1)
    expected = [row[len(prompt) :][:length].tolist() for row, length in zip(theirs.sequences, lengths, strict=True)]
    assert [each.tokens for each in ours] == expected
    np.testing.assert_allclose([each.score for each in ours], theirs.sequences_scores, rtol=1e-4)
    return ours


@pytest.mark.parametrize("early_stopping", [False, True, "never"])
@pytest.mark.parametrize("length_penalty", [-1.0, 0.0, 1.0, 2.0])
def test_stops_as_transformers_does(tiny_model, length_penalty, early_stopping):
    options = {"length_penalty": length_penalty, "early_stopping": early_stopping, "max_new_tokens": 16}
    for token in range(3, 9):
        assert_same_as_transformers(tiny_model, [token, 9], list(range(1, token)), num_beams=token - 1, **options)


@pytest.mark.model
def test_a_real_model_gives_transformers_sequences_and_scores():
    transformers = pytest.importorskip("transformers")
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    full_stop = tokenizer.encode(".")
    found = [
        assert_same_as_transformers(model, tokenizer.encode(text), full_stop, max_new_tokens=10, **options)
        for text, options in [
            ("The best way to learn is", {"num_beams": 4}),
            ("She opened the door and", {"num_beams": 3, "length_penalty": 0.0}),
            ("In the morning", {"num_beams": 5, "length_penalty": 2.0, "early_stopping": "never"}),
        ]
    ]
    assert {each.ended for each in itertools.chain(*found)} == {True, False}
