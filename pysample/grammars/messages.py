"""llguidance's errors, which can quote a whole grammar and advise options that only it has, as one line."""

import re

from pysample.grammars.limits import one_line

_POSITION = re.compile(r"(?:at )?(\d+)\(\d+\): ")
_QUOTED_REGEX = re.compile(r'invalid regex "(?:[^"\\]+|\\.)*+" \(in [\w -]+\): ')
_REGEX_FAULT = re.compile(r"^error: (.*)", re.MULTILINE)
_AFTER_THE_CAUSE = re.compile(r"<non-verbose/>|<backtrace>|Stack backtrace|^ *\d+ \| |; (try|consider|either) ", re.M)
_REWORDED = {
    "NoExtensionBias": "no text can complete it",
    "oneOf constraints": "the options of a oneOf must differ plainly, by type or by one property's constant",
    "lookarounds not supported": r"a regular expression has \b, or an anchor that is not at an end",
    "lexer error: too many": "its patterns are too large or too ambiguous",
    "lexer precomputation failed": "its patterns are too large or too ambiguous",
    "Too many items": "it is too ambiguous, or recurses for ever",
}


def cause_in(message: str, with_line: bool = False) -> str:
    line = ""
    while position := _POSITION.match(message):
        line, message = f"line {position[1]}: " * with_line, message[position.end() :]
    message = _QUOTED_REGEX.sub("", message, count=1)
    if "regex parse error" in message and (fault := _REGEX_FAULT.search(message)):
        return f"{line}in a regular expression, {one_line(fault[1])}"
    cause = one_line(_AFTER_THE_CAUSE.split(message, maxsplit=1)[0])
    return line + next((better for start, better in _REWORDED.items() if start in cause), cause)
