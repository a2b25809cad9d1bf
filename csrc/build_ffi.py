"""Describes the extension module to cffi. Paths are relative to the project's root, where setuptools runs."""

import re
import sysconfig
from pathlib import Path

import numpy
from cffi import FFI

CSRC = Path("csrc")
STABLE_ABI = [] if sysconfig.get_config_var("Py_GIL_DISABLED") else [("PS_STABLE_ABI", None)]

ffibuilder = FFI()
for header in ("pysample.h", "binding/binding.h"):
    ffibuilder.cdef(re.sub(r"(?m)^#.*", "", (CSRC / header).read_text()))
ffibuilder.set_source(
    "pysample._core",
    '#include "binding/module.h"',
    sources=sorted(path.as_posix() for path in CSRC.rglob("*.c")),
    depends=sorted(path.as_posix() for path in CSRC.rglob("*.h")),
    include_dirs=[CSRC.as_posix(), numpy.get_include()],
    define_macros=STABLE_ABI,
)
