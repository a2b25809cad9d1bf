import datetime
import decimal
import enum
import ipaddress
import json
import pathlib
import random
import uuid
from typing import Annotated, Any, Literal

import pytest
from matching import matches, random_text

from pysample.grammars import read_source

DRAFT_4, DRAFT_7 = (f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 7))
INTEGER, STRING = {"type": "integer"}, {"type": "string"}


def tagged(tag, **more):
    return {"type": "object", "properties": {"kind": {"const": tag}, **more}}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({}, ["1", '{"a": [null, "é"]}', '"x"'], ['{"a":1}', "[1,2]", " 1", "1 ", "[ ]", ""]),
        (True, ["[]"], ["["]),
        ({"$schema": DRAFT_4, "const": 3}, ["3"], ["4"]),
        ({"$schema": DRAFT_7, "prefixItems": [INTEGER]}, ["[1]"], ['["a"]']),
        ({"items": [INTEGER], "additionalItems": False}, ["[1]"], ["[1, 2]", '["a"]']),
        ({"prefixItems": [INTEGER], "additionalItems": False}, ["[1, 2]"], ['["a"]']),
        ({"minimum": 1, "exclusiveMinimum": True, "type": "integer"}, ["2"], ["1"]),
        ({"exclusiveMinimum": 0, "maximum": 0.5}, ["0.5", "0.001"], ["0", "0.0", "0.6"]),
        ({"minimum": -3.5, "exclusiveMaximum": -3}, ["-3.25"], ["-3", "-3.0"]),
        ({"type": "integer", "minimum": -(2**63), "maximum": 2**63 - 1}, ["0", str(2**59)], [str(2**63)]),
        ({"type": "number", "maximum": 1e308}, ["1.5"], ["1e309"]),
        ({"type": "string", "maxLength": 2.0, "minLength": 1}, ['"é日"', r'"\n"'], ['""', '"abc"']),
        ({"type": "array", "maxItems": 2 * 10**9}, ["[1, 1]"], ["1"]),
        ({"type": "array", "maxItems": 2**31 - 1, "uniqueItems": False}, ["[1, 1]"], ["1"]),
        ({"type": "string", "pattern": r"b\d"}, ['"ab1c"'], ['"b"', '"b٣"']),
        ({"type": "string", "pattern": r"^\D\W$"}, ['"a-"'], ['"٣-"', '"aé"']),
        ({"type": "string", "pattern": '^a/"$'}, [r'"a/\""'], ['"a/""']),
        ({"format": "date"}, ['"2024-02-29"', '"2000-02-29"', "1"], ['"2023-02-29"', '"1900-02-29"', '"0000-01-01"']),
        ({"type": "string", "format": "time"}, ['"23:59:59Z"'], ['"12:00:60Z"']),
        ({"type": "integer", "format": "int32", "x-order": 1, "deprecated": True}, ["1"], ["1.5"]),
        ({"properties": {"not": INTEGER, "format": STRING}}, ['{"not": 1, "format": ""}'], ['{"not": ""}']),
        ({"const": {"$ref": "x", "not": 1}}, ['{"$ref": "x", "not": 1}'], ["{}"]),
        ({"$defs": {"unused": {"not": {}}}, "default": float("nan"), **INTEGER}, ["1"], ["null"]),
        ({"$ref": "#/x/a~1b%20/0", "x": {"a/b ": [INTEGER]}}, ["1"], ["null"]),
        ({"$ref": "#n", "$defs": {"a": {"$anchor": "n", **INTEGER}}}, ["1"], ["null"]),
        ({"$ref": "b", "$defs": {"b": {"$id": "b", "$ref": "#/c", "c": INTEGER}}, "c": STRING}, ["1"], ['""']),
        ({"type": "array", "items": {"$ref": "#"}}, ["[[], [[]]]"], ["[1]"]),
        ({"propertyNames": {"enum": ["a", "b"]}, "additionalProperties": INTEGER}, ['{"b": 1}'], ['{"c": 1}']),
        ({"propertyNames": {"pattern": "^a"}, "additionalProperties": INTEGER}, ['{"ab": 1}'], ['{"b": 1}']),
        ({"properties": {"a": INTEGER}}, ['{"a": 1}', "{}"], ['{"a": 1, "b": 1}']),
        ({"items": {"$ref": "#/$defs/a"}, "$defs": {"a": tagged("a")}}, ['[{"kind": "a"}]'], ['[{"b": 1}]']),
        ({"properties": {"a": INTEGER}, "additionalProperties": True}, ['{"a": 1, "b": 1}'], ['{"a": ""}']),
        ({"properties": {"a": INTEGER}, "required": ["b"]}, ['{"a": 1, "b": 1}'], ['{"a": 1}']),
        ({"type": "object", "properties": {}}, ['{"b": 1}'], ["1"]),
        (
            {"allOf": [{"properties": {"a": INTEGER}}, {"properties": {"b": STRING}}]},
            ['{"a": 1, "b": ""}'],
            ['{"b": 1}'],
        ),
        ({"oneOf": [INTEGER, STRING]}, ["1", '""'], ["null"]),
        ({"oneOf": [tagged("a"), tagged("b")]}, ['{"kind": "a"}'], ["{}"]),
        (
            {"patternProperties": {"^a": INTEGER}, "allOf": [{"type": "object"}], "additionalProperties": False},
            ['{"a": 1}'],
            ['{"b": 1}'],
        ),
    ],
)
def test_what_a_schema_takes(matcher, schema, good, bad):
    made = matcher(json_schema=schema)
    assert [text for text in good + bad if matches(made, text)] == good


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"properties": {"a": {"type": "array", "uniqueItems": True}}}, "at #/properties/a: uniqueItems"),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"items": {"not": STRING}}}}, r"at #/\$defs/a/items: not"),
        ({"$schema": DRAFT_4, "contains": INTEGER}, "contains"),
        ({"$schema": DRAFT_7, "dependentRequired": {"a": ["b"]}}, "dependentRequired"),
        ({"dependencies": {"a": ["b"]}}, "dependencies"),
        ({"if": INTEGER, "then": {"minimum": 1}}, "if"),
        ({"unevaluatedProperties": False}, "unevaluatedProperties"),
        ({"$recursiveRef": "#"}, "recursiveRef"),
        ({"propertyNames": {"maxLength": 3}}, "propertyNames"),
        ({"minProperties": 2}, "minProperties"),
        ({"x-guidance": {"lenient": True}}, "x-guidance"),
        ({"oneOf": [INTEGER, {"minimum": 2}]}, "oneOf"),
        ({"oneOf": [tagged("a"), tagged("a", b=INTEGER)]}, "oneOf"),
        ({"type": "string", "format": "colour"}, "colour"),
        ({"pattern": "(?=a)b"}, "look-ahead"),
        ({"const": 2**53 + 1}, "exactly"),
        ({"minimum": 1e19}, "minimum"),
        ({"minimum": "1"}, "must be a number"),
        ({"required": True}, "required must be a list"),
        ({"properties": {"a": "string"}}, "must be an object"),
        ({"type": "str"}, "Invalid type: str"),
        ({"$ref": "other.json"}, "other.json"),
        ({"$ref": "#/$defs/missing"}, "missing"),
        ({"type": "integer", "minimum": 3, "maximum": 2}, "Unsatisfiable"),
        ({"$ref": "#"}, "json_schema"),
        ({"type": "array", "items": {"$ref": "#"}, "minItems": 1}, "for ever"),
        ("{'type': 'object'}", "not JSON"),
        ("[]", "must be a JSON object"),
        (False, "must be a JSON object"),
    ],
)
def test_what_would_not_be_enforced_raises(matcher, schema, cause):
    with pytest.raises(ValueError, match=cause):
        matcher(json_schema=schema)


def test_a_schema_is_the_same_however_it_is_given():
    schema = {"type": "object", "properties": {"é": INTEGER}}

    class Model:
        @classmethod
        def model_json_schema(cls):
            return schema

    saved = "\ufeff" + json.dumps(schema, indent=2).replace("\n", "\r\n")
    assert [read_source("json_schema", given) for given in (schema, saved, Model)] == [schema] * 3
    assert read_source("json_schema", schema)["properties"] is not schema["properties"]
    with pytest.raises(TypeError, match="model_json_schema"):
        read_source("json_schema", int)


def test_pydantic_accepts_what_its_schemas_lead_to(matcher):
    pydantic = pytest.importorskip("pydantic")
    short = Annotated[str, pydantic.Field(max_length=3, description="A few letters", examples=["abc"])]

    class Model(pydantic.BaseModel, extra="forbid"):
        pass

    class Colour(enum.StrEnum):
        RED, BLUE = "red", "blue"

    class Cat(Model):
        kind: Literal["cat"] = "cat"
        friend: "Annotated[Cat | Dog, pydantic.Field(discriminator='kind')] | None" = None

    class Dog(Model):
        kind: Literal["dog", "wolf"]

    Cat.model_rebuild()
    for kind in [
        Cat,
        Annotated[Cat | Dog, pydantic.Field(discriminator="kind")],
        tuple[bool, short, Colour | None],
        dict[Colour, bool],
        Annotated[list[Literal[1, "a", None]], pydantic.Field(min_length=1, max_length=3)],
        Annotated[float, pydantic.Field(gt=0, le=0.5)],
        Annotated[str, pydantic.Field(pattern=r"^[A-Z]\w{2}\d$")],
        datetime.date,
        datetime.datetime,
        uuid.UUID,
        pydantic.UUID4,
        ipaddress.IPv4Address,
        pydantic.IPvAnyAddress,
    ]:
        adapter = pydantic.TypeAdapter(kind)
        made, rng = matcher(json_schema=adapter.json_schema()), random.Random(0)
        for _ in range(10):
            adapter.validate_json(random_text(made, rng, limit=2000))
    others = [decimal.Decimal, pathlib.Path, bytes, pydantic.SecretStr, pydantic.HttpUrl, datetime.timedelta, Any]
    for kind, text in zip(others, ["1.5", '"a"', '"a"', '"a"', '"https://example.com"', '"PT1S"', "[]"], strict=True):
        assert matches(matcher(json_schema=pydantic.TypeAdapter(kind).json_schema()), text)
