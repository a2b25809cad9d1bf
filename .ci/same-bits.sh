# Every compiler and instruction set must give the same bits, and compile without a warning.
source "$(dirname "$0")/common.sh"

NATIVE_SEEDS=3000 EMULATED_SEEDS=${EMULATED_SEEDS:-200}

native replay CC=gcc OUT="$OUT/gcc"
native binding CC=gcc
native binding CC=clang
native replay-simde CC=gcc OUT="$OUT/gcc"
native replay CC=gcc OUT="$OUT/gcc-lto" EXTRA_FLAGS=-flto=auto
native replay CC=clang OUT="$OUT/clang"
native replay CC=aarch64-linux-gnu-gcc OUT="$OUT/gcc-arm" EXTRA_FLAGS=-static
native replay CC="clang --target=aarch64-linux-gnu" OUT="$OUT/clang-arm" EXTRA_FLAGS=-static

"$OUT/gcc/replay" portable 0 $NATIVE_SEEDS >"$OUT/digests"
tail -n 1 "$OUT/digests"

# same SEEDS COMMAND...
same() {
    "${@:2}" 0 "$1" | grep ^seed | diff <(head -n "$1" "$OUT/digests") - | head
    echo "same bits from $1 seeds: ${*:2}"
}

cd "$OUT"
for compiler in gcc clang; do
    same $NATIVE_SEEDS $compiler/replay portable
    same $NATIVE_SEEDS $compiler/replay avx2
    if grep -qw avx512bw /proc/cpuinfo; then same $NATIVE_SEEDS $compiler/replay avx512; fi
    same "$EMULATED_SEEDS" qemu-x86_64 -cpu Nehalem $compiler/replay portable
    same "$EMULATED_SEEDS" qemu-aarch64 $compiler-arm/replay neon
done
# As setup.py links it.
same $NATIVE_SEEDS gcc-lto/replay avx2
if grep -qw avx512bw /proc/cpuinfo; then same $NATIVE_SEEDS gcc-lto/replay avx512; fi
same "$EMULATED_SEEDS" qemu-x86_64 -cpu Nehalem gcc-lto/replay portable
same "$EMULATED_SEEDS" qemu-aarch64 gcc-arm/replay portable
same "$EMULATED_SEEDS" gcc/replay-simde avx512

# Where the CPU lacks an instruction set, it must not be offered.
refused() { { "$@" 0 1 2>&1 || true; } | grep "cannot run"; }
refused qemu-x86_64 -cpu Nehalem gcc/replay avx2
refused qemu-x86_64 -cpu Haswell gcc/replay avx512
