"""Settings under a megabyte, each of which would take minutes, gigabytes or the whole stack if it were not refused."""

from collections.abc import Callable
from typing import Any


def chain_of_rules(length: int) -> str:
    return "start: a0\n" + "".join(f'a{n}: "(" a{n + 1}\n' for n in range(length)) + f'a{length}: "x"'


def _doubling(last: str) -> str:
    return "root ::= a0\n" + "".join(f"a{n} ::= a{n + 1} a{n + 1}\n" for n in range(60)) + f"a60 ::= {last}"


def _linked(count: int, link: Callable[[dict[str, str]], Any]) -> dict[str, Any]:
    definitions = {str(n): link({"$ref": f"#/$defs/{n + 1}"}) for n in range(count)}
    return {"$ref": "#/$defs/0", "$defs": definitions | {str(count): {}}}


def _wide(value: Callable[[int], Any]) -> dict[str, Any]:
    return {"anyOf": [{"properties": {f"{m}": value(100 * n + m) for m in range(100)}} for n in range(150)]}


HOSTILE: dict[str, Callable[[], dict[str, Any]]] = {
    "GBNF, many items": lambda: {"grammar": "root ::= " + '"a" ' * 200_000},
    "GBNF, a long literal": lambda: {"grammar": f'root ::= "{"a" * 990_000}"'},
    "GBNF, deep groups": lambda: {"grammar": "root ::= " + '("a" ' * 4000 + ")" * 4000},
    "GBNF, doubling text": lambda: {"grammar": _doubling('"x"')},
    "GBNF, doubling options": lambda: {"grammar": _doubling('"x"?')},
    "GBNF, repeats of repeats": lambda: {"grammar": 'root ::= "a"{2000}{2000}{2000}'},
    "GBNF, many loops": lambda: {"grammar": "root ::= " + ".*" * 9000},
    "GBNF, many rivals": lambda: {"grammar": 'root ::= "x"' + "".join(f'|"{n:09}" root "0"' for n in range(4900))},
    "Lark, deep rules": lambda: {"grammar": chain_of_rules(4000)},
    "Lark, a long pattern": lambda: {"grammar": "start: /" + r"\w" * 400_000 + "/"},
    "Lark, substrings": lambda: {"grammar": f'start: %regex {{"substring_chars": "{"ab" * 450_000}"}}'},
    "regex, classes": lambda: {"regex": r"\w" * 40_000},
    "regex, folded classes": lambda: {"regex": "(?i)" + r"[\x00-\U0010ffff]" * 5000},
    "regex, repeats of repeats": lambda: {"regex": "((a{1000}){1000}){1000}"},
    "choices, many": lambda: {"choices": list(map(str, range(100_000)))},
    "choices, a long one": lambda: {"choices": ["ab" * 490_000]},
    "schema, deep text": lambda: {"json_schema": '{"items":' * 50_000 + "{}" + "}" * 50_000},
    "schema, deep references": lambda: {"json_schema": _linked(1000, lambda link: {"items": link})},
    "schema, doubling references": lambda: {
        "json_schema": _linked(40, lambda link: {"properties": dict.fromkeys("ab", link | {"type": "object"})})
    },
    "schema, many bounds": lambda: {"json_schema": _wide(lambda n: {"maximum": n})},
    "schema, many formats": lambda: {"json_schema": _wide(lambda _: {"format": "date-time"})},
    "schema, many patterns": lambda: {"json_schema": {"patternProperties": {f"^{n}$": {} for n in range(500)}}},
    "schema, products": lambda: {
        "json_schema": {"allOf": [{"anyOf": [{"required": [f"a{n}"]}, {"required": [f"b{n}"]}]} for n in range(40)]}
    },
    "schema, a long array": lambda: {"json_schema": {"type": "array", "items": {"const": 1}, "minItems": 2 * 10**9}},
}
