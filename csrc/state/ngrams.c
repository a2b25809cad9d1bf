#include "state/ngrams.h"

#include <string.h>

/* A context's hash is a polynomial in BASE, so it rolls on in constant time. The modulus is a prime, because regular
 * texts collide modulo a power of two, and above every id, so that no two ids are alike. A collision only costs time.
 */
#define MODULUS UINT64_C(4294967291)
#define BASE UINT64_C(1583458089)

size_t ngrams_bytes(int32_t capacity) { return 6 * ((size_t)capacity + 1) * sizeof(int32_t); }

void ngrams_init(ngram_index *index, int32_t n, int32_t capacity, void *memory) {
    int32_t *words = memory;
    size_t size = (size_t)capacity + 1;
    uint64_t factor = 1;
    for (uint64_t exponent = (uint64_t)n - 1, power = BASE; exponent; exponent /= 2, power = power * power % MODULUS)
        if (exponent % 2) factor = factor * power % MODULUS;
    *index = (ngram_index){.n = n,
                           .buckets = (uint32_t)size,
                           .leaving_factor = (uint32_t)factor,
                           .whole = {words, words + 2 * size},
                           .by_context = {words + size, words + 3 * size},
                           .hashes = (uint32_t *)words + 4 * size,
                           .names = words + 5 * size};
    memset(words, 0, 2 * size * sizeof *words);
    index->hashes[0] = 0, index->names[0] = 0;
}

static int32_t *head_for(const ngram_index *index, ngram_table table, uint64_t key) {
    return &table.heads[(key * 0x9e3779b97f4a7c15u >> 32) * index->buckets >> 32];
}

static int32_t *context_head(const ngram_index *index, int32_t position) {
    return head_for(index, index->by_context, index->hashes[position]);
}

static int32_t *whole_head(const ngram_index *index, const int32_t *tokens, int32_t end) {
    return head_for(index, index->whole, index->hashes[end - 1] * BASE + (uint64_t)tokens[end - 1]);
}

/* A context that has been seen before was followed by a token, so it begins one of the n-grams. */
static int32_t name_for(const ngram_index *index, const int32_t *tokens, int32_t position) {
    int32_t size = index->n - 1;
    for (int32_t link = *context_head(index, position); link; link = index->by_context.next[link])
        if (index->hashes[link - 1] == index->hashes[position] &&
            memcmp(tokens + link - 1 - size, tokens + position - size, (size_t)size * sizeof *tokens) == 0)
            return index->names[link - 1];
    return position;
}

void ngrams_push(ngram_index *index, const int32_t *tokens, int32_t length) {
    int32_t n = index->n, token = tokens[length - 1];
    uint64_t leaving = length < n ? 0 : (uint64_t)tokens[length - n] * index->leaving_factor % MODULUS;
    index->hashes[length] =
        (uint32_t)((index->hashes[length - 1] * BASE + (uint64_t)token + MODULUS - leaving) % MODULUS);
    index->names[length] = length;
    if (length < n) return;

    int32_t *whole = whole_head(index, tokens, length), *by_context = context_head(index, length - 1);
    for (int32_t link = *whole; link; link = index->whole.next[link]) {
        if (index->names[link - 1] != index->names[length - 1] || tokens[link - 1] != token) continue;
        index->names[length] = index->names[link];
        return;
    }
    index->whole.next[length] = *whole, index->by_context.next[length] = *by_context;
    *whole = *by_context = length;
    index->names[length] = name_for(index, tokens, length);
}

void ngrams_pop(ngram_index *index, const int32_t *tokens, int32_t length) {
    if (length < index->n) return;
    int32_t *whole = whole_head(index, tokens, length);
    if (*whole != length) return;
    *whole = index->whole.next[length];
    *context_head(index, length - 1) = index->by_context.next[length];
}

int32_t ngrams_next_repeat(const ngram_index *index, int32_t length, int32_t link) {
    if (index->n == 0 || length < index->n) return 0;
    link = link ? index->by_context.next[link] : *context_head(index, length);
    while (link && index->names[link - 1] != index->names[length]) link = index->by_context.next[link];
    return link;
}
