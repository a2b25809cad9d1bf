# The Python tests on a core built with its assertions, AddressSanitizer and UBSan; the thread tests with ThreadSanitizer.
source "$(dirname "$0")/common.sh"

sdist "$OUT/sanitized"
python3 -m venv --clear "$OUT/sanitized/venv"

# sanitized SANITIZERS RUNTIME [pytest's arguments]
sanitized() {
    local flags="-fsanitize=$1 -fno-sanitize-recover=all" runtime bin=$OUT/sanitized/venv/bin
    runtime=$(gcc -print-file-name="$2")
    shift 2
    # Unrolled, the instrumented kernels take minutes to compile.
    CC=gcc CFLAGS="$flags -g1 -fno-omit-frame-pointer -DKEEP_LOOPS_ROLLED= -DPS_CHECKED" LDFLAGS=$flags \
        "$bin/pip" install --force-reinstall --no-cache-dir "$OUT"/sanitized/*.tar.gz pytest
    ldd "$OUT"/sanitized/venv/lib/*/site-packages/pysample/_core*.so | grep "$(basename "$runtime")"
    # A report goes straight to the terminal, since the process ends before pytest could show it.
    LD_PRELOAD=$runtime PYTHONSAFEPATH=1 "$bin/pytest" -q --capture=sys --durations=3 "$@"
}

# Python never frees some things. test_memory.py, which brings its own allocator, and the fuzzer look for leaks.
export ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=print_stacktrace=1
sanitized address,undefined,float-cast-overflow libasan.so \
    --ignore tests/reliability/test_memory.py --ignore tests/test_bench.py
# Python's own allocator would hide an overrun of what the binding takes from it. Going without is slow.
LD_PRELOAD=$(gcc -print-file-name=libasan.so) PYTHONSAFEPATH=1 PYTHONMALLOC=malloc "$OUT/sanitized/venv/bin/pytest" -q \
    --capture=sys tests/core/test_{batch,inputs,user_stages}.py tests/reliability/test_interrupts.py::test_real_signals

TSAN_OPTIONS="halt_on_error=1 die_after_fork=0" \
    sanitized thread libtsan.so tests/core/test_threads.py tests/core/test_batch.py
