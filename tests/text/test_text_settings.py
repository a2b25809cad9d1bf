import numpy as np
import pytest
from importers.tiny_tokenizers import ids, tiny_tokenizer
from tiny_gguf import BOS, EOS, PIECES

from pysample import SamplerChain, sequence_breakers
from pysample.text.vocabulary import vocabulary_of

ROW = np.zeros(len(PIECES), np.float32)


@pytest.fixture
def tiny():
    return tiny_tokenizer("tokenizers")


def removed(chain, row=ROW):
    return np.flatnonzero(chain.filter(row) == -np.inf).tolist()


def test_the_end_tokens_default_to_the_tokenizers(make, tiny):
    chain = make(tokenizer=tiny, min_tokens=1)
    assert (removed(chain), list(chain.settings)) == ([EOS], ["tokenizer", "min_tokens"])
    chain.update(eos_token_ids=[BOS])
    assert removed(chain) == [BOS]
    chain.update(min_tokens=0, eos_token_ids=())
    assert make(**chain.settings).settings["eos_token_ids"] == ()


def test_text_in_logit_bias_adds_to_each_of_its_tokens(make, tiny):
    chain = make(tokenizer=tiny, logit_bias={" the cat": -1, " cat": -2, "</s>": -np.inf, "7": -4, ids(" the")[0]: -4})
    expected = ROW.copy()
    expected[[*ids(" the", " cat"), EOS, 7]] = -5, -3, -np.inf, -4
    np.testing.assert_array_equal(chain.filter(ROW), expected)
    assert chain.settings["logit_bias"][" cat"] == -2


def test_a_bias_spares_the_space_that_a_tokenizer_puts_in_front(tokenizer):
    pieces = vocabulary_of(tokenizer).token_bytes
    chain = SamplerChain(tokenizer=tokenizer, logit_bias={"]": -np.inf})
    assert [pieces[token].strip() for token in removed(chain, np.zeros(len(pieces)))] == [b"]"]


def test_text_breakers_are_those_of_sequence_breakers(make, tiny):
    history = vocabulary_of(tiny).encode("the cat: sat x the cat: sat x the cat: sat")
    rows = []
    for breakers in (["at:", ids("x")], [*sequence_breakers(tiny, ["at:"]), ids("x")], [ids("x")]):
        chain = make(tokenizer=tiny, dry_multiplier=1, dry_sequence_breakers=breakers)
        chain.accept(history)
        rows.append(chain.filter(ROW).tolist())
    assert rows[0] == rows[1] != rows[2]


@pytest.mark.parametrize("word", ["Shakespeare", " cat", "the mat"])
def test_bad_words_are_banned_bare_and_after_a_space(tokenizer, word):
    vocabulary = vocabulary_of(tokenizer)
    for text in (word.strip(), " " + word.strip()):
        chain = SamplerChain(tokenizer=tokenizer, bad_words=[word], bad_words_ids=[[5]])
        *beginning, last = vocabulary.encode_bytes(text.encode())
        chain.accept(beginning)
        assert {5, last} <= set(removed(chain, np.zeros(len(vocabulary.token_bytes))))


def test_update_reads_the_text_again_with_a_new_tokenizer(make, tiny, new_tokenizer):
    other = new_tokenizer("SentencePiece")
    chain = make(tokenizer=tiny, logit_bias={" cat": -np.inf}, min_tokens=1)
    chain.update(temperature=0.5)
    assert removed(chain) == [*ids(" cat"), EOS]
    with pytest.raises(ValueError, match="needs tokenizer="):
        chain.update(tokenizer=None)
    chain.update(tokenizer=other)
    assert removed(chain, np.zeros(400)) == [other.token_to_id("</s>"), other.token_to_id("\u2581cat")]


def test_settings_are_a_copy_and_repr_is_short(tiny):
    pytest.importorskip("llguidance")
    chain = SamplerChain(tokenizer=tiny, json_schema={"enum": list(range(500))}, logit_bias={"a": 1}, bad_words="b")
    settings = chain.settings
    assert SamplerChain(**settings).settings == settings
    settings["json_schema"]["enum"].clear()
    settings["logit_bias"].clear()
    assert (len(chain.settings["json_schema"]["enum"]), chain.settings["logit_bias"]) == (500, {"a": 1})
    assert len(repr(chain)) < 300


@pytest.mark.parametrize(
    "setting",
    [
        {"logit_bias": {"a": 1}},
        {"dry_sequence_breakers": ["a"]},
        {"bad_words": ["a"]},
        {"infill": True, "eos_token_ids": [1]},
        {"regex": "a"},
        {"reasoning_start": "<", "reasoning_end": [1]},
        {"reasoning_message": "a"},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_text_needs_a_tokenizer(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} .*needs tokenizer="):
        SamplerChain(**setting)


MANY = [f"w{number}" for number in range(5000)]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"logit_bias": {"": 1}}, "no tokens"),
        ({"logit_bias": {"-1": 1}}, "An id in logit_bias"),
        ({"logit_bias": {"a": np.nan}}, "finite"),
        ({"logit_bias": {"aa": 1e308}}, "adds up"),
        ({"logit_bias": dict.fromkeys(MANY, 1)}, "at most"),
        ({"dry_sequence_breakers": MANY[:1000]}, "at most 64"),
        ({"bad_words": MANY}, "at most"),
        ({"bad_words": ["a" * 10**6]}, "at most"),
        ({"bad_words": [""]}, "empty"),
        ({"bad_words": ["\ud83d"]}, "surrogate"),
        ({"bad_words": [[1, 2]]}, "bad_words_ids"),
        ({"bad_words_ids": ["a"]}, "goes in bad_words"),
        ({"bad_words": ["a"], "sampler_sequence": "k"}, "would be ignored"),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_refusals_are_short(tiny, setting, message):
    with pytest.raises((TypeError, ValueError), match=message) as refusal:
        SamplerChain(tokenizer=tiny, **setting)
    assert len(str(refusal.value)) < 200
