r"""Regular expressions as Python and JSON Schema write them, in the syntax of llguidance, which is Rust's.

The dialects differ on what `\d`, `\w` and `\s` hold. A class is narrowed, and its opposite too, so that whichever
dialect checks the reply agrees that it matches.
"""

import re

from pysample.grammars.limits import MAX_LITERAL, MAX_PARTS

_SPACE = r"\s\x1c-\x1f"
# Python 3.11 knows Unicode 14, and takes later letters for unassigned.
_PYTHON_WORD = r"[[\p{L}\p{N}_]&&\p{age:14.0}]"
_WIDEST = {"d": r"\p{Nd}", "w": r"\p{L}\p{M}\p{N}_", "s": _SPACE}
_ASCII = {"d": "0-9", "w": "0-9A-Za-z_", "s": r"\x20\t-\r"}
_ANYTHING = r"\x00-\x{10FFFF}"

_ESCAPE = r"\\[pPxu]\{[^{}]*\}|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\0[0-7]{0,2}|\\."
_PART = re.compile(
    rf"""(?P<escape>{_ESCAPE})
    | \[(?P<negated>\^?)(?P<members>\]?(?:\\.|\[:\^?[a-z]+:\]|[^\]\\])*+)(?P<closed>\]?)
    | (?P<repeat>[*+?]|\{{(?:\d+|\d*,\d*)\}})(?P<possessive>\+?)
    | (?P<comment>\(\?\#[^)]*\)?)
    | \(\?(?P<flags>[a-zA-Z]+)\)
    | \(\?
    | [{{}}/]""",
    re.VERBOSE | re.DOTALL,
)
_VERBOSE = re.compile(r"\(\?[a-zA-Z]*x[a-zA-Z]*\)")
_VERBOSE_PART = re.compile(rf"\#[^\n]*|{_PART.pattern}", _PART.flags)
_IGNORES_CASE = re.compile(r"\(\?[a-z]{0,8}i|/[a-z]{0,8}i[a-z]{0,8}\Z")  # the second as Lark writes it
_COSTLY = re.compile(r"\\[pPwWD]|\*|(?<!\()\?|\{0?,")
_MEMBER = re.compile(rf"{_ESCAPE}|\[:\^?[a-z]+:\]|(?<=-)-|[\[\]&~/#\s]", re.DOTALL)


def cost_in_parts(pattern: str) -> int:
    """Roughly. llguidance has no limit on reading one. Large classes, optional items and folding case cost most."""
    folded_classes = pattern.count("[") if _IGNORES_CASE.search(pattern) else 0
    return len(pattern) * MAX_PARTS // MAX_LITERAL + 20 * len(_COSTLY.findall(pattern)) + 200 * folded_classes


def portable(pattern: str, *, ascii_words: bool = False) -> str:
    """The result may stand between Lark's slashes."""
    narrowest = {"d": _ASCII["d"], "w": _ASCII["w"] if ascii_words else _PYTHON_WORD, "s": _SPACE}
    widest = _WIDEST

    def escape(text: str, negated: bool = False) -> str:
        letter = text[1]
        if letter in "dws":
            return f"[{(widest if negated else narrowest)[letter]}]"
        if letter in "DWS":
            return f"[^{(narrowest if negated else widest)[letter.lower()]}]"
        if letter == "0":
            return _character(chr(int(text[1:], 8)))
        if letter == "u" and text.count("\\") == 2:
            return _character(bytes.fromhex(text.replace("\\u", "")).decode("utf-16-be"))
        if letter == "Z":
            return r"\z"
        return text if letter.isascii() and letter.isalnum() else _character(letter)

    def members(text: str, negated: bool) -> str:
        escapes = set(re.findall(r"\\(.)", text))
        if any({letter, letter.upper()} <= escapes for letter in "dws"):
            return _ANYTHING

        def member(match: re.Match[str]) -> str:
            found = match[0]
            if found == r"\b":
                return _character("\b")
            return escape(found, negated) if found[0] == "\\" else _character(found) if len(found) == 1 else found

        return _MEMBER.sub(member, text)

    def part(match: re.Match[str]) -> str:
        nonlocal narrowest, widest
        if match["escape"]:
            return escape(match["escape"])
        if match["members"] is not None:
            return f"[{match['negated']}{members(match['members'], bool(match['negated']))}{match['closed']}"
        if match["possessive"]:
            raise ValueError(f"The possessive repeat {match[0]} in a regular expression cannot be enforced.")
        if match["repeat"]:
            return match["repeat"].replace("{,", "{0,")
        if match["comment"] or match[0][0] == "#":
            return ""
        if match["flags"]:
            if "a" in match["flags"]:
                narrowest = widest = _ASCII
            flags = "".join(sorted(set(match["flags"]) - {"a", "u"}))
            return f"(?{flags})" if flags else ""
        return match[0] if match[0] == "(?" else _character(match[0])

    if (len(pattern) - len(pattern.rstrip("\\"))) % 2:
        raise ValueError("A regular expression ends in a backslash that escapes nothing.")
    return (_VERBOSE_PART if _VERBOSE.match(pattern) else _PART).sub(part, pattern)


def _character(character: str) -> str:
    return rf"\x{{{ord(character):x}}}"
