"""Loads the C core, starts it and picks its instruction set."""

import itertools
import os

try:
    from pysample._core import ffi, lib
except ModuleNotFoundError as error:
    if error.name != "pysample._core":
        raise
    raise ImportError(
        f"pysample was imported from {os.path.dirname(__file__)}, where its C core is not built. "
        "In a clone, run `pip install -e .`, or leave the folder to use an installed copy."
    ) from None

__all__ = ["available_isas", "ffi", "isa", "lib"]


def available_isas() -> list[str]:
    """The instruction sets that this CPU can run, fastest first."""
    names = itertools.takewhile(bool, map(lib.ps_isa_available, itertools.count()))
    return [ffi.string(name).decode() for name in names]


def isa() -> str:
    """The instruction set in use: "avx512", "avx2", "neon" or "portable". `PYSAMPLE_ISA` forces one."""
    return str(ffi.string(lib.ps_isa()).decode())


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


lib.py_start(_cores)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lib.py_forked)

_forced = os.environ.get("PYSAMPLE_ISA", "").strip().lower()
if not lib.ps_isa_use((_forced or available_isas()[0]).encode()):
    raise ImportError(f"PYSAMPLE_ISA is {_forced!r}, but this CPU can run only {', '.join(available_isas())}.")
