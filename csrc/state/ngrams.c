#include "state/ngrams.h"

#include <string.h>

size_t ngrams_bytes(int32_t capacity) { return 4 * ((size_t)capacity + 1) * sizeof(int32_t); }

void ngrams_init(ngram_index *index, int32_t n, int32_t capacity, void *memory) {
    int32_t *words = memory;
    size_t size = (size_t)capacity + 1;
    memset(words, 0, 2 * size * sizeof *words);
    *index = (ngram_index){n, (uint32_t)size, {words, words + 2 * size}, {words + size, words + 3 * size}};
}

static int32_t *head_for(const ngram_index *index, ngram_table table, const int32_t *gram, int32_t length) {
    uint64_t hash = 1;
    /* Only its end is hashed, so that a huge n costs no more to record. */
    for (int32_t i = length > 64 ? length - 64 : 0; i < length; i++)
        hash = (hash ^ hash >> 32 ^ (uint32_t)gram[i]) * 0x9e3779b97f4a7c15u;
    return &table.heads[(hash >> 32) * index->buckets >> 32];
}

/* The first n-gram from `link` on that starts with these tokens. */
static int32_t find(const ngram_index *index, ngram_table table, int32_t link, const int32_t *tokens,
                    const int32_t *gram, int32_t length) {
    while (link && memcmp(tokens + link - index->n, gram, (size_t)length * sizeof *gram) != 0) link = table.next[link];
    return link;
}

void ngrams_push(ngram_index *index, const int32_t *tokens, int32_t length) {
    int32_t n = index->n;
    if (n == 0 || length < n) return;
    const int32_t *gram = tokens + length - n;
    int32_t *whole = head_for(index, index->whole, gram, n),
            *by_prefix = head_for(index, index->by_prefix, gram, n - 1);
    if (find(index, index->whole, *whole, tokens, gram, n)) return;
    index->whole.next[length] = *whole, index->by_prefix.next[length] = *by_prefix;
    *whole = *by_prefix = length;
}

void ngrams_pop(ngram_index *index, const int32_t *tokens, int32_t length) {
    int32_t n = index->n;
    if (n == 0 || length < n) return;
    int32_t *whole = head_for(index, index->whole, tokens + length - n, n);
    if (*whole != length) return;
    *whole = index->whole.next[length];
    *head_for(index, index->by_prefix, tokens + length - n, n - 1) = index->by_prefix.next[length];
}

int32_t ngrams_next_repeat(const ngram_index *index, const int32_t *tokens, int32_t length, int32_t link) {
    int32_t n = index->n;
    if (n == 0 || length < n) return 0;
    const int32_t *prefix = tokens + length - (n - 1);
    link = link ? index->by_prefix.next[link] : *head_for(index, index->by_prefix, prefix, n - 1);
    return find(index, index->by_prefix, link, tokens, prefix, n - 1);
}
