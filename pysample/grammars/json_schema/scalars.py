"""The keywords for numbers and strings. Each function raises Unenforceable, and the caller says where."""

import math
from typing import Any

from pysample.grammars.json_schema.formats import ENGINE_FORMATS, FREE_FORMATS, SCHEMAS_OF_FORMATS
from pysample.grammars.limits import one_line

MAX_EXACT = 2**53  # llguidance holds numbers as doubles
_MAX_BOUND = 10**18  # and their whole parts in 64 bits
_MAX_ITEMS = 10_000  # Before 1.9, llguidance makes room for each, and aborts the process if there is none.
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")


class Unenforceable(Exception):
    pass


def counts(schema: dict[str, Any]) -> dict[str, int]:
    given = {keyword: _number(schema, keyword) for keyword in _COUNTS if keyword in schema}
    for keyword, count in given.items():
        if count < 0 or count % 1:
            raise Unenforceable(f"{keyword} must be a whole number of at least 0")
        if keyword.startswith("min") and count > (_MAX_ITEMS if keyword == "minItems" else 2**31 - 2):
            raise Unenforceable(f"{keyword} is too large")
    # Generators write the largest int for "no limit", and no history is that long.
    kept = {keyword: int(count) for keyword, count in given.items() if count < 2**31 - 1}
    if "maxItems" in kept:
        kept["maxItems"] = min(kept["maxItems"], _MAX_ITEMS)
    return kept


def bounds(schema: dict[str, Any]) -> dict[str, float]:
    kept = {"multipleOf": _number(schema, "multipleOf")} if "multipleOf" in schema else {}
    for inclusive, exclusive, inward in (("minimum", "exclusiveMinimum", 1), ("maximum", "exclusiveMaximum", -1)):
        limits = []  # of (limit * inward, is exclusive), so that the tightest is the greatest
        if inclusive in schema:  # Draft 4 writes `"exclusiveMinimum": true` beside it.
            limits.append((_number(schema, inclusive) * inward, schema.get(exclusive) is True))
        if not isinstance(schema.get(exclusive, False), bool):
            limits.append((_number(schema, exclusive) * inward, True))
        limit, is_exclusive = max(limits, default=(-math.inf, False))
        if limit == -math.inf:
            continue
        if limit >= MAX_EXACT:
            raise Unenforceable(f"a {inclusive} this far from 0 cannot be enforced")
        if limit <= -MAX_EXACT:
            limit, is_exclusive = math.nextafter(max(limit, -_MAX_BOUND), 0), False
        elif is_exclusive and limit >= 0 and limit % 1 == 0 and schema.get("type") != "integer":
            # In a range such as (0, 0.5], llguidance lets the excluded whole number through.
            limit, is_exclusive = limit + 1e-15 * max(limit, 1), False
        kept[exclusive if is_exclusive else inclusive] = limit * inward + 0  # -0.0 would be written with its sign
    return kept


def _number(schema: dict[str, Any], keyword: str) -> float:
    number: float = schema[keyword]
    if type(number) not in (int, float) or number != number:
        raise Unenforceable(f"{keyword} must be a number")
    return number


def format_as_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Empty if it asks nothing."""
    name, types = schema.get("format"), schema.get("type", "string")
    if "format" not in schema or "string" not in (types if isinstance(types, list) else [types]):
        return {}
    if not isinstance(name, str) or not (name in FREE_FORMATS or name in ENGINE_FORMATS or name in SCHEMAS_OF_FORMATS):
        raise Unenforceable(f"the format {one_line(repr(name), 40)} cannot be enforced")
    return {"format": name} if name in ENGINE_FORMATS else SCHEMAS_OF_FORMATS.get(name, {})
