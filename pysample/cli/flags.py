"""The flags that describe a chain, derived from the settings, and the chain that they describe."""

import argparse
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pysample import SamplerChain
from pysample.cli.logits import parse_number, parse_numbers
from pysample.cli.models import load_generation_config
from pysample.importers.llama_cpp_flags import FLAGS
from pysample.inputs.spelling import did_you_mean
from pysample.settings import BACKENDS, SETTINGS


def add_chain_flags(parser: argparse.ArgumentParser) -> None:
    def add(group: Any, name: str, **options: Any) -> None:
        # A flag that is not given stays out of the namespace, so that it overrides nothing that was imported.
        group.add_argument(*_spellings(name), dest=name, default=argparse.SUPPRESS, **options)

    chain = parser.add_argument_group("the chain", "No sampler is on unless it is named here or imported.")
    add(chain, "sampler_sequence", metavar="ORDER", help="the stages in order: 'top_k;top_p;temp', or letters: kpt")
    add(chain, "seed", type=_integer, metavar="N", help="the seed of the draws (default: random)")
    add(chain, "vocab_size", type=_integer, metavar="N", help="mask the ids from this one on")
    add(chain, "backend", choices=BACKENDS, help="the C core, or the NumPy reference (default: c)")
    for name, setting in SETTINGS.items():
        shown = "" if setting.default is None or setting.kind in (tuple, dict) else f" (default: {setting.default})"
        described = {"help": setting.help.rstrip(".").replace("%", "%%") + shown}
        add(chain, name, **described | (_TEXT_FORMS.get(name) or _FORMS[setting.kind]))

    group = parser.add_argument_group("another engine's settings", "Its order and defaults too. Flags above win.")
    sources = group.add_mutually_exclusive_group()
    sources.add_argument(
        "--from-llama-cpp", metavar="SOURCE", help="'defaults', a quoted command line, or a request body or its file"
    )
    sources.add_argument("--from-gguf", metavar="FILE", help="the settings stored in a GGUF model")
    sources.add_argument(
        "--from-transformers", metavar="SOURCE", help="a model's name or folder, or its config as JSON"
    )
    sources.add_argument("--from-openai", metavar="SOURCE", help="an OpenAI or vLLM request body, or its file")


def build_chain(args: argparse.Namespace, tokenizer: Any, **overrides: Any) -> SamplerChain:
    """The chain that the flags describe. `tokenizer` may be None, if no setting is given as text."""
    names = ("sampler_sequence", "seed", "vocab_size", "backend", *SETTINGS)
    options = {name: getattr(args, name) for name in names if name in args} | overrides
    for name in _TEXT_FORMS.keys() & options.keys():
        options[name] = _as_llama_cpp_reads(name, options[name], tokenizer)
    if options.get("min_tokens") and tokenizer is not None and tokenizer.eos_token_id is not None:
        options.setdefault("eos_token_ids", [tokenizer.eos_token_id])

    if args.from_llama_cpp is not None:
        source = None if args.from_llama_cpp == "defaults" else _text_or_file(args.from_llama_cpp)
        return SamplerChain.from_llama_cpp(source, tokenizer=tokenizer, **options)
    if args.from_gguf is not None:
        return SamplerChain.from_gguf(args.from_gguf, tokenizer=tokenizer, **options)
    if args.from_transformers is not None:
        config = args.from_transformers
        is_model_name = re.fullmatch(r"[\w.-]+(/[\w.-]+)?(?<!\.json)", config) and not os.path.exists(config)
        return SamplerChain.from_transformers(load_generation_config(config) if is_model_name else config, **options)
    if args.from_openai is not None:
        return SamplerChain.from_openai(_text_or_file(args.from_openai), tokenizer=tokenizer, **options)
    return SamplerChain(**options)


def numeric_setting(word: str) -> str:
    """The setting that `word` names, by its own name or by one of its flags."""
    numeric = [name for name, setting in SETTINGS.items() if setting.kind in (int, float)]
    names = {flag[2:].replace("-", "_"): name for name in numeric for flag in _spellings(name)}
    key = word.lower().replace("-", "_")
    if key not in names:
        raise ValueError(f"{word!r} is not a numeric setting.{did_you_mean(key, names)}")
    return names[key]


def in_flag_terms(message: str) -> str:
    """An importer's message, with the Python keywords that it recommends turned into flags."""
    message = message.replace("dry_sequence_breakers=()", "--dry-sequence-breaker none")
    return re.sub(r"\b(tokenizer|eos_token_ids)=(?![\w(\[])", lambda keyword: _spellings(keyword[1])[0], message)


def whole(number: float) -> int:
    if not number.is_integer():
        raise ValueError(f"{number:g} is not a whole number")
    return int(number)


def _spellings(name: str) -> list[str]:
    return list(dict.fromkeys([*FLAGS.get(name, ()), "--" + name.replace("_", "-")]))


def _as_llama_cpp_reads(name: str, texts: list[str], tokenizer: Any) -> Any:
    words = [f"{FLAGS[name][0]}={text}" for text in texts]
    dry = float(name == "dry_sequence_breakers")  # breakers become ids only when DRY is on
    chain = SamplerChain.from_llama_cpp(words, tokenizer=tokenizer, dry_multiplier=dry)
    return dict(chain.settings).get(name, SETTINGS[name].default)


def _text_or_file(source: str) -> str | bytes:
    is_file = os.path.isfile(source) or (source.lower().endswith(".json") and " " not in source)
    return Path(source).read_bytes() if is_file else source


def _flag_type(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """Let argparse show the parser's own message, which it drops from a ValueError."""

    def checked(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return checked


@_flag_type
def _integer(text: str) -> int:
    return int(text) if text.isdecimal() else whole(parse_number(text))  # a float would round a long seed


@_flag_type
def token_ids(text: str) -> Any:
    return json.loads(text) if text.count("[") > 1 else [whole(number) for number in parse_numbers(text)]


_FORMS: dict[type, dict[str, Any]] = {
    float: {"type": _flag_type(parse_number), "metavar": "X"},
    int: {"type": _integer, "metavar": "N"},
    bool: {"action": argparse.BooleanOptionalAction},
    str: {"metavar": "NAME"},
    tuple: {"type": token_ids, "metavar": "IDS"},
}
# llama.cpp has its own syntax for these, with the flag given once for each entry.
_TEXT_FORMS: dict[str, dict[str, Any]] = {
    "logit_bias": {"action": "append", "metavar": "ID+BIAS", "help": "add to a token's logit: 7+1.5, 7-2 or 7-inf"},
    "dry_sequence_breakers": {"action": "append", "metavar": "TEXT", "help": "text that ends a repeat, or 'none'"},
}
