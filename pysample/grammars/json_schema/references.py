"""Finds what a schema's `$ref` points to. Nothing outside the schema is ever fetched."""

from typing import Any, NamedTuple
from urllib.parse import unquote, urldefrag, urljoin

from pysample.grammars.limits import MAX_PARTS, one_line, too_large


class Located(NamedTuple):
    """A subschema, and the address that its own references start from."""

    schema: Any
    base: str

    def inner(self, schema: Any) -> "Located":
        address = schema.get("$id") if isinstance(schema, dict) else None
        return Located(schema, urldefrag(urljoin(self.base, address)).url if isinstance(address, str) else self.base)


class References:
    def __init__(self, schema: Any) -> None:
        self.root = Located(None, "").inner(schema)
        self._by_address: dict[str, Located] | None = None

    def follow(self, source: Located) -> Located:
        reference = source.schema["$ref"]
        try:
            document, _, fragment = reference.partition("#")
            address = urljoin(source.base, document) if document else source.base
            if fragment and not fragment.startswith("/"):
                return self._at(f"{address}#{fragment}")
            target = self.root if address == self.root.base else self._at(address)
            for step in unquote(fragment).split("/")[1:]:
                key = int(step) if isinstance(target.schema, list) else step.replace("~1", "/").replace("~0", "~")
                target = target.inner(target.schema[key])
        except (AttributeError, LookupError, TypeError, ValueError):
            raise ValueError(f"json_schema does not hold the target of $ref {one_line(repr(reference), 80)}.") from None
        return target

    def _at(self, address: str) -> Located:
        if self._by_address is None:
            self._by_address = self._addresses()
        return self._by_address[address]

    def _addresses(self) -> dict[str, Located]:
        named, found = {}, [self.root]
        for place in found:
            if len(found) > MAX_PARTS:
                raise too_large("json_schema", MAX_PARTS, "parts")
            value = place.schema
            if isinstance(value, dict):
                if isinstance(address := value.get("$id"), str):
                    # Before 2019 an anchor was written as an $id.
                    named[place.base + address if address.startswith("#") else place.base] = place
                if isinstance(anchor := value.get("$anchor"), str):
                    named[f"{place.base}#{anchor}"] = place
            parts = value.values() if isinstance(value, dict) else value
            found += [place.inner(part) for part in parts if isinstance(part, dict | list)]
        return named
