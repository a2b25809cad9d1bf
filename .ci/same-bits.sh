# Every compiler and instruction set must give the same bits, and compile without a warning.
source "$(dirname "$0")/common.sh"

SCENARIOS=${SCENARIOS:-1000}
native replay CC=gcc OUT="$OUT/gcc"
native replay-simde CC=gcc OUT="$OUT/gcc"
native replay CC=clang OUT="$OUT/clang"
native replay CC=aarch64-linux-gnu-gcc OUT="$OUT/gcc-arm" EXTRA_FLAGS=-static
native replay CC="clang --target=aarch64-linux-gnu" OUT="$OUT/clang-arm" EXTRA_FLAGS=-static

"$OUT/gcc/replay" portable 0 "$SCENARIOS" >"$OUT/digests"
tail -n 1 "$OUT/digests"

same() {
    "$@" 0 "$SCENARIOS" | diff "$OUT/digests" - | head
    echo "same bits: ${*/$OUT\//}"
}

for compiler in gcc clang; do
    same "$OUT/$compiler/replay" portable
    same "$OUT/$compiler/replay" avx2
    if grep -qw avx512f /proc/cpuinfo; then same "$OUT/$compiler/replay" avx512; fi
    same qemu-x86_64 -cpu Nehalem "$OUT/$compiler/replay" portable
    same qemu-aarch64 "$OUT/$compiler-arm/replay" neon
done
same qemu-aarch64 "$OUT/gcc-arm/replay" portable
same "$OUT/gcc/replay-simde" avx512

# Where the CPU lacks an instruction set, it must not be offered.
refused() { { "$@" 0 1 2>&1 || true; } | grep "cannot run"; }
refused qemu-x86_64 -cpu Nehalem "$OUT/gcc/replay" avx2
refused qemu-x86_64 -cpu Haswell "$OUT/gcc/replay" avx512
