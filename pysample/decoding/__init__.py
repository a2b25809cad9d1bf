"""A decode loop for any runtime."""

from pysample.decoding.loop import Step, generate

__all__ = ["Step", "generate"]
