"""The flags that describe a chain, derived from the settings, and the chain that they describe."""

import argparse
import os
import re
from pathlib import Path
from typing import Any

from pysample import SamplerChain
from pysample.cli import flag_values
from pysample.cli.models import load_generation_config
from pysample.importers.caller import Caller
from pysample.importers.llama_cpp_flags import FLAGS
from pysample.inputs.spelling import did_you_mean
from pysample.settings import BACKENDS, SETTINGS
from pysample.settings.stages import DEFAULT_SEQUENCE

_FORMS: dict[type, dict[str, Any]] = {
    float: {"type": flag_values.number, "metavar": "X"},
    int: {"type": flag_values.integer, "metavar": "N"},
    bool: {"action": argparse.BooleanOptionalAction},
    str: {"metavar": "TEXT"},
    tuple: {"type": flag_values.token_ids, "metavar": "IDS"},
}
# llama.cpp has its own syntax for these, with the flag given once for each entry.
_LLAMA_CPP_FORMS: dict[str, dict[str, Any]] = {
    "logit_bias": {"action": "append", "metavar": "ID+BIAS", "help": "add to a token's logit: 7+1.5, 7-2 or 7-inf"},
    "dry_sequence_breakers": {"action": "append", "metavar": "TEXT", "help": "text that ends a repeat, or 'none'"},
}
_OWN_FORMS: dict[str, dict[str, Any]] = {
    **_LLAMA_CPP_FORMS,
    **dict.fromkeys(("bad_words", "choices"), flag_values.TEXTS),
    **dict.fromkeys(("reasoning_start", "reasoning_end", "reasoning_message"), flag_values.TEXT),
    "grammar_triggers": flag_values.TEXTS | {"help": "the reply is free until this text; give the flag once for each"},
    "penalty_scope": {"metavar": "NAME"},
}
_FILES = {
    "grammar": (["--grammar-file"], flag_values.text_file),
    "json_schema": (["--json-schema-file", "-jf"], flag_values.json_file),
}
_KEYWORDS_AS_FLAGS = {
    r"dry_sequence_breakers=\(\)": "--dry-sequence-breaker none",
    r"strict=False": "--no-strict",
    r"ignore=\[[^\]]*\]": "--ignore KEY",
    r"reasoning_budget=-1": "--reasoning-budget -1",
}


def add_chain_flags(parser: argparse.ArgumentParser) -> None:
    def add(group: Any, name: str, **options: Any) -> None:
        # A flag that is not given stays out of the namespace, so that it overrides nothing that was imported.
        group.add_argument(*_spellings(name), dest=name, default=argparse.SUPPRESS, **options)

    chain = parser.add_argument_group("the chain", "No sampler is on unless it is named here or imported.")
    add(chain, "sampler_sequence", metavar="ORDER", help="the stages in order: 'top_k;top_p;temp', or letters: kpt")
    add(chain, "seed", type=flag_values.integer, metavar="N", help="the seed of the draws (default: random)")
    add(chain, "vocab_size", type=flag_values.integer, metavar="N", help="mask the ids from this one on")
    add(chain, "backend", choices=BACKENDS, help="the C core, or the NumPy reference (default: c)")
    for name, setting in SETTINGS.items():
        has_default = setting.default not in (None, "") and setting.kind not in (tuple, dict, bool)
        help = setting.help.rstrip(".").replace("%", "%%") + (f" (default: {setting.default})" if has_default else "")
        if _OWN_FORMS.get(name) is flag_values.TEXTS:
            help += "; give the flag once for each"
        ways = chain.add_mutually_exclusive_group() if name in _FILES else chain
        add(ways, name, **{"help": help} | (_OWN_FORMS.get(name) or _FORMS[setting.kind]))
        if name in _FILES:
            spellings, read = _FILES[name]
            from_file: dict[str, Any] = {"type": read, "metavar": "FILE", "help": "the same, from a file"}
            ways.add_argument(*spellings, dest=name, default=argparse.SUPPRESS, **from_file)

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
    group.add_argument("--ignore", action="append", metavar="KEY", help="set this key of the source aside")
    group.add_argument("--no-strict", action="store_true", help="set aside every key that the engine would ignore")


def build_chain(args: argparse.Namespace, tokenizer: Any) -> SamplerChain:
    """The chain that the flags describe. `tokenizer` may be None, if no setting is given as text."""
    names = ("sampler_sequence", "seed", "vocab_size", "backend", *SETTINGS)
    options = {name: getattr(args, name) for name in names if name in args} | {"tokenizer": tokenizer}
    for name in _LLAMA_CPP_FORMS.keys() & options.keys():
        options[name] = _read_by_llama_cpp(name, options[name], tokenizer)
    imported: dict[str, Any] = options | {"ignore": args.ignore or (), "strict": not args.no_strict}

    if args.from_llama_cpp is not None:
        source = None if args.from_llama_cpp == "defaults" else _text_or_file(args.from_llama_cpp)
        return SamplerChain.from_llama_cpp(source, **imported)
    if args.from_gguf is not None:
        return SamplerChain.from_gguf(args.from_gguf, **imported)
    if args.from_transformers is not None:
        config = args.from_transformers
        is_model_name = re.fullmatch(r"[\w.-]+(/[\w.-]+)?(?<!\.json)", config) and not os.path.exists(config)
        return SamplerChain.from_transformers(load_generation_config(config) if is_model_name else config, **imported)
    if args.from_openai is not None:
        return SamplerChain.from_openai(_text_or_file(args.from_openai), **imported)
    if args.ignore or args.no_strict:
        raise ValueError("--ignore and --no-strict need a source of settings, such as --from-openai")
    # As from a source with nothing in it, which gives a model that thinks its tags.
    return SamplerChain(**Caller(options, ignore=(), strict=True).combine({}, DEFAULT_SEQUENCE))


def numeric_setting(word: str) -> str:
    """The setting that `word` names, by its own name or by one of its flags."""
    numeric = [name for name, setting in SETTINGS.items() if setting.kind in (int, float)]
    names = {flag[2:].replace("-", "_"): name for name in numeric for flag in _spellings(name)}
    key = word.lower().replace("-", "_")
    if key not in names:
        raise ValueError(f"{word!r} is not a numeric setting.{did_you_mean(key, names)}")
    return names[key]


def in_flag_terms(message: str) -> str:
    """A message, with the Python keywords that it recommends turned into flags."""
    for keyword, flag in _KEYWORDS_AS_FLAGS.items():
        message = re.sub(keyword, flag, message)
    keywords = r"\b(tokenizer|eos_token_ids|reasoning_start|reasoning_end)=(?![\w(\['\"])"
    return re.sub(keywords, lambda keyword: _spellings(keyword[1])[0], message)


def _spellings(name: str) -> list[str]:
    return list(dict.fromkeys([*FLAGS.get(name, ()), "--" + name.replace("_", "-")]))


def _text_or_file(source: str) -> str | bytes:
    is_file = os.path.isfile(source) or (source.lower().endswith(".json") and " " not in source)
    if is_file and not (content := Path(source).read_bytes()).strip():
        raise ValueError(f"{source} is empty")
    return content if is_file else source


def _read_by_llama_cpp(name: str, texts: list[str], tokenizer: Any) -> Any:
    words = [f"{FLAGS[name][0]}={text}" for text in texts]
    dry = float(name == "dry_sequence_breakers")  # breakers are read only when DRY is on
    chain = SamplerChain.from_llama_cpp(words, tokenizer=tokenizer, dry_multiplier=dry)
    return chain.settings.get(name, SETTINGS[name].default)
