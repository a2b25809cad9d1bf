"""Compiles native.c for this very CPU."""

import os
import shlex
import shutil
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cffi import FFI

COMPILER = shlex.split(os.environ.get("CC", "cc"))
CAN_COMPILE = shutil.which(COMPILER[0]) is not None

ffi = FFI()
ffi.cdef("""
    uint32_t read_once(const void *row, size_t count);
    int32_t llama_draw(void **functions, void *chain, void *room, const void *row, int32_t width);
    void apply_tail_free(void *sampler, void *candidates);
    struct tail_free { void *cut; float z; size_t min_keep; };
""")


@cache
def library() -> Any:
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        built, source = Path(folder, "native.so"), Path(__file__).with_suffix(".c")
        subprocess.run([*COMPILER, "-O3", "-march=native", "-fPIC", "-shared", source, "-o", built], check=True)
        return ffi.dlopen(str(built))
