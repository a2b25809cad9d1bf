"""Text for sh, cmd or PowerShell, as the commands and words that the shell would make of it. Nothing is run."""

import codecs
import re
from collections.abc import Callable
from enum import Enum

from pysample.inputs.spelling import shown

Commands = list[list[str]]
Shell = Callable[[str], Commands]

# Stands in front of what only running the text would tell: a variable, or another command's output.
UNKNOWN = "\ufffd"


class _Step(Enum):
    SKIP = 1
    END_WORD = 2
    END_COMMAND = 3
    REDIRECT = 4
    REFUSE = 5


# A pattern, and either a step or the function from the matched text to its part of a word.
_Rule = tuple[str, _Step | Callable[[str], str]]


class _Lexer:
    """Applies the first rule that matches. Those in `at_start` hold only between words."""

    def __init__(self, name: str, at_start: list[_Rule], anywhere: list[_Rule]) -> None:
        self._name = name
        rules = [*at_start, *anywhere, (r"[\w/.=:-]+|.", str)]
        self._actions = [action for _, action in rules]
        groups = [f"(?P<rule{i}>{pattern})" for i, (pattern, _) in enumerate(rules)]
        self._between_words, self._in_word = re.compile("|".join(groups)), re.compile("|".join(groups[len(at_start) :]))

    def __call__(self, text: str) -> Commands:
        commands: Commands = [[]]
        parts: list[str] = []
        position, redirected, text = 0, False, text + "\n\n"
        while match := (self._in_word if parts else self._between_words).match(text, position):
            action, position = self._actions[int(str(match.lastgroup).removeprefix("rule"))], match.end()
            if not isinstance(action, _Step):
                parts.append(action(match[0]))
            elif action is _Step.REFUSE:
                cause = "no closing quotation" if match[0] in ("'", '"') else "syntax that is not supported"
                line = text[match.start() :].partition("\n")[0]
                raise ValueError(f"cannot read this as {self._name} would: {cause} at {shown(line)}")
            elif action is not _Step.SKIP:
                if parts and not redirected:
                    commands[-1].append("".join(parts))
                elif re.search(r"(?<![\w-])-", "".join(parts)):
                    raise ValueError(f"{self._name} would take {shown(''.join(parts))} for a file to redirect to")
                redirected = action is _Step.REDIRECT or (redirected and not parts and action is _Step.END_WORD)
                parts = []
                if action is _Step.END_COMMAND:
                    commands.append([])
        return [words for words in commands if words]


def _unknown(text: str) -> str:
    return UNKNOWN + text


def as_typed(word: str) -> str:
    """For an error message."""
    return shown(word.replace(UNKNOWN, ""))


def _quoted(escape: str, unescape: Callable[[str], str], expansion: str) -> Callable[[str], str]:
    """The reader of a shell's double quotes, within which it still escapes and expands."""
    special = re.compile(f"({escape})|{expansion}")
    return lambda text: special.sub(lambda match: unescape(match[0]) if match[1] else _unknown(match[0]), text[1:-1])


def _ansi_c(text: str) -> str:
    """Bash's $'...', whose escapes are Python's but for a few rare ones."""
    if re.search(r"""\\(?![abfnrtv\\'"]|x[0-7][0-9a-fA-F])""", text.replace("\\\\", "")):
        return _unknown(text)
    return codecs.decode(text[2:-1].encode("latin-1", "backslashreplace"), "unicode_escape")


def _backtick(text: str) -> str:
    return text[1].translate(str.maketrans("0abefnrtvu", "\0\a\b\x1b\f\n\r\t\v" + UNKNOWN))


# A blank after the sign that continues a line cannot be seen, and llama.cpp would refuse what the shell made of it.
_NEXT_LINE = r"[ \t]*\n"
_BLANKS: _Rule = (r"[^\S\n]+", _Step.END_WORD)
_PLACEHOLDER: _Rule = (r"<[\w./-]+>", _unknown)  # as in a manual's "-m <model>"
_PARENTHESES = r"\((?:[^()]|\([^()]*\))*+\)"

_SH_EXPANSION = rf"\$(?:\w+|[@*#?$!]|\{{[^{{}}]*\}}|{_PARENTHESES})|`[^`]*`"
sh = _Lexer(
    "sh",
    [(r"#.*|`#[^`\n]*`", _Step.SKIP), (r"\d+(?=[<>])", _Step.SKIP), (rf"\\{_NEXT_LINE}", _Step.SKIP)],
    [
        _BLANKS,
        _PLACEHOLDER,
        (r"\\\n", _Step.SKIP),
        (r"\\.", lambda text: text[1]),
        (r"'[^']*'", lambda text: text[1:-1]),
        (r'"(?:[^"\\]|\\[\s\S])*+"', _quoted(r'\\[$`"\\\n]', lambda text: text[1].strip(), r"\$[\w@*#?$!{(]|`")),
        (r"\$'(?:[^'\\]|\\[\s\S])*+'", _ansi_c),
        (_SH_EXPANSION, _unknown),
        (r"<<(?!<)|\$[{('\"]|['\"`]", _Step.REFUSE),
        (r"<<<|&?[<>]+[&|]?", _Step.REDIRECT),
        (r"[\n;&|()]", _Step.END_COMMAND),
    ],
)

_POWERSHELL_SINGLE, _POWERSHELL_DOUBLE = r"'(?:[^']|'')*+'", r'"(?:[^"`]|`[\s\S]|"")*+"'
powershell = _Lexer(
    "PowerShell",
    [
        (r"<#[\s\S]*?#>|#.*|[\d*]?>&\d|[\d*](?=>)", _Step.SKIP),
        (rf"`{_NEXT_LINE}|`[ \t]", _Step.SKIP),
        _PLACEHOLDER,
        (r"--%|@['\"]|<", _Step.REFUSE),
        (r">>?", _Step.REDIRECT),
        (r"@\w+", _unknown),
        # A word that starts with a quotation ends with it, which people rarely mean.
        (rf"(?:{_POWERSHELL_SINGLE}|{_POWERSHELL_DOUBLE})(?:[^\s;&|)}}>,`]|`[^\n]|`\n\S)", _Step.REFUSE),
        (r"\$(?i:env):\w+[ \t]*=[ \t]*+(?!--)", lambda text: "$env:" + text[5:].rstrip(" \t=") + "="),
    ],
    [
        _BLANKS,
        (r"`[\s\S]", _backtick),
        (_POWERSHELL_SINGLE, lambda text: text[1:-1].replace("''", "'")),
        (_POWERSHELL_DOUBLE, _quoted(r'`[\s\S]|""', _backtick, r"\$[\w{(?$]")),
        (rf"\$[\w:]+|\$\{{[^{{}}]*\}}|[$@]?{_PARENTHESES}", _unknown),
        (r"['\"(]", _Step.REFUSE),
        (r"[\n;&|{}]", _Step.END_COMMAND),
    ],
)

# cmd leaves each command as one text, quotes and all. The program's C runtime then splits that into words.
_CMD_VARIABLE = r"%%?~\w+|%\w[^%\s\"]*%|%%[A-Za-z]\b|%[*\d]|!\w+!"
_cmd_lines = _Lexer(
    "cmd",
    [(r"[ \t@]*(?:(?i:rem)(?![^\s.:])|:).*|[ \t@(]+", _Step.SKIP)],
    [
        _PLACEHOLDER,
        (rf"\^{_NEXT_LINE}", _Step.SKIP),
        (r"\^.", lambda text: text[1]),
        (r'"[^"\n]*"?', lambda text: re.sub(_CMD_VARIABLE, lambda match: _unknown(match[0]), text)),
        (_CMD_VARIABLE, _unknown),
        (r'(?:[ \t]\d)?(?:>>?|<)(?:&\d|[ \t]*(?:"(?!-)(?:(?!\s-)[^"\n])*"|[^\s&|<>"-][^\s&|<>]*))', lambda text: " "),
        (r"[<>]", _Step.REFUSE),
        (r"[\n&|]|[ \t][()](?=\s)", _Step.END_COMMAND),
    ],
)


def _backslashes(text: str) -> str:
    """Before a quote, two backslashes stand for one, and an odd one makes the quote a plain character."""
    return re.sub(r'(\\++)(")?|"(")', lambda m: m[3] or (m[1][: len(m[1]) // 2] + '"' if m[2] else m[1]), text)


_c_runtime = _Lexer(
    "cmd",
    [],
    [
        _BLANKS,
        (r'(?:\\\\)*+\\"', _backslashes),
        (r'(?:\\\\)++(?=")', lambda text: text[: len(text) // 2]),
        (r"\\+", str),
        (r'"(?:[^"\\]|\\[\\"]?|"")*+"', lambda text: _backslashes(text[1:])[:-1]),
        ('"', _Step.REFUSE),
        (r"\n", _Step.END_COMMAND),
    ],
)


def cmd(text: str) -> Commands:
    return [words for (line,) in _cmd_lines(text) for words in _c_runtime(line)]


# What only one shell's text has, outside comments and quotes.
_MARKS: list[tuple[Shell, str]] = [
    (powershell, r"\A#!.*pwsh|\s`[ \t]*$|\$env:|^[ \t]*(?:& |\$\w+[ \t]*=)|<#"),
    (sh, r"\A#!|\s\\[ \t]*$|\$'|^[ \t]*(?:export )?\w+="),
    (cmd, r"\^[ \t]*$|^[ \t]*(?:@\w|rem\b|::|set \"?\w+=)|(?<!\S)\"?%(?:\w+%|[~*\d])"),
]
_WINDOWS = r"\b[a-z]:\\|\.\\|\.exe\b"
_NOT_CMD = r"(?<![^\s=])['#]|[$`]"  # cmd would take these, but hardly as they were meant


def shells_for(text: str) -> list[Shell]:
    """The readers of the shells that `text` may be written for, likeliest first. Its lines must end in a line feed."""
    # A quotation's first characters stay, for the sake of "C:\\.
    code = re.sub(r"""(?<!\S)(?:#(?!!).*|('[^']*'|"[^"]*"))""", lambda match: (match[1] or "")[:4], text)
    for shell, mark in _MARKS:
        if re.search(mark, code, re.IGNORECASE | re.MULTILINE):
            return [shell]
    perhaps_cmd = [] if re.search(_NOT_CMD, text) else [cmd]
    return [*perhaps_cmd, powershell] if re.search(_WINDOWS, code, re.IGNORECASE) else [sh, *perhaps_cmd]
