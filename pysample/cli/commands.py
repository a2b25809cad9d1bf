"""The commands that work on one row of logits. Each docstring is the command's help."""

import json
import math
from argparse import Namespace
from pathlib import Path
from typing import Any

import pysample
from pysample import plots
from pysample.cli import flags
from pysample.cli.logits import parse_numbers, read_row
from pysample.cli.models import open_model
from pysample.cli.row_vocabulary import row_vocabulary
from pysample.grammars import KINDS
from pysample.inputs.values import whole
from pysample.reports.explanation import Explanation, TokenText, token_dict
from pysample.reports.sweeps import Sweep
from pysample.settings import SETTINGS


def sample(args: Namespace) -> None:
    """Draw a token from a row of logits."""
    chain, logits, token_text, _ = _prepare(args)
    separator = f'{{"seed": {chain.seed}, "draws": ['
    for _ in range(args.count):
        drawn = chain.sample_logprobs(logits)
        chain.rewind(1)  # unlike accept=False, this gives the next draw a new coin for XTC
        draw = token_dict(drawn.token, math.exp(drawn.logprob), token_text)
        if args.json:
            print(separator + json.dumps(draw), end="", flush=True)
            separator = ", "
        else:
            print(f"{draw['id']}\t{draw['text']!r}" if token_text else draw["id"], flush=True)
    if args.json:
        print("]}")


def explain(args: Namespace) -> None:
    """Show what each stage of a chain does to a row of logits."""
    chain, logits, token_text, caption = _prepare(args)
    explanation = chain.explain(logits, top=args.top)
    if args.plot:
        _save(plots.plot_stages(chain, logits, token_text), args.plot, caption)
    _print_report(args, explanation, token_text, caption)


def sweep(args: Namespace) -> None:
    """Vary one setting, and show what is left at each value."""
    setting = flags.numeric_setting(args.setting)
    if setting in args:
        raise ValueError(f"{setting} is the setting to vary, so leave its flag out")
    values = parse_numbers(" ".join(args.values))
    if SETTINGS[setting].kind is int:
        values = [whole(setting, value, -math.inf) for value in values]
    chain, logits, token_text, caption = _prepare(args)
    result = pysample.sweep(chain, logits, setting, values, top=args.top)
    if args.plot:
        fuller = pysample.sweep(chain, logits, setting, values, top=100)
        _save(plots.plot_sweep(fuller, token_text), args.plot, caption)
    _print_report(args, result, token_text, caption)


def _prepare(args: Namespace) -> tuple[pysample.SamplerChain, Any, TokenText | None, str]:
    row = read_row(args.logits)
    model = open_model(args.tokenizer) if args.tokenizer else None
    tokenizer = model and model.tokenizer
    if row.texts:
        tokenizer = row_vocabulary(row.texts, needs_end=any(kind in args for kind in KINDS))
    chain = flags.build_chain(args, tokenizer)
    if args.history:
        chain.accept(args.history)
    token_text = row.texts.__getitem__ if row.texts else model.token_text if model else None
    return chain, row.logits, token_text, row.caption


def _print_report(args: Namespace, report: Explanation | Sweep, token_text: TokenText | None, caption: str) -> None:
    if args.json:
        print(json.dumps(report.to_dict(token_text)))
    elif args.markdown:
        print(report.table(token_text).markdown())
    else:
        print(f"{caption}\n\n" if caption else "", report.table(token_text), sep="")


def _save(figure: Any, path: Path, caption: str) -> None:
    if not path.suffix:  # matplotlib would write to another name
        raise ValueError(f"--plot needs a file name with an ending such as .png or .svg, got {str(path)!r}")
    if caption:
        figure.suptitle(caption.replace("\n", " "), fontsize="medium", color="dimgray")
    figure.savefig(path)
