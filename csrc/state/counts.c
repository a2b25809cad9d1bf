#include "state/counts.h"

#include "base/numbers.h"

/* With this many buckets, no two pages of a vocabulary of 262,144 share one. */
enum { MOST_BUCKETS = 1024 };

/* A fresh count takes at most one page and two counts a token. The rest is what makes counting afresh rare. */
static token_counts sized_for(int32_t window) {
    int32_t ids = min_int(window, PS_MAX_WIDTH), buckets = 2;
    while (buckets < min_int(2 * ids, MOST_BUCKETS)) buckets *= 2;
    return (token_counts){
        .page_room = 1 + min_int(ids + ids / 8, PS_MAX_WIDTH / PAGE_IDS), .use_room = 3 * ids, .bucket_count = buckets};
}

size_t counts_bytes(int32_t window) {
    token_counts sizes = sized_for(window);
    return (size_t)sizes.bucket_count * sizeof(int32_t) + (size_t)sizes.page_room * sizeof(count_page) +
           (2 * (size_t)sizes.use_room + USES_READ_AT_ONCE) * sizeof(int32_t);
}

void counts_init(token_counts *counts, int32_t window, void *memory) {
    *counts = sized_for(window);
    counts->buckets = memory;
    counts->pages = (count_page *)(counts->buckets + counts->bucket_count);
    counts->all = (int32_t *)(counts->pages + counts->page_room), counts->generated = counts->all + counts->use_room;
}

static int32_t word_of(int32_t id) { return (int32_t)((uint32_t)id / 64 % PAGE_WORDS); }
static uint64_t bit_of(int32_t id) { return UINT64_C(1) << (uint32_t)id % 64; }

/* How many of the page's ids are below this one. */
static int32_t rank_in(const count_page *page, int32_t id) {
    return page->before[word_of(id)] + count_set_bits(page->present[word_of(id)] & (bit_of(id) - 1));
}

/* NULL if a new page is needed and there is none. */
HOT_IN(penalties) static count_page *page_for(token_counts *counts, int32_t id) {
    count_page *page = counts_page(counts, id);
    if (page != counts->pages) return page;
    if (counts->page_count == counts->page_room) return NULL;
    int32_t number = id / PAGE_IDS, *bucket = &counts->buckets[number & (counts->bucket_count - 1)];
    counts->pages[counts->page_count] = (count_page){.number = number, .next = *bucket};
    *bucket = counts->page_count++;
    return &counts->pages[*bucket];
}

HOT_IN(penalties) static void move_uses(token_counts *counts, int32_t to, int32_t from, int32_t count) {
    if (count == 0) return;
    memmove(counts->all + to, counts->all + from, (size_t)count * sizeof(int32_t));
    memmove(counts->generated + to, counts->generated + from, (size_t)count * sizeof(int32_t));
}

/* Moves the page's counts to a larger place. False if there is none. */
HOT_IN(penalties) static bool give_room(token_counts *counts, count_page *page, int32_t room) {
    room = min_int(room, PAGE_IDS);
    if (room > counts->use_room - counts->use_count) return false;
    move_uses(counts, counts->use_count, page->first_use, page->size);
    page->first_use = counts->use_count, page->room = (int16_t)room;
    counts->use_count += room;
    return true;
}

/* An id comes (1) or goes (-1). */
static void change_presence(token_counts *counts, count_page *page, int32_t id, int change) {
    page->present[word_of(id)] ^= bit_of(id);
    for (int32_t word = 1; word < PAGE_WORDS; word++)
        page->before[word] = (uint8_t)(page->before[word] + (word > word_of(id) ? change : 0));
    page->size = (int16_t)(page->size + change);
    counts->distinct += change;
}

HOT_IN(penalties) static void add_use(token_counts *counts, count_page *page, int32_t id, bool generated) {
    int32_t at = page->first_use + rank_in(page, id);
    counts->all[at]++, counts->generated[at] += generated;
    page->generated[word_of(id)] |= generated ? bit_of(id) : 0;
}

void counts_fill(token_counts *counts, const int32_t *tokens, const uint8_t *generated, int32_t length) {
    memset(counts->buckets, 0, (size_t)counts->bucket_count * sizeof *counts->buckets);
    counts->pages[0] = (count_page){.number = -1};
    counts->page_count = 1, counts->use_count = counts->distinct = 0;

    /* Finding the ids first lets each page be placed once, at its final size and half as much again. */
    for (int32_t i = 0; i < length; i++) {
        if (tokens[i] >= PS_MAX_WIDTH) continue;
        count_page *page = page_for(counts, tokens[i]);
        ASSERT(page);
        page->present[word_of(tokens[i])] |= bit_of(tokens[i]);
    }
    for (count_page *page = counts->pages + 1; page < counts->pages + counts->page_count; page++) {
        int32_t size = 0;
        for (int32_t word = 0; word < PAGE_WORDS; word++)
            page->before[word] = (uint8_t)size, size += count_set_bits(page->present[word]);
        bool fits = give_room(counts, page, size + (size + 1) / 2);
        ASSERT(fits);
        page->size = (int16_t)size, counts->distinct += size;
    }
    memset(counts->all, 0, (size_t)counts->use_count * sizeof(int32_t));
    memset(counts->generated, 0, (size_t)counts->use_count * sizeof(int32_t));
    for (int32_t i = 0; i < length; i++)
        if (tokens[i] < PS_MAX_WIDTH) add_use(counts, counts_page(counts, tokens[i]), tokens[i], generated[i]);
}

HOT_IN(penalties) bool counts_add(token_counts *counts, int32_t id, bool generated) {
    if (id >= PS_MAX_WIDTH) return true;
    count_page *page = page_for(counts, id);
    if (!page) return false;
    if (!page_bit(page->present, id)) {
        if (page->size == page->room && !give_room(counts, page, max_int(2 * page->room, 2))) return false;
        int32_t rank = rank_in(page, id), at = page->first_use + rank;
        move_uses(counts, at + 1, at, page->size - rank);
        counts->all[at] = counts->generated[at] = 0;
        change_presence(counts, page, id, 1);
    }
    add_use(counts, page, id, generated);
    return true;
}

HOT_IN(penalties) void counts_remove(token_counts *counts, int32_t id, bool generated) {
    if (id >= PS_MAX_WIDTH) return;
    count_page *page = counts_page(counts, id);
    ASSERT(page_bit(generated ? page->generated : page->present, id));
    int32_t rank = rank_in(page, id), at = page->first_use + rank;
    counts->all[at]--, counts->generated[at] -= generated;
    if (counts->generated[at] == 0) page->generated[word_of(id)] &= ~bit_of(id);
    if (counts->all[at] > 0) return;
    move_uses(counts, at, at + 1, page->size - rank - 1);
    change_presence(counts, page, id, -1);
}

/* All of a short window's counts, and of a long one's the oldest pages, which tend to hold the commonest tokens. */
HOT void counts_prefetch(const token_counts *counts) {
    enum { MOST_PAGES = 24, MOST_USES = 128 };
    size_t uses = (size_t)min_int(counts->use_count, MOST_USES) * sizeof(int32_t);
    prefetch(counts->buckets, (size_t)min_int(counts->bucket_count, 256) * sizeof(int32_t));
    prefetch(counts->pages, (size_t)min_int(counts->page_count, MOST_PAGES) * sizeof(count_page));
    prefetch(counts->all, uses), prefetch(counts->generated, uses);
}

/* How many of these ascending ids are the page's next ones, if they leave none out; else 0. They leave none out if they
 * are as far apart in the list as in the page. */
static int32_t run_in_page(const count_page *page, const int32_t *ids, int32_t count) {
    int32_t rank = rank_in(page, ids[0]), run = min_int(page->size - rank, count), last = ids[run - 1];
    return last / PAGE_IDS == page->number && rank_in(page, last) == rank + run - 1 ? run : 0;
}

ALWAYS_INLINE int32_t place_of(const token_counts *counts, int32_t id) {
    const count_page *page = counts_page(counts, id);
    ASSERT(page_bit(page->present, id));
    return page->first_use + rank_in(page, id);
}

HOT_IN(penalties)
void counts_read(const token_counts *counts, const int32_t *ids, int32_t count, bool ascending, bool generated_only,
                 int32_t *uses) {
    const int32_t *from = generated_only ? counts->generated : counts->all;
    int32_t first = 0;
    for (int32_t run; ascending && first < count; first += run) {
        if (!(run = run_in_page(counts_page(counts, ids[first]), ids + first, count - first))) break;
        memcpy(uses + first, from + place_of(counts, ids[first]), (size_t)run * sizeof *uses);
    }
    /* A long window's counts are seldom in the cache. Found first and read afterwards, they are all fetched at once. */
    for (int32_t i = first; i < count; i++) uses[i] = place_of(counts, ids[i]), prefetch(from + uses[i], 1);
    for (int32_t i = first; i < count; i++) uses[i] = from[uses[i]];
}
