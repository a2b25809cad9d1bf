/* Preloaded over glibc, this counts the allocations made from one range of code, and refuses one on request. */
#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>

void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size), __libc_free(void *memory);

/* memory_checks.py mirrors this. `refuse` is a value of `calls`. */
struct {
    _Atomic int64_t code_start, code_end, calls, bytes, peak_bytes, refuse, refused_at;
} ledger;

#define CALLER ((int64_t)(intptr_t)__builtin_return_address(0))

static bool is_watched(int64_t caller) { return caller >= ledger.code_start && caller < ledger.code_end; }

static bool is_refused(int64_t caller) {
    if (!is_watched(caller) || ++ledger.calls != ledger.refuse) return false;
    ledger.refused_at = caller;
    return true;
}

static void *recorded(int64_t caller, void *memory) {
    if (is_watched(caller) && (ledger.bytes += (int64_t)malloc_usable_size(memory)) > ledger.peak_bytes)
        ledger.peak_bytes = ledger.bytes;
    return memory;
}

void *malloc(size_t size) { return is_refused(CALLER) ? NULL : recorded(CALLER, __libc_malloc(size)); }

void *calloc(size_t count, size_t size) {
    return is_refused(CALLER) ? NULL : recorded(CALLER, __libc_calloc(count, size));
}

void free(void *memory) {
    if (is_watched(CALLER)) ledger.bytes -= (int64_t)malloc_usable_size(memory);
    __libc_free(memory);
}
