/* Fetching code ahead of its use.
 *
 * A model's step leaves none of the core in the caches, and a CPU fetches code a line at a time, as it gets there. For
 * a short chain that waiting is half of the core's time. So the functions that run together are linked together, as a
 * named group, and a group is asked for all at once. Only ELF linkers are asked to do this; it changes no result. */
#ifndef PS_HOT_H
#define PS_HOT_H

#include <stdint.h>

#include "base/compiler.h"

typedef struct {
    const char *start, *stop;
} hot_code;

/* HOT_IN puts a function in a group, and CODE_OF is the group's hot_code, once DECLARE_HOT has named it. */
#ifdef __ELF__
#define SECTION_NAME(group) "ps_" #group
#define SECTION_EDGE(edge, group) __##edge##_ps_##group /* the linker defines these */
#define HOT_IN(group) __attribute__((hot, section(SECTION_NAME(group))))
#define DECLARE_HOT(group)                                                                                             \
    extern const char SECTION_EDGE(start, group)[] __attribute__((visibility("hidden"))),                              \
        SECTION_EDGE(stop, group)[] __attribute__((visibility("hidden")))
#define CODE_OF(group) {SECTION_EDGE(start, group), SECTION_EDGE(stop, group)}
#else
#ifdef __GNUC__
#define HOT_IN(group) __attribute__((hot))
#else
#define HOT_IN(group)
#endif
#define DECLARE_HOT(group) struct hot_group
#define CODE_OF(group) {NULL, NULL}
#endif

ALWAYS_INLINE void prefetch_code(hot_code code) { prefetch(code.start, (uintptr_t)code.stop - (uintptr_t)code.start); }
#define PREFETCH_CODE(group) prefetch_code((hot_code)CODE_OF(group))

/* The kernels have groups of their own, in simd/body.h. Fetching code that will not run costs time too, so a function
 * belongs in the narrowest group that holds all of its common callers, or in none. */
DECLARE_HOT(draws);     /* what every short chain runs */
DECLARE_HOT(requests);  /* masks, logprobs and batches */
DECLARE_HOT(edits);     /* edits of single tokens */
DECLARE_HOT(penalties); /* a deferred edit, and the counts behind it */
DECLARE_HOT(sums);      /* weighing a whole row, and drawing from it */
DECLARE_HOT(searches);  /* finding a place in its order */
#define HOT HOT_IN(draws)

#endif
