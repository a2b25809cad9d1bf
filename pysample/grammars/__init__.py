"""Grammars: `read_source` checks a setting, and `matcher.Matcher` follows a text through it."""

from pysample.grammars.sources import KINDS, read_source

__all__ = ["KINDS", "read_source"]
