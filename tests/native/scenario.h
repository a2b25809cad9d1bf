/* One chain's life, as some bytes dictate it. A broken promise aborts. */
#ifndef SCENARIO_H
#define SCENARIO_H

#include "inputs.h"

typedef struct {
    uint64_t digest; /* of every bit that the core answered */
    int32_t draws, wide_draws;
} outcome;

/* Each draw is repeated on `twin_isa`, which must agree. */
outcome run_scenario(const uint8_t *bytes, size_t size, const char *twin_isa);

/* ---- traps.c ---- */

/* A scratch for rows up to `width` whose parts are separate allocations, so that AddressSanitizer sees between them. */
typedef struct {
    ps_scratch *scratch;
    void *parts[6];
} split_scratch;

split_scratch split_scratch_new(int32_t width);
void split_scratch_free(split_scratch *s);

/* Plays another thread, repeatably: swaps the rows' contents as the core enters its `first` function from now, and
 * again every `period` after that. Needs a core built with -finstrument-functions. */
void start_rewriting(test_row *read, test_row *other, int32_t first, int32_t period);
void stop_rewriting(void);

#endif
