"""The time to import a request: ordinary bodies, and the costliest that fit in a megabyte, under a cap on memory."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, product
from pathlib import Path
from string import ascii_lowercase
from time import perf_counter
from typing import Any

from bench import report
from bench.timing import call_job, race
from pysample import SamplerChain

ORDINARY_MICROSECONDS, WORST_SECONDS = 200, 0.5
MEGABYTE, MEMORY_CAP = 10**6, 2**29

llama_cpp, openai, transformers = SamplerChain.from_llama_cpp, SamplerChain.from_openai, SamplerChain.from_transformers
Case = tuple[Callable[..., SamplerChain], Any]

CHAT = {"model": "m", "messages": [{"role": "user", "content": "Tell me a story."}], "stream": True, "max_tokens": 200}
SLIDERS = {"temperature": 0.9, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "repeat_penalty": 1.1, "repeat_last_n": 512}
DRY = {"dry_multiplier": 0.8, "dry_base": 1.75, "dry_allowed_length": 2, "dry_penalty_last_n": -1}
FRONT_END = {
    **dict.fromkeys(["top_a", "skew", "nsigma", "top_n_sigma", "smoothing_factor", "min_tokens", "min_keep"], 0),
    **dict.fromkeys(["mirostat", "mirostat_mode", "xtc_probability", "frequency_penalty", "presence_penalty"], 0),
    **dict.fromkeys(["typical", "typical_p", "tfs", "tfs_z", "smoothing_curve", "rep_pen_slope", "guidance_scale"], 1),
    **{"rep_pen": 1.1, "repetition_penalty": 1.1, "rep_pen_range": 512, "mirostat_tau": 5, "mirostat_eta": 0.1},
    **{"seed": -1, "sampler_seed": -1, "ignore_eos": False, "ban_eos_token": False, "custom_token_bans": ""},
    **{"banned_strings": [], "logit_bias": [], "grammar": "", "stop": ["\n\n"], "truncation_length": 8192},
    "samplers": ["penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"],
}
ORDINARY: dict[str, Case] = {
    "OpenAI chat": (openai, CHAT | {"temperature": 0.7, "top_p": 0.9, "presence_penalty": 0.5, "seed": 1}),
    "llama-server": (llama_cpp, CHAT | SLIDERS),
    "llama-server, DRY": (llama_cpp, CHAT | SLIDERS | DRY),
    "a front end's 50 keys, DRY": (llama_cpp, CHAT | SLIDERS | DRY | FRONT_END),
    "generation config": (transformers, {"do_sample": True, "temperature": 0.6, "top_p": 0.9, "eos_token_id": [0, 2]}),
}


def filled(start: str, item: str, end: str, most: int = MEGABYTE) -> str:
    """JSON text of up to a megabyte. Each # in `item` becomes its number."""
    items, size = [], len(start + end)
    for number in count():
        size += len(text := item.replace("#", str(number))) + 1
        if size > MEGABYTE or number == most:
            break
        items.append(text)
    return start + ",".join(items) + end


def costly() -> Iterator[tuple[str, Case]]:
    near = {f"re{''.join(middle)}_petitiony": 0 for middle in list(product(ascii_lowercase, repeat=3))[:1000]}
    dry = '{"dry_multiplier":1,"dry_sequence_breakers":['
    yield "unknown keys", (openai, filled("{", '"k#":1', "}"))
    yield "1,000 near misses", (openai, json.dumps(near))
    yield "1,000 details", (openai, filled("{", '"dry_base#":3', "}", 1000))
    yield "nested objects", (openai, filled('{"a":[', '{"k#":[1]}', "]}", 33_000))
    yield "empty lists", (openai, filled('{"messages":[', "[[[[]]]]", "]}"))
    yield "not JSON", (llama_cpp, "a " * (MEGABYTE // 2))
    yield "a long script", (llama_cpp, "llama-cli " + "-l 1+1''  " * 4600)
    yield "short words", (llama_cpp, "x.exe " + "a " * 32_000)
    yield "unknown flags", (llama_cpp, ";".join(f"x --repetition{i:x}y" for i in range(500)))
    yield "biases by id", (openai, filled('{"logit_bias":{', '"#":1', "}}"))
    yield "bias pairs", (llama_cpp, filled('{"logit_bias":[', "[#,1]", "]}"))
    yield "one bias, repeated", (llama_cpp, filled('{"logit_bias":[', "[1.0,1]", "]}"))
    yield "biases by text", (llama_cpp, filled('{"logit_bias":[', '["</s>#, and so on, and so on",1]', "]}", 2000))
    yield "allowed ids", (openai, filled('{"allowed_token_ids":[', "#", "]}"))
    yield "ids as text", (openai, filled('{"stop_token_ids":[', '"1."', "]}", 2**17))
    yield "bad words", (openai, filled('{"bad_words":[', '"word number # of many words"', "]}", 2000))
    yield "bad words by id", (transformers, filled('{"bad_words_ids":[', "[#]", "]}"))
    yield "one bad word, repeated", (transformers, filled('{"bad_words_ids":[', "[1]", "]}", 2**17))
    yield "sequence biases", (transformers, filled('{"sequence_bias":[', "[[#],1]", "]}"))
    yield "suppressed ids", (transformers, filled('{"suppress_tokens":[', "#", "]}"))
    yield "text breakers", (llama_cpp, filled(dry, '"e the # and the rest of a long text"', "]}", 64))
    yield "breakers by id", (llama_cpp, filled(dry, "#", "]}", 2**17))
    yield "choices", (openai, filled('{"structured_outputs":{"choice":[', '"#"', "]}}"))
    yield "regex", (openai, '{"structured_outputs":{"regex":"((a{1,999}){1,999}){1,999}"}}')
    yield "schema", (llama_cpp, filled('{"json_schema":{"properties":{', '"#":{}', "}}}"))
    tool = '{"name":"f#","parameters":{"properties":{"a":{"type":"integer","minimum":#}}}}'
    yield "tools", (openai, filled('{"tool_choice":"required","tools":[', tool, "]}", 1000))
    yield "GBNF", (llama_cpp, json.dumps({"grammar": "root ::= " + "[a-z]{1,999} " * 70_000}))


def cap_memory() -> str:
    if sys.platform != "linux":
        return "no cap on memory"
    import resource

    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + MEMORY_CAP, resource.getrlimit(resource.RLIMIT_AS)[1]))
    return f"{MEMORY_CAP >> 20} MiB to spare"


def main() -> None:
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a model's name")
    tokenizer = Tokenizer.from_pretrained(parser.parse_args().tokenizer)

    jobs = {
        name: call_job(partial(importer, json.dumps(body), tokenizer=tokenizer), 50)
        for name, (importer, body) in ORDINARY.items()
    }
    rows = [
        {"body": name, "µs": spent, "goal": "met" if spent < ORDINARY_MICROSECONDS else "MISSED"}
        for name, spent in race(jobs, 5).items()
    ]
    report.show("From JSON text to a chain, once the tokenizer has been seen", rows)

    llama_cpp({"json_schema": {}, "logit_bias": {"</s>": 1}}, tokenizer=tokenizer)
    cap, rows = cap_memory(), []
    for name, (importer, text) in costly():
        started, outcome = perf_counter(), "loads"
        try:
            importer(text, tokenizer=tokenizer)
        except (ValueError, TypeError) as error:
            outcome = str(error)[:50]
        spent = perf_counter() - started
        goal = "met" if spent < WORST_SECONDS else "MISSED"
        rows.append({"body": name, "kB": len(text) // 1000, "ms": 1000 * spent, "outcome": outcome, "goal": goal})
    report.show(f"Costly bodies, with {cap}", rows)


if __name__ == "__main__":
    main()
