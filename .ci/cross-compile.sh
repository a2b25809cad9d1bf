# Compiles and links the core for the platforms that cannot run here. musl can, and must give glibc's bits.
source "$(dirname "$0")/common.sh"

for target in aarch64-macos x86_64-macos x86_64-windows-gnu aarch64-windows-gnu x86_64-linux-musl; do
    native replay CC="python3 -m ziglang cc -target $target" OUT="$OUT/$target" EXTRA_FLAGS=-g0
    echo "linked for $target"
done

native replay CC=gcc OUT="$OUT/gcc"
"$OUT/gcc/replay" portable 0 300 >"$OUT/glibc-digests"
"$OUT/x86_64-linux-musl/replay" avx2 0 300 | diff "$OUT/glibc-digests" -
