"""Describes the extension module to cffi. Paths are relative to the project's root, where setuptools runs."""

import re
from pathlib import Path

from cffi import FFI

CSRC = Path("csrc")
USER_STAGE = 'extern "Python" bool call_user_stage(void *, int32_t, const int32_t *, double *, int32_t);'

ffibuilder = FFI()
ffibuilder.cdef(re.sub(r"(?m)^#.*", "", (CSRC / "pysample.h").read_text()) + USER_STAGE)
ffibuilder.set_source(
    "pysample._core",
    '#include "pysample.h"',
    sources=sorted(path.as_posix() for path in CSRC.rglob("*.c")),
    depends=sorted(path.as_posix() for path in CSRC.rglob("*.h")),
    include_dirs=[CSRC.as_posix()],
)
