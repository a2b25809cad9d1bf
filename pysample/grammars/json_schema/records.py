"""An object that lists its properties gets no others unless it says so, as in llama.cpp.

JSON Schema would allow them, and a model that may invent keys often goes on and on. What is left still fits the schema.
"""

from typing import Any

_ABOUT_OTHER_KEYS = {
    "additionalProperties",
    "patternProperties",
    "propertyNames",
    "unevaluatedProperties",
    "minProperties",
}
_ABOUT_MEMBERS = _ABOUT_OTHER_KEYS | {"properties", "required", "items", "prefixItems"}


def _combines(given: dict[str, Any], rewritten: dict[str, Any]) -> bool:
    """Whether one value must fit two descriptions, or must not fit a second. Closing one could then spoil the whole."""
    descriptions = len(given.get("allOf", ())) + len(given.keys() & {"$ref", "anyOf", "oneOf"})
    descriptions += bool(given.keys() & _ABOUT_MEMBERS) + bool(given.keys() & {"const", "enum"})
    return descriptions > 1 or "oneOf" in rewritten or {"properties", "patternProperties"} <= given.keys()


def close_records(subschemas: list[tuple[dict[str, Any], dict[str, Any]]]) -> None:
    """Each subschema comes as it was given and as it was rewritten, and the latter is changed."""
    if any(_combines(given, rewritten) for given, rewritten in subschemas):
        return
    for given, rewritten in subschemas:
        listed = rewritten.get("properties", {}).keys()
        if listed and listed >= set(rewritten.get("required", ())) and not given.keys() & _ABOUT_OTHER_KEYS:
            rewritten["additionalProperties"] = False
