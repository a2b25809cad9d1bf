"""JSON schemas."""

from pysample.grammars.json_schema.rewriting import enforceable

__all__ = ["enforceable"]
