"""The ways in which a chat request asks for JSON, which llama-server and vLLM share."""

import json
import re
from typing import Any

from pysample.grammars import KINDS
from pysample.importers import values
from pysample.importers.values import Options
from pysample.inputs.spelling import shown

KEYS = {"response_format": "json_schema", "tool_choice": "tool_choice"}
ANY_OBJECT = {"type": "object"}
_MAX_TOOLS = 1000


def one_grammar(body: Options, own: Options) -> Options:
    """The grammar setting of a request, if any. `own` is what the engine's own keys for a grammar gave."""
    if forced := _forced_tools(body):
        if own:
            raise ValueError(f"a request may force a tool or give {', '.join(own)}, not both")
        return {"json_schema": forced}
    schema = _format_schema(body)
    if schema is not None and not (schema is ANY_OBJECT and "json_schema" in own):
        own = own | {"json_schema": schema}
    if len(kinds := [kind for kind in KINDS if kind in own]) > 1:
        raise ValueError(f"a request may have one grammar, not {' and '.join(kinds)}")
    return own


def _format_schema(body: Options) -> Any:
    key, asked = "response_format", body.get("response_format")
    if isinstance(text := body.get("text"), dict) and text.get("format"):  # the Responses API
        key, asked = "text.format", text["format"]
    asked = values.fields(key, {} if asked is None else asked)
    kind = asked.get("type", "text" if not asked else None)
    if kind == "text":
        return None
    if kind == "json_object":
        return asked.get("schema", ANY_OBJECT)
    if kind != "json_schema":
        raise ValueError(f"the type of {key} must be 'text', 'json_object' or 'json_schema', not {shown(kind)}")
    described = values.fields(f"{key}.json_schema", asked.get("json_schema", asked))
    if "schema" not in described and not described.keys() <= {"type", "name", "description", "strict"}:
        raise ValueError(f'{key} must hold its schema under the key "schema"')
    return described.get("schema", ANY_OBJECT)


def _forced_tools(body: Options) -> Any:
    """The schema of a reply that has to call a tool. Tools are in OpenAI's two forms, or in Anthropic's."""
    choice = body.get("tool_choice", "auto")
    choice = {"type": choice} if isinstance(choice, str) else values.fields("tool_choice", choice)
    kind = choice.get("type", "function")
    is_narrowed = kind == "allowed_tools"  # a shorter list of tools to choose from
    if kind in ("auto", "none") or (
        is_narrowed and values.fields(kind, choice.get(kind, choice)).get("mode") == "auto"
    ):
        return None
    if kind not in ("required", "any", "function", "tool"):
        raise ValueError(f"tool_choice must be 'none', 'auto', 'required' or a function, not {shown(kind)}")
    functions = _functions(body)
    if kind in ("function", "tool"):
        name = values.fields("tool_choice.function", choice.get("function", choice)).get("name")
        if not isinstance(name, str) or name not in functions:
            raise ValueError(f"tool_choice names the function {shown(name)}, which is not in tools")
        return functions[name]
    if not functions:
        raise ValueError("tool_choice asks for a call, and tools holds no function")
    calls = [_call(place, *function) for place, function in enumerate(functions.items())]
    several = values.switch(body, "parallel_tool_calls", True) and not choice.get("disable_parallel_tool_use")
    return {"type": "array", "minItems": 1, "items": {"anyOf": calls}} | ({} if several else {"maxItems": 1})


def _functions(body: Options) -> Options:
    """Each function's name, and the schema of its arguments."""
    tools = values.items("tools", body.get("tools", []))
    if len(tools) > _MAX_TOOLS:
        raise ValueError(f"a request that forces a call may have at most {_MAX_TOOLS} tools")
    functions = {}
    for tool in (values.fields("each of tools", tool) for tool in tools):
        function = values.fields("a tool's function", tool.get("function", tool))
        schema = function.get("parameters", function.get("input_schema"))
        if schema is not None or tool.get("type", "function") == "function":
            if not isinstance(function.get("name"), str):
                raise ValueError("each function in tools needs a name")
            functions[function["name"]] = schema or {"type": "object", "properties": {}}
    return functions


def _call(place: int, name: str, parameters: Any) -> Options:
    # A reference starts from the root of its schema, which now lies inside another.
    root = f"#/items/anyOf/{place}/properties/parameters"
    moved = json.loads(re.sub(r'(?<=[{ ]"\$ref": ")#(?=["/])', root, json.dumps(parameters)))
    return {
        "type": "object",
        "properties": {"name": {"const": name}, "parameters": moved},
        "required": ["name", "parameters"],
        "additionalProperties": False,
    }
