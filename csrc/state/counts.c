#include "state/counts.h"

#include <stdlib.h>
#include <string.h>

#include "base/radix.h"

void counts_change(token_counts *counts, int32_t id, bool generated, int32_t change) {
    token_count *entry = counts->entries, *end = entry + counts->size;
    for (int32_t span = counts->size; span > 0; span /= 2) entry += entry[span / 2].id < id ? span - span / 2 : 0;
    if (entry == end || entry->id != id) {
        memmove(entry + 1, entry, (size_t)(end++ - entry) * sizeof *entry);
        *entry = (token_count){id, 0, 0};
        counts->size++;
    }
    entry->all += change;
    entry->generated += generated ? change : 0;
    if (entry->all == 0) {
        memmove(entry, entry + 1, (size_t)(end - entry - 1) * sizeof *entry);
        counts->size--;
    }
}

bool counts_fill(token_counts *counts, const int32_t *tokens, const uint8_t *generated, int32_t length) {
    if (length == 0) return true;
    uint64_t *items = malloc(2 * (size_t)length * sizeof *items);
    if (!items) return false;
    for (int32_t i = 0; i < length; i++) items[i] = (uint64_t)tokens[i] << 32 | generated[i];
    const uint64_t *sorted = radix_sort(items, items + length, length);
    for (int32_t i = 0; i < length; i++) {
        int32_t id = (int32_t)(sorted[i] >> 32);
        if (i == 0 || counts->entries[counts->size - 1].id != id)
            counts->entries[counts->size++] = (token_count){id, 0, 0};
        counts->entries[counts->size - 1].all++;
        counts->entries[counts->size - 1].generated += (int32_t)(sorted[i] & 1);
    }
    free(items);
    return true;
}
