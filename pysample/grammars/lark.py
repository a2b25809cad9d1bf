"""llguidance's Lark."""

import json
import re

_SIGN = re.compile(r"\A(\s*(#|//).*\n)*+\s*%llguidance|^[ \t]*[?!]?start[ \t]*(\[.*\])?[ \t]*:(?!:=)", re.MULTILINE)


def is_lark(source: str) -> bool:
    return _SIGN.search(source) is not None


def literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")
