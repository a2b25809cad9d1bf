"""Builds the C core. Everything else is in pyproject.toml."""

import sysconfig

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Contraction would fuse multiplies and adds on some targets only, and their bits would differ.
# Without traps, compilers may vectorise loops that select between floats, and Python's own -fwrapv would stop some.
GCC_FLAGS = [
    "-std=c11",
    "-O3",
    "-ffp-contract=off",
    "-fno-trapping-math",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-fno-wrapv",
    "-fvisibility=hidden",
]
# A short chain's time is the pages that it touches. Inlining across files and calling past the PLT save a tenth of it.
# Clang would need a linker that not every system has.
ONLY_GCC_FLAGS = ["-flto", "-fno-plt"]
MSVC_FLAGS = ["/std:c11", "/O2", "/fp:precise"]


class BuildWithFlags(build_ext):
    def build_extension(self, ext: Extension) -> None:
        if self.compiler.compiler_type == "msvc":
            ext.extra_compile_args = MSVC_FLAGS
        else:
            is_gcc = any("gcc" in word for word in self.compiler.compiler_so[:2])
            ext.extra_compile_args = ext.extra_link_args = GCC_FLAGS + ONLY_GCC_FLAGS * is_gcc
        super().build_extension(ext)


if __name__ == "__main__":
    free_threaded = sysconfig.get_config_var("Py_GIL_DISABLED")  # it has no stable ABI
    setup(
        cffi_modules=["csrc/build_ffi.py:ffibuilder"],
        cmdclass={"build_ext": BuildWithFlags},
        options={} if free_threaded else {"bdist_wheel": {"py_limited_api": "cp311"}},
    )
