"""Finding llama.cpp's flags in a command line or a script. What might hide one raises."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from pysample.importers.caller import Caller
from pysample.importers.keys import MAX_KEYS, letters
from pysample.importers.llama_cpp_flags import FILES, FLAGS, SETTING_OF, SWITCHES, body_of
from pysample.importers.shells import UNKNOWN, Commands, as_typed, shells_for
from pysample.importers.values import Options
from pysample.inputs.spelling import shown
from pysample.settings.stages import parse_sequence

_MAX_CHARACTERS, _MAX_WORDS, _MAX_COMMANDS = 2**16, 10_000, 500

# The flag that each variable, less its LLAMA_ARG_, stands for.
_VARIABLES = {
    **{name.upper(): FLAGS[name][0] for name in ("temperature", "top_k", "top_p", "min_p")},
    **{name.upper(): FLAGS[name][0] for name in ("repeat_penalty", "presence_penalty", "frequency_penalty")},
    "THINK_BUDGET_MESSAGE": "--reasoning-budget-message",
    "THINK_BUDGET": "--reasoning-budget",
    "MODELS_PRESET": "--models-preset",
}
_VARIABLE = re.compile(rf"(?s)(?:\$env:|--env=)?LLAMA_ARG_({'|'.join(_VARIABLES)})=(.*)")

_PROGRAM = re.compile(
    r"(?i)(?:(?:^|[/\\]|%~dp0)llama(?:-(?:\w+-)?cli|-server|-completion|file|\.cpp:[\w.-]+)"
    r"|[/\\](?:main|server))(?:\.exe)?$"
)
_FLAG = re.compile(r"[-\u2010-\u2015\u2212]+[A-Za-z]")  # Word processors turn -- into a dash: that is a near miss.
_LONG_FLAGS = "|".join(flag.replace("-", "[-_]") for flag in (*SETTING_OF, *SWITCHES, *FILES) if flag[1] == "-")
_SAMPLING = re.compile(
    rf"(?<![\w-])(?:{_LONG_FLAGS})(?![a-z_-])|\s-(?:s|l|jf?)\s|LLAMA_ARG_(?:{'|'.join(_VARIABLES)})\b"
    r"""|general\.sampling|["'](?:temperature|top_[kp]|min_p)["']\s*:"""
)
_MAY_BE_FLAGS = re.compile(rf"(?:-[^=]*)?{UNKNOWN}(?![\w${{}}%:~]*[/\\])")  # unlike "$HOME/model.gguf"
# These take free text, which may look like a flag.
_TEXT_FLAG = re.compile(r"-(?:p|sys|r)|--(?:(?:system-|reverse-)?prompt|in-(?:pre|suf)fix|chat-template)")
# These take a value too, so a variable after one cannot stand for flags.
_VALUE_FLAG = re.compile(
    r"-(?:m[mdug]?|[abcfnt]|ub|t[bos]|np|ngld?|hf[frt]?|ot|ct[kv]|fa|sm|dev|ncmoe|cram|lv)"
    r"|--(?!no-|reuse-port)(?:.*-)?(?:model|mmproj|lora|alias|host|port|threads|parallel|predict|size|layers|file|dir|path"
    r"|key|repo|url|n-cpu-moe|batch|prio|keep|ram|attn|scal(?:e|ing)|base|ctx|type(?:-[kv])?|mode|device|tensor|split|gpu"
    r"|numa|rpc|fit|token|timeout|http|reuse|max|min|format|kwargs|reasoning|effort|image)(?:-draft)?"
)
_FENCE = re.compile(r"\A\s*+```\w*+|(?m:^)```\s*+\Z")  # around a block copied from Markdown


def request_body(command: str | Sequence[str], caller: Caller) -> Options:
    """The llama-server request that samples as this command line does."""
    if not isinstance(command, str):
        return _script_body([[str(word) for word in command]] if command else [], caller)
    if len(command) > _MAX_CHARACTERS:
        raise ValueError(f"this is not JSON, and a command line as text may have at most {_MAX_CHARACTERS} characters")
    text = re.sub(r"\r\n?", "\n", command.removeprefix("\ufeff"))
    text = _FENCE.sub("", text).lstrip("\n")
    errors = []
    for shell in shells_for(text):
        try:
            return _script_body(shell(text), caller)
        except ValueError as error:
            errors.append(error)
    raise errors[0]


def _script_body(commands: Commands, caller: Caller) -> Options:
    """Whichever command runs llama.cpp gives the settings. No other may hold any."""
    every = list(chain(*commands))
    if len(commands) > _MAX_COMMANDS or len(every) > _MAX_WORDS or len(set(filter(_FLAG.match, every))) > MAX_KEYS:
        raise ValueError(f"a script may have at most {_MAX_COMMANDS} commands, {_MAX_WORDS} words and {MAX_KEYS} flags")
    if "xargs" not in every:
        commands = [words for words in commands if not _only_prints(words)] or commands
    for words, following in pairwise(commands):
        if "--samplers" in (words[-1].partition("=")[0], *words[-2:-1]) and _is_stage(following[0]):
            raise ValueError("a shell ends the command at the ; in --samplers: put the list in quotes")
    if commands and all(_FLAG.match(words[0]) for words in commands):  # Bare flags, one a line, are for no shell.
        commands = [list(chain(*commands))]

    is_run = list(map(_runs_llama_cpp, commands))
    is_known = any(is_run)  # If not, any command may be the one.
    exported: dict[str, str] = {}
    bodies = []
    for words, runs in zip(commands, is_run, strict=True):
        if len(commands) > 1 and _FLAG.match(words[0]):
            raise ValueError(f"{shown(words[0])} starts a command of its own: the line before it does not continue")
        if words[0] == "curl" and not is_known:
            raise ValueError("this is not a llama.cpp command line: pass the request's JSON without curl")
        variables = dict(exported) if runs else exported
        if runs or not is_known or re.match(r"(?i)export$|set$|\$env:", words[0]):
            words = [word for word in words if not _note_variable(word, variables)]
        if is_known and not runs:
            _check_hold_no_setting(words)
        # A program's name with no flag after it may as well be what pkill or chmod is given.
        elif (flags := list(_flags(words))) or (runs and (len(words) == 1 or variables != exported)):
            bodies.append(body_of([*variables.items(), *flags], caller))
    if any(body != bodies[0] for body in bodies):
        raise ValueError("this script runs llama.cpp more than once, with different settings: pass one command")
    if commands and not (bodies or exported or is_known):
        raise ValueError(
            f"{shown(' '.join(commands[0]))} is neither JSON nor a command line with flags such as '--temp 0.7'"
        )
    return bodies[0] if bodies else body_of(list(exported.items()), caller)


def _only_prints(words: list[str]) -> bool:
    return words[0].lower() in ("echo", "printf", "write-host", "title") and UNKNOWN not in "".join(words)


def _runs_llama_cpp(words: list[str]) -> bool:
    is_unnamed = UNKNOWN in words[0] and not SETTING_OF.keys().isdisjoint(words)
    return is_unnamed or any(_PROGRAM.search(word) or _is_setting(word) for word in words)


def _is_setting(word: str) -> bool:
    return word.startswith("--") and bool(_SAMPLING.match(word))


def _is_stage(word: str) -> bool:
    try:
        return bool(parse_sequence([word]))
    except ValueError:
        return False


def _note_variable(word: str, variables: dict[str, str]) -> bool:
    match = _VARIABLE.fullmatch(word)
    if match and variables.setdefault(_VARIABLES[match[1]], match[2]) != match[2]:
        raise ValueError(f"LLAMA_ARG_{match[1]} is set to two different values")
    return bool(match)


def _check_hold_no_setting(words: list[str]) -> None:
    for word in words:
        if found := _SAMPLING.search(word):
            raise ValueError(
                f"llama.cpp would not get {found[0].strip()} as a setting from {as_typed(word)}: check the quotes and "
                "backslashes, and write the flags out in its own command"
            )


def _flags(words: list[str]) -> Iterator[tuple[str, str | None]]:
    """Each flag with the word after it, which is its value if it takes one."""
    start = 0
    if words and not _FLAG.match(words[0]):  # What stands before the program, as in "docker run -l x", is another's.
        first = next((i for i, word in enumerate(words) if _is_setting(word) or _PROGRAM.search(word)), 0)
        start = 1 if _is_setting(words[first]) else first + 1
    _check_hold_no_setting(words[:start])
    rest, before = words[start:][::-1], ""
    while rest:
        word = rest.pop()
        if word in ("-", "--") and rest and letters(rest[-1]) in map(letters, SETTING_OF):
            word = "---" + rest.pop()  # "-- temp" is then refused as a near miss
        flag, equals, value = word.partition("=")
        if not _FLAG.match(flag) or UNKNOWN in flag:
            _check_stray(word, before)
            before = ""
            continue
        before = flag = flag.replace("_", "-")
        if not (rest or equals) and _needs_value(flag):  # as in "--alias #1 --temp 0.2", which only cmd reads whole
            raise ValueError(f"{shown(flag)} needs a value. If that starts with #, put it in quotes")
        if flag in SETTING_OF or _TEXT_FLAG.fullmatch(flag):
            if len(rest) > 1 and not equals and rest[-1] in SETTING_OF and not _FLAG.match(rest[-2]):
                raise ValueError(f"{flag} needs a value, and would take {rest[-1]} for it")
            yield flag, value if equals else rest.pop() if rest else None
            before = flag if flag in SETTING_OF else ""
        else:
            _check_hold_no_setting([value] if flag in FILES or " " not in flag else [word])
            # In --mirostat2 the value has been run into the flag, so the next word cannot say that it is off.
            yield flag, value if equals else rest[-1] if rest and flag[-1].isalpha() else None


def _needs_value(flag: str) -> bool:
    """Other short flags may be another program's, as in "docker logs llama-server -f"."""
    is_llama_cpps = flag.startswith("--") or flag in ("-m", "-p")
    return is_llama_cpps and bool(_VALUE_FLAG.fullmatch(flag) or _TEXT_FLAG.fullmatch(flag))


def _check_stray(word: str, flag_before: str) -> None:
    """A word that is no flag, nor the value of one that is read."""
    _check_hold_no_setting([word])
    if flag_before in SETTING_OF:
        raise ValueError(
            f"{flag_before} takes one value, and {as_typed(word)} follows that: put it in quotes if it belongs"
        )
    if _MAY_BE_FLAGS.match(word) and not _VALUE_FLAG.fullmatch(flag_before):
        raise ValueError(
            f"only a shell knows {as_typed(word)}, which may hold sampling flags: write them out, or remove it"
        )
