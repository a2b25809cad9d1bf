/* What the core asks of the compiler beyond C11. */
#ifndef PS_COMPILER_H
#define PS_COMPILER_H

#include <stddef.h>

/* OUT_OF_LINE keeps a rare path out of the code that hot.h fetches ahead. */
#ifdef _MSC_VER
#include <intrin.h>
#define ALWAYS_INLINE static __forceinline
#define OUT_OF_LINE static __declspec(noinline)
#else
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline))
#endif

enum { CACHE_LINE = 64 };

/* Asks early for memory that a model's step will have pushed out of the caches. */
ALWAYS_INLINE void prefetch(const void *memory, size_t size) {
    for (size_t i = 0; i < size; i += CACHE_LINE) {
#ifdef __GNUC__
        __builtin_prefetch((const char *)memory + i);
#elif defined(_M_X64)
        _mm_prefetch((const char *)memory + i, _MM_HINT_T0);
#else
        (void)memory;
#endif
    }
}

/* Invariants and preconditions are checked only under -DPS_CHECKED, which the sanitizer and fuzz builds set.
 * They must hold for any input, even a row that another thread rewrites during the call. */
#ifdef PS_CHECKED
#include <stdio.h>
#include <stdlib.h>
#define ASSERT(condition)                                                                                              \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: broken: %s\n", __FILE__, __LINE__, #condition), abort()))
#else
#define ASSERT(condition) ((void)sizeof(!(condition)))
#endif

#endif
