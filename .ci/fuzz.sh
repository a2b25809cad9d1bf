# Fuzzes the C API briefly, from a fixed seed. For a long run: bash .ci/fuzz.sh -seed=0 -runs=-1 -max_total_time=1200
source "$(dirname "$0")/common.sh"

native fuzz OUT="$OUT/fuzz"

# Random bytes already make varied scenarios, which the fuzzer would take minutes to grow from nothing.
mkdir -p "$OUT/fuzz/corpus"
(cd "$OUT/fuzz/corpus" && python3 -c '
import pathlib, random
for seed in range(500): pathlib.Path(f"seed-{seed}").write_bytes(random.Random(seed).randbytes(500))')

"$OUT/fuzz/fuzz" -seed=1 -runs=4000 -max_len=1024 -timeout=60 -verbosity=0 -print_funcs=0 -print_final_stats=1 \
    -artifact_prefix="$OUT/fuzz/" "$@" "$OUT/fuzz/corpus" 2>&1 | grep -v '# Uses: \|ecommended dictionary'
