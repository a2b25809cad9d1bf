"""The commands and their arguments."""

import argparse
import re
import shutil
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from pysample.cli import commands, flag_values, flags
from pysample.cli.generate import generate
from pysample.inputs.spelling import did_you_mean

_LOGITS_HELP = "numbers, a .npy or JSON file, or - for JSON on standard input (default: a built-in example)"
_MODEL_HELP = "a Hugging Face model, its folder, or a GGUF file"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        # Left alone, argparse takes -inf, -1e3 and -1,2 for flags.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf|nan)", re.IGNORECASE)

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """The parsed arguments, with the function that carries out the command in `run`."""
    parser = _Parser(
        prog="pysample",
        description="Sample tokens from logits, and see what each sampler does.",
        epilog="Try: pysample explain --top-k 40 --top-p 0.95 --min-p 0.05 --temp 0.8",
    )
    parser.add_argument("--version", action="version", version=f"pysample {version('pysample')}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for run, add_arguments in _COMMANDS.items():
        command = subparsers.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        command.set_defaults(run=run)
        add_arguments(command)
        flags.add_chain_flags(command)

    name, *rest = argv or ["--help"]
    if name in ("-h", "--help", "--version"):
        parser.parse_args([name])
    if name not in subparsers.choices:
        hint = did_you_mean(name, subparsers.choices) or f" Start with one of {', '.join(subparsers.choices)}."
        raise ValueError(f"{name!r} is not a command.{hint}")

    command = subparsers.choices[name]
    args, unknown = command.parse_known_intermixed_args([_with_hyphens(word) for word in rest])
    if unknown:
        flag = unknown[0].partition("=")[0]
        hint = did_you_mean(flag, command._option_string_actions) or f" See 'pysample {name} --help'."
        raise ValueError(f"unknown argument {flag!r}.{hint}")
    return args


def _with_hyphens(word: str) -> str:
    """Like llama.cpp, take --top_k for --top-k."""
    return re.sub(r"^--[\w-]+(?==|$)", lambda flag: flag[0].replace("_", "-"), word)


def _count(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"expected a whole number from {least} up, got {text!r}")
        return int(text)

    return parse


def _add_row_arguments(parser: argparse.ArgumentParser) -> Any:
    parser.add_argument(
        "--history", type=flag_values.token_ids, metavar="IDS", help="the reply so far, for penalties and grammars"
    )
    parser.add_argument("--tokenizer", metavar="NAME", help=f"{_MODEL_HELP}, for text and grammars")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    return formats


def _add_report_arguments(parser: argparse.ArgumentParser) -> None:
    _add_row_arguments(parser).add_argument("--markdown", action="store_true", help="print the table as Markdown")
    fitting = 3 if shutil.get_terminal_size((100, 24)).columns >= 100 else 2
    parser.add_argument(
        "--top", type=_count(0), default=fitting, metavar="N", help=f"leading tokens to show (default: {fitting})"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw a picture: .png, .svg or .pdf")


def _sample_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [LOGITS ...] [options]"
    parser.add_argument("logits", nargs="*", metavar="LOGITS", help=_LOGITS_HELP)
    parser.add_argument("-n", "--count", type=_count(1), default=1, metavar="N", help="independent draws (default: 1)")
    _add_row_arguments(parser)


def _explain_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [LOGITS ...] [options]"
    parser.add_argument("logits", nargs="*", metavar="LOGITS", help=_LOGITS_HELP)
    _add_report_arguments(parser)


def _sweep_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s SETTING VALUE ... [--logits LOGITS ...] [options]"
    parser.add_argument("setting", metavar="SETTING", help="the setting to vary, such as top_p or temp")
    parser.add_argument("values", nargs="+", metavar="VALUE", help="its values, such as 0.5 0.9 0.95")
    parser.add_argument("--logits", nargs="+", default=[], help=_LOGITS_HELP)
    _add_report_arguments(parser)


def _generate_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --model NAME PROMPT [options]"
    parser.add_argument("prompt", metavar="PROMPT", help="the message to answer, or the text to continue")
    parser.add_argument("-m", "--model", required=True, metavar="NAME", help=_MODEL_HELP)
    parser.add_argument(
        *("-n", "--max-new-tokens", "--n-predict"),
        type=_count(1),
        default=128,
        metavar="N",
        help="the most tokens to generate (default: 128)",
    )
    parser.add_argument("--raw", action="store_true", help="continue the prompt as it is, without the chat template")
    parser.add_argument(
        "--stop", "-r", "--reverse-prompt", **flag_values.TEXTS, help="end at this text; may be repeated"
    )
    parser.add_argument("--banned-strings", **flag_values.TEXTS, help="never write this text; may be repeated")
    parser.add_argument(
        "--stop-on-loop",
        type=_count(1),
        nargs=2,
        metavar=("LONGEST", "TIMES"),
        help="end when a block of at most LONGEST tokens has come TIMES times in a row",
    )
    parser.add_argument(
        "--draft", choices=["lookup"], help="guess from earlier text, which is quicker where it repeats"
    )


_COMMANDS = {
    commands.sample: _sample_arguments,
    commands.explain: _explain_arguments,
    commands.sweep: _sweep_arguments,
    generate: _generate_arguments,
}
