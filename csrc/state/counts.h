/* How often each id stands in the penalty window, kept up as tokens come and go. */
#ifndef PS_COUNTS_H
#define PS_COUNTS_H

#include "pysample.h"

typedef struct {
    int32_t id, all, generated;
} token_count;

/* Sorted by id, so that a restored chain meets them in the same order as the original did, and sums the same. */
typedef struct {
    token_count *entries;
    int32_t size;
} token_counts;

/* `change` is 1 or -1. There must be room for one more entry. */
void counts_change(token_counts *counts, int32_t id, bool generated, int32_t change);
/* Counts many tokens into an empty table. False if memory ran out. */
bool counts_fill(token_counts *counts, const int32_t *tokens, const uint8_t *generated, int32_t length);

#endif
