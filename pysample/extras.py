"""Optional packages."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import a package that belongs to one of pysample's extras, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f'This needs {error.name or module}. In a clone of pysample, run: pip install ".[{extra}]"'
        ) from error
