"""Fuzzes the readers of command lines and of request bodies with atheris, which takes libFuzzer's flags.

python tests/fuzz/command_line.py -seed=1 -runs=20000
"""

import json
import sys
from contextlib import suppress
from pathlib import Path

import atheris

sys.path[:0] = [str(Path(__file__).parents[1]), str(Path(__file__).parents[1] / "importers")]

with atheris.instrument_imports(include=["pysample"]):
    from pysample import SamplerChain
    from pysample.importers import llama_cpp, llama_cpp_flags, openai, transformers
from tiny_tokenizers import tiny_tokenizer  # noqa: E402

TOKENIZER = tiny_tokenizer("tokenizers")
TOKENIZER.add_tokens(["<think>", "</think>"])
LONGEST_ERROR = 600

# No piece of these starts a comment, or is a flag that takes the next word as text.
SYNTAX = [
    *" \t\n\r'\"\\^`$%&|;()<>{}=@!*,",
    " \\\n",
    " ^\n",
    " `\n",
    "$'",
    "${",
    "2>&1",
    "\xa0",
    "a",
    "7",
    "C:\\",
    ".exe",
]
WORDS = [" llama-cli ", " -m ", " --jinja ", "export ", "set ", "$env:", "LLAMA_ARG_TOP_P=", " --top-p 0.5 "]
HIDING = [" #", "<#", "#>", "\nREM ", "\necho ", " -p ", *(f" {flags[0]} " for flags in llama_cpp_flags.FLAGS.values())]

INNER = "type name function parameters schema format json regex choice json_object value token bias $ref budget_tokens"
IMPORTERS = [
    (importer, [*module._KEYS._read, *module._KEYS._nests, "tools", "text", "eos_token_id", "rep_pen", "mirostat_tau"])
    for importer, module in [
        (SamplerChain.from_llama_cpp, llama_cpp),
        (SamplerChain.from_openai, openai),
        (SamplerChain.from_transformers, transformers),
    ]
]
SCALARS = [
    None,
    True,
    False,
    0,
    1,
    2,
    -1,
    0.5,
    1e308,
    float("inf"),
    float("nan"),
    2**31,
    2**64,
    10**400,
    "",
    "1",
    "\ud800",
]
SCALARS += [
    "required",
    "function",
    "json_schema",
    "json_object",
    "enabled",
    "top_k",
    "kit",
    "#",
    '["a"]',
    'root ::= "a"',
]


def loaded(importer, source, **keywords):
    """The chain, or None for a refusal. Any other exception is a finding."""
    try:
        return importer(source, tokenizer=TOKENIZER, **keywords)
    except (ValueError, TypeError) as error:
        assert len(str(error)) < LONGEST_ERROR + 150 * str(error).count(" does not "), error
        return None


def text(data, pieces):
    return "".join(data.PickValueInList(pieces) for _ in range(data.ConsumeIntInRange(0, 8)))


def value(data, keys, depth=0):
    kind = data.ConsumeIntInRange(0, 5 if depth < 4 else 3)
    if kind < 4:
        return data.PickValueInList(SCALARS) if kind < 3 else data.ConsumeUnicode(6)
    items = [value(data, keys, depth + 1) for _ in range(data.ConsumeIntInRange(0, 3))]
    return items if kind == 4 else {data.PickValueInList(INNER.split() + keys): item for item in items}


def run(raw):
    data = atheris.FuzzedDataProvider(raw)
    mode = data.ConsumeIntInRange(0, 3)
    if mode == 0:
        pieces = SYNTAX + WORDS
        script = f"{text(data, pieces)} llama-cli {text(data, pieces)} --top-k 7 {text(data, pieces)}"
        chain = loaded(SamplerChain.from_llama_cpp, script)
        assert chain is None or chain.settings["top_k"] == 7, f"a flag was lost in {script!r}"
    elif mode == 1:
        loaded(SamplerChain.from_llama_cpp, text(data, SYNTAX + WORDS + HIDING) + data.ConsumeUnicode(200))
    else:
        importer, keys = data.PickValueInList(IMPORTERS)
        body = {data.PickValueInList(keys): value(data, keys) for _ in range(data.ConsumeIntInRange(1, 4))}
        if chain := loaded(importer, json.dumps(body), strict=data.ConsumeBool()):
            with suppress(ValueError):  # An id may lie outside the row, or every token be banned.
                chain.sample([0.0] * TOKENIZER.get_vocab_size())


if __name__ == "__main__":
    atheris.Setup([sys.argv[0], "-len_control=0", "-max_len=256", "-timeout=20", *sys.argv[1:]], run)
    atheris.Fuzz()
