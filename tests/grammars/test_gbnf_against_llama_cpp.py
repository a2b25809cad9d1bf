"""Real llama.cpp and the Matcher read the same grammars, and must allow the same tokens at every step."""

import os
import random

import pytest
from matching import allowed, takes
from tiny_gguf import stored_form

llama_cpp = pytest.importorskip("llama_cpp")
gguf = pytest.importorskip("gguf")

GRAMMARS = int(os.environ.get("PYSAMPLE_RANDOM_GRAMMARS", 100))  # llama.cpp takes hours over seed 302

# Every character used here is a token, since llama.cpp only guesses at part of one. é and è share their first byte.
MERGES = [(b"\xc3", b"\xa9"), (b"\xc3", b"\xa8"), (b"a", b"b"), (b"a", b"a"), (b"ab", b"c"), (b"b", b"\xc3\xa9")]
MERGES += [(b"\xe6", b"\x97"), (b"\xe6\x97", b"\xa5"), (b"c", b"a"), (b"b", b"b")]
PIECES = [bytes([byte]) for byte in range(256)] + [a + b for a, b in MERGES] + [b"<think>", b"<|x|>", b"</s>"]
THINK, CONTROL, END = range(len(PIECES) - 3, len(PIECES))
LETTERS = "aaabbcéè日"
WORDS = [PIECES.index(word.encode()) for word in [*"abcéè日z\n", "ab", "aa", "abc", "bé", "ca", "bb", "<think>"]]
REFERENCES = ["<think>", "<|x|>", "<[258]>", "<[258-259]>", f"<[259,{THINK}-{CONTROL}]>", "!<think>", "!<[122,258]>"]


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    writer = gguf.GGUFWriter(path := tmp_path_factory.mktemp("vocabulary") / "vocabulary.gguf", "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([stored_form(piece) for piece in PIECES])
    kinds = gguf.TokenType
    writer.add_token_types([kinds.NORMAL] * THINK + [kinds.USER_DEFINED, kinds.CONTROL, kinds.CONTROL])
    writer.add_token_merges([f"{stored_form(a)} {stored_form(b)}" for a, b in MERGES])
    writer.add_bos_token_id(END)
    writer.add_eos_token_id(END)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return llama_cpp.Llama(str(path), vocab_only=True, verbose=False)


class Peer:
    def __init__(self, llama, grammar):
        vocabulary = llama_cpp.llama_model_get_vocab(llama.model)
        self.sampler = llama_cpp.llama_sampler_init_grammar(vocabulary, grammar.encode(), b"root")

    def allowed(self, tokens):
        data = (llama_cpp.llama_token_data * len(tokens))(*((token, 0, 0) for token in tokens))
        llama_cpp.llama_sampler_apply(self.sampler, llama_cpp.llama_token_data_array(data, len(tokens), -1, False))
        return [entry.id for entry in data if entry.logit == 0]

    def __del__(self):
        if self.sampler:
            llama_cpp.llama_sampler_free(self.sampler)


def random_grammar(rng, references):
    """Each rule's first alternative names only later rules, so all can end: llama.cpp would walk into a dead end."""
    names = ["root", "x", "y-1", "Z"][: rng.randint(1, 4)]

    def item(usable, depth):
        match rng.choice(["text"] * 3 + ["class"] * 2 + ["rule"] * 4 + ["group"] + ["token"] * bool(references)):
            case "rule" if usable:
                atom = rng.choice(usable)
            case "group" if depth < 2:
                atom = f"({' | '.join(sequence(usable, depth + 1) for _ in range(rng.randint(1, 3)))})"
            case "class":
                atom = rng.choice(["[ab]", "[a-c]", "[^a]", "[^éb]", "[è-日]", r"[\u00e9c]", "."])
            case "token":
                atom = rng.choice(references)
            case _:
                atom = '"' + "".join(rng.choices(LETTERS, k=rng.randint(1, 3))) + '"'
        return atom + rng.choice([""] * 8 + ["*", "+", "+", "?", "?", "{2}", "{0,2}", "{1,3}", "{2,}"])

    def sequence(usable, depth=0):
        return " ".join(item(usable, depth) for _ in range(rng.choice([0, 1, 1, 2, 2, 2, 3, 3]))) or '""'

    def rule(index):
        # llama.cpp keeps a stack for each way to read a text, and freer recursion than this can take it hours.
        recursive = [
            f'"{letter}" {item([], 2) * rng.randint(0, 1)} {rng.choice(names)} {sequence([], 2)}'
            for letter in rng.sample("bcé", rng.randint(0, 2))
        ]
        return f"{names[index]} ::= {' | '.join([sequence(names[index + 1 :]), *recursive])}"

    return "\n".join(map(rule, range(len(names))))


def compare_a_walk(ours, peer, candidates, rng, steps):
    walk = []
    for _ in range(steps):
        expected = peer.allowed(candidates)
        assert [token for token in candidates if takes(ours, [token])] == expected, walk
        mask = allowed(ours)
        # Forced text has one spelling in the mask, and any in consume. One reading of several may have such text.
        if len(mask) > 1 and len(ours._parsers) == 1:
            assert [token for token in candidates if token in mask] == expected, walk
        assert all(token in expected for token in mask if token in candidates) and takes(ours, mask[:1]), walk
        if not (onward := [token for token in expected if token != END]):
            return
        walk.append(rng.choice(onward))
        ours.consume(walk[-1:])
        llama_cpp.llama_sampler_accept(peer.sampler, walk[-1])


@pytest.mark.parametrize("with_tokens", [False, True])
def test_random_grammars(matcher, llama, with_tokens):
    compared = 0
    for seed in range(GRAMMARS):
        rng = random.Random(seed)
        grammar = random_grammar(rng, rng.sample(REFERENCES, 2) if with_tokens else [])
        if not Peer(llama, grammar).sampler:  # left recursion, or a repeat of what may be empty
            continue
        compared += 1
        # A control token that no rule names is text to llama.cpp alone.
        candidates = [*WORDS, END] + [CONTROL] * ("<|x|>" in grammar or f"-{CONTROL}" in grammar)
        try:
            ours = matcher(grammar=grammar, tokenizer=llama, end_tokens=[END])
            for _ in range(3):
                ours.rollback(0)
                compare_a_walk(ours, Peer(llama, grammar), candidates, rng, steps=7)
        except (AssertionError, ValueError) as error:
            error.add_note(f"Seed {seed}:\n{grammar}")
            raise
    assert compared > GRAMMARS / 2


SYNTAX = [
    *(f"root ::= {body}" for body in [
        r'"\x61\u00e9\U000065e5\n"', r'"\a"', r'"\x6"', r'"\-\[\]\"\\" | "a"', r"[\^a]", '"a', "[a", "[a-", "[a-]",
        "[-a]", "[a-c-é]", r"[a\-c]", "[c-ab]", "[]a]", '[] "a"', '[^] "a"', "[^^]", "[^-a]", '""*', "[]+", '"a" ""?',
        '() "a"', '"a"{0}', '"a"{0}*', '"a"{2}{2}', '"ab"+?', '"a"{ 1 , 2 } "b"', '"a"{,2}', '"a"{2,1}',
        '"a"{1,2001}', '"a"{2001}', '"a"{}', '"a"{1', '* "a"', '| "a"', '"a" |', '"a" |\n "b"', '"a"\n | "b"',
        '("a"\n | "b"\n)', '("a" # )\n "b")', '"#" # "b"\n', '\n\n"a"', '("a"', '"a")', '"a"\n*', '("a"\n*)',
        '"a"\rx ::= "b"', '"a"\r\nroot ::= "b"', '"a" x ::= "b"', "x", '"a"\nx ::= y', 'a_b\na_b ::= "a"', "'a'",
        '"\n"', '1-\n1- ::= "a"', "<[97", "<[]>", "<[98-97]>", "<[97,]>", "<[ 97]>", "<[99999999999]>", "<nothing>",
        '!"a"', "! <think>", "<think", '<[97]> | <[5000]> "b"', '"a" | </s>', "!</s>", "", '"a";', '"a" .',
    ]),
    'x ::= "a"', '# root ::= "b"\n\t root\t::= "a"', 'root\n::= "a"', 'root := "a"', 'Root ::= "a"',
]  # fmt: skip


@pytest.mark.parametrize("grammar", SYNTAX)
def test_corners_of_the_syntax(matcher, llama, grammar):
    if not Peer(llama, grammar).sampler:
        with pytest.raises(ValueError, match="grammar"):
            matcher(grammar=grammar, tokenizer=llama, end_tokens=[END])
    else:
        for seed in range(3):
            ours = matcher(grammar=grammar, tokenizer=llama, end_tokens=[END])
            compare_a_walk(ours, Peer(llama, grammar), [*WORDS, *b'-^]["\\#', END], random.Random(seed), steps=6)
