"""Fuzzes the translation of GBNF with atheris, which takes libFuzzer's flags.

python tests/fuzz/gbnf.py -seed=1 -runs=5000

Any text must load or raise a short ValueError. What loads must have the language of the rules as they were parsed,
before any rewriting or choice of lexemes: it takes what they derive, and they derive what its masks lead to.
"""

import random
import sys
from pathlib import Path

import atheris

sys.path[:0] = [str(Path(__file__).parents[1] / folder) for folder in (".", "grammars")]

with atheris.instrument_imports(include=["pysample"]):
    from pysample.grammars import read_source
    from pysample.grammars.gbnf.nodes import Kind, nodes_under
    from pysample.grammars.gbnf.syntax import parse
    from pysample.grammars.lark import is_lark
    from pysample.grammars.matcher import Matcher
    from pysample.text.vocabulary import vocabulary_of
from importers.tiny_tokenizers import tiny_tokenizer  # noqa: E402
from matching import random_text  # noqa: E402
from tiny_gguf import EOS  # noqa: E402

VOCABULARY = vocabulary_of(tiny_tokenizer("tokenizers"))
LONGEST_ERROR = 300
ITEMS = ['"a"', '"b"', '"ab"', '"aba"', '"é"', '"èa"', "[ab]", "[a-c]", "[bé]", "[è-é]", "root", "x", "y", "x", "y"]
REPEATS = ["", "", "", "", "*", "+", "?", "?", "{2}", "{0,2}", "{2,}"]
SYNTAX = [
    *ITEMS,
    *REPEATS,
    *'()[]"\\^-|.{},#\n\r !<>',
    "::=",
    "\nx ::= ",
    "\\x",
    "\\u",
    "<s>",
    "<[7]>",
    "!<[0-9]>",
    "9",
]


def alternatives(data, depth=0):
    def item():
        is_group = depth < 2 and data.ConsumeIntInRange(0, 4) == 4
        atom = f"({alternatives(data, depth + 1)})" if is_group else data.PickValueInList(ITEMS)
        return atom + data.PickValueInList(REPEATS)

    def sequence():
        return " ".join(item() for _ in range(data.ConsumeIntInRange(0, 3))) or '""'

    return " | ".join(sequence() for _ in range(data.ConsumeIntInRange(1, 3)))


def derived(root, rng):
    """A text of the grammar, or None if the choices made did not lead to one soon."""
    text, pending = "", [root]
    for _ in range(80):
        if not pending:
            return text
        node = pending.pop()
        if node.kind is Kind.TEXT:
            text += node.value
        elif node.kind is Kind.CHARACTERS:
            text += chr(rng.randint(*rng.choice(node.value)))
        elif node.kind is Kind.SEQUENCE:
            pending += reversed(node.parts)
        elif node.kind is Kind.REPEAT:
            least, most = node.value
            pending += node.parts * rng.randint(least, min(least + 2, most or least + 2))
        elif node.parts:
            pending.append(rng.choice(node.parts))
        else:
            return None
    return None


def derives(root, text):
    """By finding every span of the text that each node matches, until no more turn up."""
    nodes = nodes_under(root)
    spans = {node: set() for node in nodes}
    empty = {(start, start) for start in range(len(text) + 1)}

    def joined(firsts, seconds):
        return {(start, stop) for start, middle in firsts for other, stop in seconds if middle == other}

    def spans_of(node):
        if node.kind is Kind.TEXT:
            return {(at, at + len(node.value)) for at in range(len(text)) if text.startswith(node.value, at)}
        if node.kind is Kind.CHARACTERS:
            return {(at, at + 1) for at, sign in enumerate(text) if any(a <= ord(sign) <= b for a, b in node.value)}
        if node.kind is Kind.CHOICE:
            return set().union(*(spans[part] for part in node.parts))
        least, most = node.value or (1, 1)
        found = empty
        for part in node.parts * least:
            found = joined(found, spans[part])
        for _ in range(len(text) if most is None else min(most - least, len(text))):
            found = found | joined(found, spans[node.parts[0]])
        return found

    while True:
        count = sum(map(len, spans.values()))
        for node in nodes:
            spans[node] = spans_of(node)
        if count == sum(map(len, spans.values())):
            return (0, len(text)) in spans[root]


def run(raw):
    data, rng = atheris.FuzzedDataProvider(raw), random.Random(raw)
    if data.ConsumeIntInRange(0, 2) == 2:
        pieces = [data.PickValueInList(SYNTAX) for _ in range(data.ConsumeIntInRange(0, 20))]
        source = f"root ::= {''.join(pieces)}{data.ConsumeUnicode(20)}"
    else:
        source = "\n".join(f"{name} ::= {alternatives(data)}" for name in ("root", "x", "y"))
    try:
        matcher = Matcher("grammar", read_source("grammar", source), VOCABULARY, [EOS])
        if "<" in source or is_lark(source):
            matcher.mask()
            return
    except ValueError as error:
        assert len(str(error)) < LONGEST_ERROR and "\n" not in str(error) and "panic" not in str(error), source
        if "matches no text" in str(error) and "<" not in source:
            assert derived(parse(source, {}.get)["root"], rng) is None, source
        return
    root = parse(source, {}.get)["root"]
    try:
        for text in {derived(root, rng) for _ in range(8)} - {None}:
            matcher.copy().consume([*text.encode(), EOS])
        for text in {random_text(matcher, rng, limit=6) for _ in range(3)} - {None}:
            assert derives(root, text), (source, text)
    except ValueError as error:
        assert "too complex" in str(error), (source, error)


if __name__ == "__main__":
    atheris.Setup([sys.argv[0], "-len_control=0", "-max_len=128", "-timeout=30", *sys.argv[1:]], run)
    atheris.Fuzz()
