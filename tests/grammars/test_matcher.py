import gc
import random
import re
import sys
import weakref

import pytest
from importers.tiny_tokenizers import ids, tiny_tokenizer
from matching import allowed, matches, random_text, takes
from tiny_gguf import BOS, EOS, PIECES

from pysample.grammars import read_source
from pysample.text.vocabulary import vocabulary_of

# ---- The kinds of grammar ----


@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        ('root ::= word "s"\nword ::= [a-z]+', "cats", "cat"),
        ('root ::= text "END"\ntext ::= [^\\n]*', "go END", "go EN"),
        ('root ::= item\nitem ::= num "0" | "(" item ")"\nnum ::= [0-9]+', "(120)", "(12)"),
        ('root ::= [a-z]+ x\nx ::= "s" | "(" x ")"', "cats", "cat"),
        ('root ::= [è-é] x? | [è-é]\nx ::= ""', "é", ""),
        ('root ::= root "+" [0-9] | [0-9]', "1+2+3", "1+"),
        ('root ::= "a" | "b" loop\nloop ::= "c" loop', "a", "b"),
        ('\ufeff# A comment\r\nroot ::= (\r\n  "a" # one\r\n  x )\r\nx ::= "b"\r\n', "ab", "a"),
        ('root ::= "\nstart: a"', "\nstart: a", "a"),
        ('start ::= "a"\nroot ::= start', "a", "b"),
        ('// A comment\nstart: "a" N\nN: /[0-9]+/', "a12", "a"),
        ('%llguidance {}\r\nstart: "x" %json {"type": "integer"}\r\n', "x1", "x"),
    ],
)
def test_gbnf_and_lark(matcher, grammar, good, bad):
    made = matcher(grammar=grammar)
    assert matches(made, good) and not matches(made, bad)


def test_no_mask_leads_into_a_rule_that_cannot_end(matcher):
    assert allowed(matcher(grammar='root ::= "a" | "b" loop\nloop ::= "c" loop')) == [ord("a")]


@pytest.mark.parametrize(
    "grammar",
    [
        'root ::= [ab] root | ""',
        'root ::= "a" ("b" root)? | ""',
        'root ::= [^b] root | "b" x | ""\nx ::= [^bc] root | "b" x | ""',
        'root ::= "(" root ")" | x\nx ::= ([ab] x)?',
    ],
)
def test_right_recursion_can_go_on_for_long(matcher, grammar):
    assert matches(matcher(grammar=grammar), "ab" * 3000)


def test_strings_stay_whole_lexemes_in_a_recursive_grammar(matcher):
    """A string that is read a character at a time makes every mask a hundred times slower."""
    grammar = r"""root ::= "{" ws "\"a\":" ws root "," ws "\"b\":" ws list "}" ws | string
        list ::= "[" ws (root ("," ws root)*)? "]" ws ws
        string ::= "\"" [^"]* "\"" ws
        ws ::= [ \n]*"""
    lark = matcher(grammar=grammar)._grammar.text
    character = re.search(r"^(T\d+): .*10ffff", lark, re.MULTILINE)[1]
    assert re.findall(rf"^(.)\d+: .*\b{character}\b", lark, re.MULTILINE) == ["T"]


@pytest.mark.parametrize(
    "pattern",
    [
        *["", r"^\d{3}$", "^a$|^b$", r"\A\w{4}\Z", r"\W\D\S\s", r"[^\W\d]{3}", r"[^\w\s]{3}", r"[\s\S]{2}", ".{3}"],
        *["a{,2}{x}", "a/b\n", r"[]a&~]{3}", r"\<\-\ \"\0", "(?P<n>a|b)+?(?#c)c", r"\u00e9\xe8", "(?i)abc"],
        *["(?x) a  b # [c\n d", re.compile("ab", re.IGNORECASE), re.compile(r"\w\W", re.ASCII)],
    ],
)
def test_python_agrees_that_a_regex_is_matched(matcher, pattern):
    made, rng = matcher(regex=pattern), random.Random(0)
    for _ in range(30):
        assert re.fullmatch(pattern, random_text(made, rng))


def test_digits_are_ascii_and_words_are_not(matcher):
    made = matcher(regex=r"\d\w")
    assert [text for text in ["1é", "٣a", "1", "1ab", "1a\n"] if matches(made, text)] == ["1é"]


def test_choices(matcher):
    choices = ["", "a", "ab", 'é "\\\n\x7f.*', "<s>"]
    made, rng = matcher(choices=choices), random.Random(0)
    assert {random_text(made, rng) for _ in range(100)} == set(choices)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"grammar": 'root ::= "a"\nx ::= y'}, "line 2.*y is not defined"),
        ({"grammar": "root ::= root"}, "matches no text"),
        ({"grammar": 'root ::= "a" </s>'}, "end token"),
        ({"grammar": ""}, "no rule named root"),
        ({"grammar": "start: x\nx: other"}, "line 2.*other"),
        ({"grammar": 'start: %json {"not": {}}'}, "not cannot be enforced"),
        ({"grammar": 'start: a\na[temperature=0.5]: "a"'}, "temperature"),
        ({"regex": "(a"}, "unclosed group"),
        ({"regex": r"(a)\1"}, "backreferences"),
        ({"regex": r"a\bb"}, r"\\b"),
        ({"regex": "a*+a"}, "possessive"),
        ({"regex": "a\\"}, "backslash"),
        ({"regex": r"[^\s\S]"}, "no text"),
        ({"choices": []}, "empty"),
        ({"choices": ["\ud800"]}, "surrogate"),
    ],
)
def test_a_bad_grammar_raises_with_the_cause(matcher, capfd, setting, cause):
    with pytest.raises(ValueError, match=cause):
        matcher(**setting)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("kind", "value"), [("choices", "yes"), ("choices", [1]), ("regex", 1), ("grammar", b"a")])
def test_a_source_of_the_wrong_type_raises(kind, value):
    with pytest.raises(TypeError, match=kind):
        read_source(kind, value)


# ---- Tokens ----


def test_forced_text_has_one_spelling_in_masks_and_any_in_consume(matcher):
    made = matcher(regex=" the cat[01]")
    assert matches(made, " the cat0")
    for token in ids(" the", " cat"):
        assert allowed(made) == [token]
        made.consume([token])
    assert allowed(made) == [*b"01"]


def test_a_token_is_not_forced_if_a_longer_one_could_cover_it(matcher):
    assert ids(" cat")[0] in allowed(matcher(choices=[" cat", " cow"]))


def test_special_tokens_are_not_text(matcher):
    assert BOS not in allowed(matcher(regex=".*"))
    made = matcher(choices=["<s>"])
    assert allowed(made) == [ord("<")] and not takes(made, [BOS]) and not takes(made, [0xFF])


def test_lark_names_tokens(matcher):
    made = matcher(grammar='start: <s> <[^97]> "a" </s>')
    made.consume([BOS])
    assert allowed(made) == [token for token in range(EOS) if token != 97]
    made.consume([98, 97])
    assert allowed(made) == [EOS] and takes(made, [EOS])


@pytest.mark.parametrize("ends", [[EOS], [BOS, EOS], [ord("b"), EOS], [EOS + 70]])
def test_end_tokens(matcher, ends):
    made = matcher(regex="a[ab]?", end_tokens=ends)
    assert allowed(made) == [97] and not any(takes(made, [end]) for end in ends)
    made.consume([97])
    assert allowed(made) == sorted({97, 98, *ends})
    mark = made.mark()
    for tokens in ([97], ends[:1], ends):
        made.consume(tokens)
        assert allowed(made) == ends and takes(made, ends) and not takes(made, [97])
        made.rollback(mark)
    assert takes(made, [97])


def test_with_no_end_token_a_finished_text_allows_nothing(matcher):
    made = matcher(choices=["a"], end_tokens=[])
    made.consume([97])
    assert allowed(made) == []


def test_a_text_that_the_tokenizer_cannot_spell_raises(matcher):
    tokenizers = pytest.importorskip("tokenizers")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0, "b": 1, "</s>": 2}, []))
    tokenizer.decoder = tokenizers.decoders.Fuse()
    made = matcher(regex="[ab]c", tokenizer=tokenizer, end_tokens=[2])
    made.consume([0])
    with pytest.raises(ValueError, match="no token"):
        made.mask()


@pytest.mark.parametrize("grammar", ['root ::= [aé] "é the 日本" [èé] " cat"', 'root ::= <s> "a cat" <s> " the" [ab]'])
def test_no_python_runs_inside_the_engine(matcher, monkeypatch, grammar):
    """It would swallow a KeyboardInterrupt."""
    vocabulary, callers = vocabulary_of(tiny_tokenizer("tokenizers")), set()

    def encode_bytes(data, encode=vocabulary.encode_bytes):
        callers.add(sys._getframe(2).f_code.co_name)
        return encode(data)

    monkeypatch.setattr(vocabulary, "encode_bytes", encode_bytes)
    made, rng = matcher(grammar=grammar, tokenizer=vocabulary), random.Random(0)
    assert all(random_text(made, rng) for _ in range(8))
    assert callers == {"tokenize_ahead"}


def test_tables_do_not_keep_a_vocabulary_alive(matcher):
    tokenizer = tiny_tokenizer("tokenizers")
    matcher(regex="ab", tokenizer=tokenizer), matcher(regex="ab", tokenizer=tokenizer, end_tokens=[5])
    vocabulary = weakref.ref(vocabulary_of(tokenizer))
    del tokenizer
    gc.collect()
    assert vocabulary() is None


# ---- State ----


@pytest.mark.parametrize("illegal", [[98, 120], [98, EOS], [98, 99, EOS, 99], [len(PIECES)], [-1]])
def test_an_illegal_token_changes_nothing(matcher, illegal):
    made = matcher(regex="a[bd]c")
    made.consume_bytes(b"a")
    with pytest.raises(ValueError, match="does not allow"):
        made.consume(illegal)
    with pytest.raises(ValueError, match="does not allow"):
        made.consume_bytes(b"bx")
    assert allowed(made) == [*b"bd"] and matches(made, "dc")


def test_a_mask_from_before_a_rollback_is_not_given_again(matcher):
    """llguidance would: both texts are in the same state of the same lexeme, after as many others."""
    made = matcher(grammar='start: "x" ("a" N "." | "b" N "!")\nN: /[0-9]+/')
    made.consume(b"xa1")
    assert ord(".") in allowed(made)
    made.rollback(0)
    made.consume(b"xb1")
    assert ord("!") in allowed(made) and ord(".") not in allowed(made)


@pytest.mark.parametrize(
    "setting",
    [
        {"json_schema": {"type": "array", "items": {"anyOf": [{"enum": [" the cat", 12]}, {"$ref": "#"}]}}},
        {"grammar": 'root ::= ("(" root ")" | "[" root "]" | [a-c]+ "c")*'},
        {"grammar": 'root ::= <s> !<s>{0,3} [a-t]{2} <s> " the"'},
        {"grammar": 'root ::= ("a" <s> <[98]> | <[99-100]> "e" | "z" !<s>)*'},
        {"grammar": 'start: ("a" <s> "b" | "c" <[100]> "e" | /[x-z]+/ <s>)*'},
        {"grammar": 'start: ("a" <s> "b" | /[x-z]+/ <s>)*'},
        {"grammar": 'start: (a "!")+\na[stop="c"]: /[ab]*/ \n'},
    ],
)
def test_any_way_to_a_text_gives_the_same_mask(matcher, setting):
    made, rng, tokens = matcher(**setting), random.Random(0), []
    fresh = made.copy()
    for _ in range(300):
        if rng.random() < 0.25:
            del tokens[rng.randint(0, len(tokens)) :]
            made.rollback(len(tokens))
        elif rng.random() < 0.1:
            made = made.copy()
        tokens.append(rng.choice(allowed(made)))
        made.consume(tokens[-1:])
        fresh.restart()
        fresh.consume(tokens)
        assert allowed(made) == allowed(fresh)
