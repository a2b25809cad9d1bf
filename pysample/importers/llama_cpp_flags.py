"""llama.cpp's flags, and what they set."""

import re

from pysample.importers.caller import Caller
from pysample.importers.keys import Keys, Unsupported, letters
from pysample.importers.shells import UNKNOWN, as_typed
from pysample.importers.values import Options, fields, kind_of, number, parse_json
from pysample.inputs.spelling import shown
from pysample.settings.stages import parse_sequence

# Each flag that takes a value, under pysample's name for what it sets.
FLAGS: dict[str, tuple[str, ...]] = {
    "sampler_sequence": ("--samplers", "--sampler-seq", "--sampling-seq"),
    "seed": ("--seed", "-s"),
    "logit_bias": ("--logit-bias", "-l"),
    "repeat_penalty": ("--repeat-penalty",),
    "frequency_penalty": ("--frequency-penalty",),
    "presence_penalty": ("--presence-penalty",),
    "repeat_last_n": ("--repeat-last-n",),
    "dry_multiplier": ("--dry-multiplier",),
    "dry_base": ("--dry-base",),
    "dry_allowed_length": ("--dry-allowed-length",),
    "dry_penalty_last_n": ("--dry-penalty-last-n",),
    "dry_sequence_breakers": ("--dry-sequence-breaker",),
    "top_n_sigma": ("--top-n-sigma", "--top-nsigma"),
    "top_k": ("--top-k",),
    "tfs_z": ("--tfs",),
    "typical_p": ("--typical", "--typical-p"),
    "top_p": ("--top-p",),
    "min_p": ("--min-p",),
    "xtc_probability": ("--xtc-probability",),
    "xtc_threshold": ("--xtc-threshold",),
    "temperature": ("--temp", "--temperature"),
    "dynatemp_range": ("--dynatemp-range",),
    "dynatemp_exponent": ("--dynatemp-exp",),
    "mirostat": ("--mirostat",),
    "mirostat_tau": ("--mirostat-ent",),
    "mirostat_eta": ("--mirostat-lr",),
    "adaptive_target": ("--adaptive-target",),
    "adaptive_decay": ("--adaptive-decay",),
    "grammar": ("--grammar",),
    "json_schema": ("--json-schema", "-j"),
    "reasoning_budget": ("--reasoning-budget",),
    "reasoning_message": ("--reasoning-budget-message",),
}
_NOT_NUMBERS = (
    "sampler_sequence",
    "logit_bias",
    "dry_sequence_breakers",
    "grammar",
    "json_schema",
    "reasoning_message",
)
NUMBERS = [name for name in FLAGS if name not in _NOT_NUMBERS]

SETTING_OF = {flag: name for name, flags in FLAGS.items() for flag in flags}
_REQUEST_KEYS = {"reasoning_budget": "reasoning_budget_tokens", "reasoning_message": "reasoning_budget_message"}
_GPT_OSS = {"temperature": 1.0, "top_p": 1.0, "top_k": 0, "min_p": 0.01}
SWITCHES: dict[str, Options] = {
    "--ignore-eos": {"ignore_eos": True},
    "--gpt-oss-20b-default": _GPT_OSS,
    "--gpt-oss-120b-default": _GPT_OSS,
}
FILES = ("--grammar-file", "--json-schema-file", "-jf", "--models-preset", "--env-file")
_KEYS = Keys(
    "llama.cpp",
    SETTING_OF | {"--ignore-eos": "ignore_eos"},
    dict.fromkeys(FILES, Unsupported("an importer opens no file, so pass what it holds")),
    lenient=False,
)
_ESCAPES = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"'": b"'", b'"': b'"', b"\\": b"\\"}


def body_of(flags: list[tuple[str, str | None]], caller: Caller) -> Options:
    """The llama-server request that samples as these flags, each with its value, do."""
    ignored = set(map(letters, caller.ignore))
    flags = [(flag, value) for flag, value in flags if letters(flag) not in ignored]
    _KEYS.take({flag: value for flag, value in flags if flag not in SETTING_OF and flag not in SWITCHES}, caller)
    escapes = [flag != "--no-escape" for flag, _ in flags if flag in ("-e", "--escape", "--no-escape")]
    body: Options = {}
    for flag, value in flags:
        name = SETTING_OF.get(flag)
        if name is None:
            body |= SWITCHES.get(flag, {})
        elif value is None:
            raise ValueError(f"{flag} needs a value")
        elif UNKNOWN in value:
            raise ValueError(f"only a shell knows the value of {flag}, {as_typed(value)}: write it out")
        elif name == "sampler_sequence":
            body["samplers"] = parse_sequence(value) if flag == "--samplers" and ";" not in value else value
        elif name == "logit_bias":
            body.setdefault(name, []).append(_bias(value))
        elif name == "dry_sequence_breakers":
            body.setdefault(name, []).append(value if escapes[-1:] == [False] else unescape(value))
            if value == "none":
                body[name].clear()
        elif name in ("grammar", "json_schema"):  # The last one given holds.
            body |= {"grammar": None, "json_schema": None}
            body[name] = value if name == "grammar" else parse_json(flag, value)
        else:
            body[_REQUEST_KEYS.get(name, name)] = number(flag, value, kind_of(name)) if name in NUMBERS else value
    # The server refuses the first of these out of range and clamps the second. The command line does the opposite.
    if "adaptive_decay" in body:
        body["adaptive_decay"] = min(max(body["adaptive_decay"], 0.0), 0.99)
    if body.get("mirostat", 0) not in (0, 1, 2):
        raise ValueError(f"--mirostat must be 0, 1 or 2, not {shown(body['mirostat'])}")
    return fields("the flags", body)


def _bias(text: str) -> tuple[int, float]:
    match = re.fullmatch(r"\s*(\d+)\s*([+-].+)", text)
    if not match:
        raise ValueError(f"--logit-bias takes an id, a sign and a bias, such as 15043+1 or 2-inf, not {shown(text)}")
    return number("the id in --logit-bias", match[1], int), number("the bias in --logit-bias", match[2])


def unescape(text: str) -> str:
    def character(match: re.Match[bytes]) -> bytes:
        return bytes.fromhex(match[1].decode()) if match[1] else _ESCAPES.get(match[2], match[0])

    return re.sub(rb"\\(?:x([0-9a-fA-F]{2})|(.))", character, text.encode()).decode(errors="replace")
