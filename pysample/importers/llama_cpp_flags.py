"""llama.cpp's command line."""

import re
import shlex
from collections.abc import Collection, Iterator, Sequence

from pysample.importers.keys import GRAMMAR, THINKING, Keys, Unsupported
from pysample.importers.values import Options, number, real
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
}

_SETTING_OF = {flag: name for name, flags in FLAGS.items() for flag in flags}
_GPT_OSS = {"temperature": 1.0, "top_p": 1.0, "top_k": 0, "min_p": 0.01}
_SWITCHES: dict[str, Options] = {
    "--ignore-eos": {"ignore_eos": True},
    "--gpt-oss-20b-default": _GPT_OSS,
    "--gpt-oss-120b-default": _GPT_OSS,
}
# These take free text, which may look like a flag.
_TEXT_FLAGS = ("-p", "--prompt", "-sys", "--system-prompt", "-r", "--reverse-prompt", "--in-prefix", "--in-suffix")
_KEYS = Keys(
    "llama.cpp",
    [*_SETTING_OF, "--ignore-eos"],
    {
        **dict.fromkeys(("--grammar-file", "--json-schema-file", "-j", "-jf"), Unsupported(GRAMMAR)),
        "--reasoning-budget": Unsupported(THINKING, ("-1",)),
    },
)
_VARIABLE = re.compile(r"LLAMA_ARG_(TEMPERATURE|TOP_K|TOP_P|MIN_P|(?:REPEAT|PRESENCE|FREQUENCY)_PENALTY)=(.*)")
_ESCAPES = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"'": b"'", b'"': b'"', b"\\": b"\\"}


def request_body(command: str | Sequence[str], keywords: Collection[str]) -> Options:
    """The llama-server request that samples as this command line does."""
    words = _split(command) if isinstance(command, str) else [str(word) for word in command]
    if words[:1] == ["curl"]:
        raise ValueError("this is not a llama.cpp command line: pass the request's JSON without curl")
    # Flags win over variables that are set in front of the command.
    body: Options = {match[1].lower(): match[2] for word in words if (match := _VARIABLE.fullmatch(word))}
    flags = list(_flags(words))
    if words and not (flags or body or re.search(r"llama-(cli|server|completion)(\.exe)?$", words[-1])):
        raise ValueError(f"{command!r} is neither JSON nor a command line with llama.cpp flags, such as '--temp 0.7'")
    for flag, value in flags:
        name = _SETTING_OF.get(flag)
        if name is None:
            _KEYS.check({} if flag in _SWITCHES else {flag: value}, keywords)
            body |= _SWITCHES.get(flag, {})
        elif value is None:
            raise ValueError(f"{flag} needs a value")
        elif name == "sampler_sequence":
            body["samplers"] = parse_sequence(value) if flag == "--samplers" else value
        elif name == "logit_bias":
            body.setdefault(name, []).append(_bias(value))
        elif name == "dry_sequence_breakers":
            text = value if "--no-escape" in words else _unescape(value)
            body[name] = [] if value == "none" else [*body.get(name, []), text]
        else:
            body[name] = number(flag, value, name)
    # The server refuses the first of these out of range and clamps the second. The command line does the opposite.
    if "adaptive_decay" in body:
        body["adaptive_decay"] = min(max(body["adaptive_decay"], 0.0), 0.99)
    if body.get("mirostat", 0) not in (0, 1, 2):
        raise ValueError(f"--mirostat must be 0, 1 or 2, got {body['mirostat']}")
    return body


def _split(command: str) -> list[str]:
    one_line = re.sub(r"[\\^`][ \t]*\r?\n", " ", command)  # As sh, cmd and PowerShell continue a line.
    try:
        # Bash's $'\n' becomes '\n', which llama.cpp unescapes to the same text.
        return shlex.split(one_line.replace(" $'", " '").replace("\xa0", " ").lstrip("\ufeff"), comments=True)
    except ValueError as error:
        raise ValueError(f"cannot split the command line into words: {error}") from None


def _flags(words: list[str]) -> Iterator[tuple[str, str | None]]:
    """Each flag with the word after it, which is its value if it takes one."""
    is_value = False
    for word, following in zip(words, [*words[1:], None], strict=False):
        # Word processors turn -- into a dash. Such a flag is kept here, to be refused as a near miss.
        if is_value or not re.match(r"[-\u2013\u2014]+[A-Za-z]", word):
            is_value = False
            continue
        flag, equals, value = word.partition("=")
        flag = flag.replace("_", "-")
        is_value = not equals and (flag in _SETTING_OF or flag in _TEXT_FLAGS)
        yield flag, value if equals else following


def _bias(text: str) -> tuple[int, float]:
    match = re.fullmatch(r"\s*(\d+)\s*([+-].+)", text)
    if not match:
        raise ValueError(f"--logit-bias takes a token id, a sign and a bias, such as 15043+1 or 2-inf, got {text!r}")
    return int(match[1]), real("the bias in --logit-bias", match[2])


def _unescape(text: str) -> str:
    def character(match: re.Match[bytes]) -> bytes:
        return bytes.fromhex(match[1].decode()) if match[1] else _ESCAPES.get(match[2], match[0])

    return re.sub(rb"\\(?:x([0-9a-fA-F]{2})|(.))", character, text.encode()).decode(errors="replace")
