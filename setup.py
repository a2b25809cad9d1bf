"""Builds the C core. Everything else is in pyproject.toml."""

import sysconfig

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Contraction would fuse multiplies and adds on some targets only, and their bits would differ.
# Without traps, compilers may vectorise loops that select between floats, and Python's own -fwrapv would stop some.
# Calls through the PLT would touch one more page.
GCC_FLAGS = [
    "-std=c11",
    "-O3",
    "-ffp-contract=off",
    "-fno-trapping-math",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-fno-wrapv",
    "-fno-plt",
    "-fvisibility=hidden",
]
MSVC_FLAGS = ["/std:c11", "/O2", "/fp:precise"]


class BuildWithFlags(build_ext):
    def build_extension(self, ext: Extension) -> None:
        if self.compiler.compiler_type == "msvc":
            ext.extra_compile_args = MSVC_FLAGS
        else:
            # Inlining across files saves a tenth of a short chain's time. Clang would need a linker that not all have.
            is_gcc = any("gcc" in word for word in self.compiler.compiler_so[:2])
            ext.extra_compile_args = ext.extra_link_args = GCC_FLAGS + ["-flto"] * is_gcc
        super().build_extension(ext)


if __name__ == "__main__":
    free_threaded = sysconfig.get_config_var("Py_GIL_DISABLED")  # it has no stable ABI
    setup(
        cffi_modules=["csrc/build_ffi.py:ffibuilder"],
        cmdclass={"build_ext": BuildWithFlags},
        options={} if free_threaded else {"bdist_wheel": {"py_limited_api": "cp311"}},
    )
