# The base suite on 64-bit Arm, under QEMU. It is too slow for every change, so `run` leaves it out.
# Arguments go to pytest.
source "$(dirname "$0")/common.sh"

ARM=$OUT/arm
SYSTEM=$ARM/system SITE=$ARM/system/usr/lib/python3/dist-packages
rm -rf "$ARM" && mkdir -p "$ARM"/apt/{lists,archives}/partial "$SYSTEM"

# Debian's Python for Arm, unpacked into a folder. apt gets a state of its own, so this machine's stays as it is.
touch "$ARM/apt/status"
arm_apt() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root \
        -o Dir::State="$ARM/apt" -o Dir::State::status="$ARM/apt/status" -o Dir::Cache="$ARM/apt" "$@"
}
arm_apt update
arm_apt install --download-only --no-install-recommends python3 libpython3-dev libstdc++6
for package in "$ARM"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$SYSTEM"; done
pip install --target "$SITE" --only-binary :all: --python-version 3.11 \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 numpy cffi pytest

# Tests start sys.executable, so that must be this script.
cat >"$ARM/python" <<END
#!/bin/sh
PYTHONHOME=$SYSTEM/usr exec qemu-aarch64 -L $SYSTEM -0 $ARM/python $SYSTEM/usr/bin/python3.11 "\$@"
END
chmod +x "$ARM/python"

# What an install would do, with a compiler for Arm.
version=$(sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
mkdir "$SITE/pysample-$version.dist-info"
printf 'Name: pysample\nVersion: %s\n' "$version" >"$SITE/pysample-$version.dist-info/METADATA"
git ls-files pysample | xargs cp --parents --target-directory "$SITE"
"$ARM/python" -c 'import runpy, sys; runpy.run_path("csrc/build_ffi.py")["ffibuilder"].emit_c_code(sys.argv[1])' "$ARM/core.c"
# shellcheck disable=SC2046
aarch64-linux-gnu-gcc $(python3 -c 'import setup; print(*setup.GCC_FLAGS)') -shared -fPIC -DPS_STABLE_ABI \
    -Icsrc -I"$SITE/numpy/_core/include" -I"$SYSTEM/usr/include/python3.11" -idirafter "$SYSTEM/usr/include" \
    "$ARM/core.c" csrc/*/*.c -o "$SITE/pysample/_core.abi3.so"

"$ARM/python" -P -c 'import platform, pysample; print(platform.machine(), pysample.isa(), pysample.__file__)'
# The checks of memory and the benchmarks' test compile C for this machine. QEMU itself aborts when a forked child
# starts a thread.
"$ARM/python" -P -m pytest -q --ignore tests/reliability/test_memory.py --ignore tests/test_bench.py \
    --deselect tests/core/test_batch.py::test_threads_work_after_a_fork "$@"
