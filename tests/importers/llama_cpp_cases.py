"""Settings in llama.cpp's own forms, and the made-up model that both llama.cpp and pysample sample from."""

from pathlib import Path

import numpy as np
from tiny_gguf import EOS, PIECES

RECORDING = Path(__file__).with_name("llama_cpp_importer_tokens.json")
STEPS = 80
COMMON = [PIECES.index(piece) for piece in (b" the", b" cat", b"a", b"b", b"c", b".", b"\n", b".\n", b'":', b"*", b"#")]
A, B, C = COMMON[2:5]
PROMPT = COMMON[0]


def logits_table():
    """A row for each previous token. A few tokens lead every row, so the text repeats itself and meets breakers."""
    rng = np.random.RandomState(0)  # NumPy promises never to change this generator's stream.
    table = rng.normal(0, 1, (len(PIECES), len(PIECES)))
    table[:, [*COMMON, EOS]] += 6
    return table.astype(np.float32)


def draw_tokens(chain):
    table, tokens = logits_table(), [PROMPT]
    chain.accept_prompt(tokens)
    for _ in range(STEPS):
        tokens.append(chain.sample(table[tokens[-1]]))
    return tokens[1:]


DRY = {"dry_multiplier": 3, "dry_allowed_length": 1, "dry_penalty_last_n": 100}
DRY_FLAGS = "--dry-multiplier 3 --dry-allowed-length 1"

# Requests and command lines that need no tokenizer. Each is given the seed 7 unless it has one.
PLAIN = {
    "defaults": {},
    "nulls and other keys": {"temperature": None, "prompt": "Hi", "stop": ["\n"], "stream": True, "n_keep": 4},
    "cuts": {"top_k": 9, "typical_p": 0.9, "top_p": 0.8, "min_p": 0.1, "temperature": 1.4, "min_keep": 3},
    "clamped high": {"top_p": 7, "typical_p": 3, "xtc_probability": 2, "min_p": -1, "top_k": -5, "dynatemp_range": -1},
    "clamped to greedy": {"temperature": -1, "repeat_penalty": 1.5},
    "clamped mirostat": {"mirostat": 5},
    "negative seed": {"seed": -5},
    "penalties": {"repeat_penalty": 1.2, "frequency_penalty": 0.2, "presence_penalty": -0.3, "repeat_last_n": 9},
    "default window": {"frequency_penalty": 0.5},
    "sigma, xtc, dynatemp": {"top_n_sigma": 2, "xtc_probability": 0.5, "dynatemp_range": 0.5, "dynatemp_exponent": 2},
    "samplers as names": {"samplers": ["Temp", "top-k", "nucleus"], "temperature": 2, "repeat_penalty": 2, **DRY},
    "samplers as letters": {"samplers": "tmk", "temperature": 2, "top_p": 0.1},
    "letters that spell a name": {"samplers": "temp", "repeat_penalty": 1.3, "top_k": 2},
    "no samplers": {"samplers": [], "temperature": 0},
    "adaptive-p not listed": {"adaptive_target": 0.2},
    "adaptive-p listed first": {"samplers": ["adaptive_p", "min_p"], "adaptive_target": 0.2, "adaptive_decay": 0.5},
    "mirostat 1": {"mirostat": 1, "mirostat_tau": 2, "top_k": 1, "repeat_penalty": 2, "dynatemp_range": 0.7, **DRY},
    "mirostat 2": {
        "mirostat": 2,
        "mirostat_eta": 0.3,
        "samplers": "ka",
        "adaptive_target": 0.2,
        "logit_bias": [[C, 1]],
    },
    "bias pairs add up": {"logit_bias": [[C, 1], [C, 0.5], [B, False]]},
    "bias object": {"logit_bias": {str(C): 1.5, str(B): False}},
    "flags": "-c 256 --temp 1.3 --top_k 8 --top-p 0.9 --min-p 0.01 --typical 0.95 -p --temp --temp 1.6 -s 11",
    "penalty flags": "--repeat-penalty 1.3 --repeat-last-n 5 --presence-penalty -0.5 --frequency-penalty 0.1",
    "newer flags": "--top-nsigma 2 --xtc-probability 0.4 --xtc-threshold 0.15 --dynatemp-range 0.6 --dynatemp-exp 0.5",
    "bias flags": f"-l {A}+2 --logit-bias {B}-inf -l {A}-0.5",
    "samplers flag": "--samplers 'temperature;min_p' --temp 3 --top-k 1",
    "letters flag": "--sampling-seq kta --adaptive-target 0.3 --adaptive-decay 4",
    "mirostat flags": "--mirostat 2 --mirostat-lr 0.5 --mirostat-ent 2.5",
    "no breakers": f"{DRY_FLAGS} --dry-base 0.5 --dry-sequence-breaker : --dry-sequence-breaker none",
}

WITH_TEXT = {
    "default breakers": DRY,
    "breakers across tokens": {**DRY, "dry_sequence_breakers": ["ab", "t c", "at.", "\n#", "é"]},
    "long breakers": {**DRY, "dry_base": 3, "dry_sequence_breakers": ["e cat", "abc", " the the", "#*"]},
    "breaker flags": rf"{DRY_FLAGS} --dry-sequence-breaker '\n' --dry-sequence-breaker '\x61c' --dry-penalty-last-n 30",
    "bias text in pairs": {"logit_bias": [[" the cat", -2], [str(A), 5], ["</s>", 4]]},
    "bias text in an object": {"logit_bias": {"bccb": 0.4, " cat": False}},
    "ignore_eos": {"ignore_eos": True, "logit_bias": [[EOS, 5]]},
    "ignore-eos flag": "--ignore-eos",
}

# The general.sampling.* keys of a model file, and its suppressed tokens.
STORED = {
    "empty file": ({}, []),
    "stored cuts": ({"temp": 1.3, "top_k": 8, "top_p": 0.9, "min_p": 0.1}, [A, C, 99999]),
    "stored order": ({"sequence": "temp;xtc;penalties;top_k", "xtc_probability": 0.5, "xtc_threshold": 0.2}, []),
    "stored penalties": ({"penalty_last_n": 6, "penalty_repeat": 1.4}, []),
    "stored mirostat": ({"mirostat": 2, "mirostat_tau": 2.5, "mirostat_eta": 0.3, "top_k": 1}, [B]),
}


def seeded(source):
    return f"--seed 7 {source}" if isinstance(source, str) else {"seed": 7, **source}


def storing(settings, suppressed=()):
    """The `extra` of `write_tiny_gguf` that stores these."""

    def store(writer):
        for key, value in settings.items():
            getattr(writer, f"add_sampling_{key}")(value)
        if suppressed:
            writer.add_array("tokenizer.ggml.suppress_tokens", suppressed)

    return store
