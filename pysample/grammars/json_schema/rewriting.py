"""Rewrites a JSON schema with only what llguidance enforces, or says why that cannot be done.

llguidance passes over whatever the schema's draft does not know, and approximates a few formats and numbers.
So it is given no draft, no annotation, and no reference but to the definitions made here.
"""

from typing import Any

from pysample.grammars.graphs import post_order
from pysample.grammars.json_schema.records import close_records
from pysample.grammars.json_schema.references import Located, References
from pysample.grammars.json_schema.scalars import MAX_EXACT, Unenforceable, bounds, counts, format_as_schema
from pysample.grammars.limits import MAX_PARTS, one_line, too_large
from pysample.grammars.regexes import cost_in_parts, portable

# llguidance follows each of these by recursion.
_MAX_NESTING = 50
_MAX_DEPTH = 200  # through references
_MAX_MEMBERS = 1_000  # of an object or a tuple

# The keywords that cannot be enforced, each with the values for which it asks nothing.
_UNENFORCED: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("contains", "if", "$dynamicRef", "$recursiveRef", "divisibleBy", "extends", "disallow"), ()),
    **dict.fromkeys(("dependencies", "dependentRequired", "dependentSchemas", "x-guidance"), ({},)),
    **dict.fromkeys(("unevaluatedItems", "unevaluatedProperties"), (True, {})),
    **dict.fromkeys(("not", "uniqueItems"), (False,)),
}
_DECIMAL_PATTERN = "^(?!^[-+.]*$)"


def enforceable(schema: Any) -> dict[str, Any]:
    return _Rewriter(schema).whole()


class _Rewriter:
    def __init__(self, schema: Any) -> None:
        self._references = References(schema)
        self._size = 0
        self._names: dict[tuple[int, str | None], str] = {}
        self._to_define: list[tuple[str, Located, str, str | None]] = []
        # The way to the subschema in hand: its steps as errors show them, and its vertices in `_leads_to`.
        self._steps: list[str] = []
        self._vertices: list[int | str] = ["root"]
        self._leads_to: dict[int | str, list[int | str]] = {}
        self._merged: set[int | str] = set()  # those whose $ref llguidance replaces with a copy of its target
        self._rewritten: list[tuple[dict[str, Any], dict[str, Any]]] = []

    def whole(self) -> dict[str, Any]:
        try:
            root = self._rewrite(self._references.root, "#")
            definitions = {}
            for name, target, reference, tag in self._to_define:
                self._vertices = [name]
                definitions[name] = self._rewrite(target, reference, tag)
        except RecursionError:  # in quoting a value
            raise ValueError("json_schema is nested too deeply.") from None
        except Unenforceable as error:
            raise ValueError(f"json_schema, at {one_line('/'.join(self._steps), 80)}: {error}.") from None
        self._check_extent()
        close_records(self._rewritten)
        return (root if isinstance(root, dict) else {"allOf": [root]}) | {"$defs": definitions}

    def _check_extent(self) -> None:
        sizes: dict[int | str, int] = {}
        roots: list[int | str] = ["root"]
        for vertex in post_order(roots, lambda vertex: self._leads_to.get(vertex, ()), _MAX_DEPTH):
            held = [part for part in self._leads_to.get(vertex, ()) if isinstance(part, int) or vertex in self._merged]
            sizes[vertex] = 1 + sum(sizes.get(part, 0) for part in held)
        if sum(sizes.get(name, 0) for name in [*roots, *self._names.values()]) > 5 * MAX_PARTS:
            raise too_large("json_schema", 5 * MAX_PARTS, "parts once each $ref is merged with the keywords beside it")

    def _rewrite(self, place: Located, step: str, tag: str | None = None) -> Any:
        """`tag` is a property that becomes required."""
        self._count(3)
        self._leads_to.setdefault(self._vertices[-1], []).append(self._size)
        self._vertices.append(self._size)
        self._steps.append(step)
        if len(self._steps) > _MAX_NESTING:
            raise Unenforceable(f"it is nested too deeply, for the limit is {_MAX_NESTING} levels")
        if not isinstance(place.schema, dict | bool):
            raise Unenforceable(f"a schema must be an object, not {one_line(repr(place.schema), 40)}")
        rewritten = self._keywords(place, tag) if isinstance(place.schema, dict) else place.schema
        self._steps.pop()
        self._vertices.pop()
        return rewritten

    def _keywords(self, place: Located, tag: str | None) -> dict[str, Any]:
        schema = place.schema
        for keyword in schema:
            if keyword in _UNENFORCED and schema[keyword] not in _UNENFORCED[keyword]:
                raise Unenforceable(f"{keyword} cannot be enforced")

        # The order matters: llguidance reads the keywords between two such as allOf and enum as a schema apart.
        kept: dict[str, Any] = {}
        if "$ref" in schema:
            kept["$ref"], tag = self._reference(place, tag), None
        typed = {"type": schema["type"]} if "type" in schema else {}
        of_format = format_as_schema(schema)
        limits = counts(schema) | bounds(schema)
        self._count(15 * bool(of_format) + len(limits))
        if all_of := self._each(place, "allOf") + [typed | of_format] * bool(of_format):
            kept["allOf"] = all_of
        kept |= typed | limits | self._array(place) | self._object(place, tag)
        if "pattern" in schema:
            kept["pattern"] = self._pattern(_member(schema, "pattern", str))
        if "const" in schema:
            kept["const"] = self._checked_values([schema["const"]])[0]
        if "enum" in schema:
            kept["enum"] = self._checked_values(_member(schema, "enum", list))
        kept |= self._alternatives(place)
        if "$ref" in kept and (len(kept) > 1 or self._steps[-1].startswith("allOf")):
            self._merged.add(self._vertices[-1])
        self._rewritten.append((schema, kept))
        return kept

    def _each(self, place: Located, keyword: str, tag: str | None = None) -> list[Any]:
        parts = enumerate(_member(place.schema, keyword, list))
        return [self._rewrite(place.inner(part), f"{keyword}/{index}", tag) for index, part in parts]

    def _one(self, place: Located, keyword: str) -> Any:
        return self._rewrite(place.inner(place.schema.get(keyword, True)), keyword)

    def _reference(self, place: Located, tag: str | None) -> str:
        target = self._references.follow(place)
        if (key := (id(target.schema), tag)) not in self._names:
            self._names[key] = f"d{len(self._names)}"
            self._to_define.append((self._names[key], target, place.schema["$ref"], tag))
        self._leads_to.setdefault(self._vertices[-1], []).append(self._names[key])
        return f"#/$defs/{self._names[key]}"

    def _pattern(self, pattern: str) -> str:
        self._count(20 + cost_in_parts(pattern))
        return portable(pattern, ascii_words=True)

    def _checked_values(self, values: list[Any]) -> list[Any]:
        found = list(values)
        self._count(len(found))
        for value in found:
            if isinstance(value, dict | list):
                self._count(len(value))
                _check_members(len(value))
                found += value.values() if isinstance(value, dict) else value
            elif isinstance(value, str):
                self._count(len(value) // 64)
            elif isinstance(value, int | float) and not abs(value) <= MAX_EXACT:
                raise Unenforceable("a value beyond 2**53 cannot be matched exactly")
        return values

    def _count(self, parts: int) -> None:
        self._size += parts
        if self._size > MAX_PARTS:
            raise too_large("json_schema", MAX_PARTS, "parts")

    # ---- Arrays and objects ----

    def _array(self, place: Located) -> dict[str, Any]:
        schema, first, rest = place.schema, "prefixItems", "items"
        if isinstance(schema.get("items"), list):  # as tuples were written before 2020
            if first in schema:
                raise Unenforceable("items must be one schema where there is prefixItems")
            first, rest = "items", "additionalItems"
        kept = {"prefixItems": self._each(place, first)} if first in schema else {}
        _check_members(len(kept.get("prefixItems", ())))
        return kept | ({"items": self._one(place, rest)} if rest in schema else {})

    def _object(self, place: Located, tag: str | None) -> dict[str, Any]:
        schema = place.schema
        kept: dict[str, Any] = {}
        for keyword in ("properties", "patternProperties"):
            for key, value in _member(schema, keyword, dict).items():
                name = key if keyword == "properties" else self._pattern(key)
                kept.setdefault(keyword, {})[name] = self._rewrite(place.inner(value), f"{keyword}/{key}")
        self._count(4 * len(kept.get("patternProperties", ())) ** 2)  # llguidance compares them in pairs
        if "additionalProperties" in schema:
            kept["additionalProperties"] = self._one(place, "additionalProperties")
        if "propertyNames" in schema:
            kept = self._with_property_names(place, kept)
        if required := _member(schema, "required", list) + [tag] * (tag is not None):
            if not all(isinstance(name, str) for name in required):
                raise Unenforceable("required must be a list of names")
            kept["required"] = required = list(dict.fromkeys(required))
        self._count(len(required) // 4)
        _check_members(len({*kept.get("properties", ()), *required}))
        if schema.get("minProperties", 0) > len(required) + 1:
            raise Unenforceable("minProperties cannot be enforced, since a key that is not required could be repeated")
        return kept

    def _with_property_names(self, place: Located, kept: dict[str, Any]) -> dict[str, Any]:
        """A dictionary whose keys are listed, or match a pattern."""
        names = self._rewrite(self._resolved(place.inner(place.schema["propertyNames"])), "propertyNames")
        if names in (True, {}, {"type": "string"}):
            return kept
        if names and names.get("type", "string") == "string" and kept.keys() <= {"additionalProperties"}:
            asked = names.keys() - {"type"}
            if asked == {"pattern"}:
                value = kept.get("additionalProperties", True)
                return {"patternProperties": {names["pattern"]: value}, "additionalProperties": False}
            if asked in ({"enum"}, {"const"}):
                keys = [key for key in names.get("enum", [names.get("const")]) if isinstance(key, str)]
                properties = {key: self._one(place, "additionalProperties") for key in keys}
                return {"properties": properties, "additionalProperties": False}
        raise Unenforceable("propertyNames can be enforced only as an enum or a pattern, and without properties")

    # ---- Alternatives ----

    def _alternatives(self, place: Located) -> dict[str, Any]:
        schema, kept = place.schema, {}
        if "anyOf" in schema:
            options = _member(schema, "anyOf", list)
            # Some versions of pydantic offer a Decimal as a number, or else as a string whose pattern looks ahead.
            if len(options) > 1:
                options = [option for option in options if not _is_decimal_string(option)]
            kept["anyOf"] = self._each(Located({"anyOf": options}, place.base), "anyOf")
        if "oneOf" in schema:
            # llguidance takes a oneOf only if it sees that the options exclude each other, and it follows no $ref.
            tag = None if kept else self._tag(place)
            kept["oneOf" if tag is None else "anyOf"] = self._each(place, "oneOf", tag)
        return kept

    def _tag(self, place: Located) -> str | None:
        """A property whose value tells the options of a oneOf apart, where they are all objects."""
        values: dict[str, list[str]] | None = None
        for option in _member(place.schema, "oneOf", list):
            schema = self._resolved(place.inner(option)).schema
            if not isinstance(schema, dict) or "$ref" in schema or schema.get("type") != "object":
                return None
            self._count(len(properties := _member(schema, "properties", dict)) // 16)
            own = {name: tags for name, value in properties.items() if (tags := self._tags_in(value))}
            values = own if values is None else {name: values[name] + own[name] for name in values if name in own}
        return next((name for name, tags in (values or {}).items() if len(set(tags)) == len(tags)), None)

    def _tags_in(self, schema: Any) -> list[Any]:
        if not isinstance(schema, dict):
            return []
        tags = [schema["const"]] if "const" in schema else _member(schema, "enum", list)
        self._count(len(tags) // 4)
        return tags if all(isinstance(tag, str | int) for tag in tags) else []

    def _resolved(self, place: Located) -> Located:
        """Its target, if it is only a reference."""
        is_reference = isinstance(place.schema, dict) and place.schema.keys() - {"title", "description"} == {"$ref"}
        return self._references.follow(place) if is_reference else place


def _member(schema: dict[str, Any], keyword: str, kind: type) -> Any:
    value = schema.get(keyword, kind())
    if not isinstance(value, kind):
        raise Unenforceable(f"{keyword} must be a {kind.__name__}, not {one_line(repr(value), 40)}")
    return value


def _check_members(count: int) -> None:
    if count > _MAX_MEMBERS:
        raise too_large("json_schema", _MAX_MEMBERS, "members of one object or tuple")


def _is_decimal_string(schema: Any) -> bool:
    return isinstance(schema, dict) and str(schema.get("pattern")).startswith(_DECIMAL_PATTERN)
