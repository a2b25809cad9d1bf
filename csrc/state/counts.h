/* How often each id stands in the penalty window, kept up as tokens come and go.
 *
 * Ids are grouped in pages of 256. A page has a bit for each id, and packs the counts of those that are present in id
 * order. So a look-up takes constant time, a new id moves at most one page's counts, and the memory in use follows
 * the number of distinct ids, not their size. Ids that no row can hold are not counted. */
#ifndef PS_COUNTS_H
#define PS_COUNTS_H

#include "pysample.h"

enum { PAGE_IDS = 256, PAGE_WORDS = PAGE_IDS / 64 };
/* A kernel may read this many counts from any place, even past the last. */
enum { USES_READ_AT_ONCE = 16 };

typedef struct {
    int32_t number, next; /* id / PAGE_IDS; the next page in its bucket, or 0 */
    int32_t first_use;    /* where its counts start in `all` and `generated` */
    int16_t size, room;
    uint8_t before[PAGE_WORDS];                          /* how many bits of `present` come before each word */
    uint64_t present[PAGE_WORDS], generated[PAGE_WORDS]; /* the ids with any use, and with a generated one */
} count_page;

/* Pages and counts are handed out in turn and never given back: when either runs out, the window is counted afresh. */
typedef struct {
    count_page *pages;        /* page 0 is empty, and stands for every page that is missing */
    int32_t *all, *generated; /* the uses of each id, and those that are not in the prompt */
    int32_t *buckets;
    int32_t page_count, page_room, use_count, use_room, bucket_count;
    int32_t distinct;
} token_counts;

/* For a window of up to `window` tokens. The memory is aligned for a uint64_t, and counts_fill must follow. */
size_t counts_bytes(int32_t window);
void counts_init(token_counts *counts, int32_t window, void *memory);
/* Forgets everything, and counts these. A whole window always fits. */
void counts_fill(token_counts *counts, const int32_t *tokens, const uint8_t *generated, int32_t length);
/* False, with nothing changed, if there is no room. */
bool counts_add(token_counts *counts, int32_t id, bool generated);
/* The token was counted. */
void counts_remove(token_counts *counts, int32_t id, bool generated);
void counts_prefetch(const token_counts *counts);
/* Writes the uses of ids that are all present. If they are known to ascend, whole pages are copied at once. */
void counts_read(const token_counts *counts, const int32_t *ids, int32_t count, bool ascending, bool generated_only,
                 int32_t *uses);

static inline count_page *counts_page(const token_counts *counts, int32_t id) {
    int32_t number = (int32_t)((uint32_t)id / PAGE_IDS), at = counts->buckets[number & (counts->bucket_count - 1)];
    while (counts->pages[at].number != number && at) at = counts->pages[at].next;
    return &counts->pages[at];
}

static inline bool page_bit(const uint64_t *bits, int32_t id) {
    return bits[(uint32_t)id / 64 % PAGE_WORDS] >> (uint32_t)id % 64 & 1;
}

#endif
