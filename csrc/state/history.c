#include "state/history.h"

#include <stdlib.h>

#include "base/numbers.h"

/* An empty history with room for at least `length` tokens, in one allocation. */
static bool allocate(history *h, history_needs needs, int64_t length) {
    if (length > PS_MAX_HISTORY) return false;
    int32_t capacity = (int32_t)min_double(PS_MAX_HISTORY, (double)(length + length / 2 + 24));
    uint64_t n = (uint64_t)capacity;
    uint64_t learned = needs.has_picker ? (n + 1) * sizeof(ps_learned) : 0, tokens = n * sizeof(int32_t);
    int32_t window = min_int(needs.penalty_window, capacity);
    uint64_t counts = window ? counts_bytes(window) : 0;
    uint64_t dry = 2 * (uint64_t)min_int(needs.dry_window, capacity) * sizeof(int32_t);
    uint64_t ngrams = needs.ngram_size ? ngrams_bytes(capacity) : 0,
             size = learned + tokens + counts + dry + ngrams + n;
    char *at = size == (size_t)size ? malloc((size_t)size) : NULL;
    if (!at) return false;
    *h =
        (history){.needs = needs, .capacity = capacity, .allocation = at, .learned = learned ? (ps_learned *)at : NULL};
    if (counts) counts_init(&h->counts, window, at + learned);
    h->tokens = (int32_t *)(at += learned + counts);
    h->dry_work = (int32_t *)(at += tokens);
    if (ngrams) ngrams_init(&h->ngrams, needs.ngram_size, capacity, at + dry);
    h->generated = (uint8_t *)(at + dry + ngrams);
    return true;
}

OUT_OF_LINE void count_window(history *h) {
    int32_t window = min_int(h->needs.penalty_window, h->length), first = h->length - window;
    counts_fill(&h->counts, h->tokens + first, h->generated + first, window);
}

/* A new history from `old` followed by `count` more tokens. `fresh` is the picker, if `old` has none. */
static bool build(history *h, history_needs needs, const ps_state *old, ps_learned fresh, const int32_t *tokens,
                  int32_t count, bool generated) {
    if (!allocate(h, needs, (int64_t)old->length + count + 1)) return false;
    size_t kept = (size_t)old->length;
    h->length = old->length + count;
    if (kept) memcpy(h->tokens, old->tokens, kept * sizeof *tokens), memcpy(h->generated, old->generated, kept);
    for (int32_t i = 0; i < count; i++) h->tokens[old->length + i] = tokens[i] & INT32_MAX;
    memset(h->generated + kept, generated, (size_t)count);
    for (int32_t i = 0; h->learned && i <= h->length; i++)
        h->learned[i] = old->learned ? old->learned[min_int(i, old->length)] : fresh;

    for (int32_t i = 0; i < h->length; i++) h->generated_count += h->generated[i];
    for (int32_t i = 1; needs.ngram_size && i <= h->length; i++) ngrams_push(&h->ngrams, h->tokens, i);
    if (needs.penalty_window) count_window(h);
    return true;
}

/* Replaces the history by its first `kept` tokens and these. Far quicker than taking many tokens one by one. */
OUT_OF_LINE bool rebuild(history *h, int32_t kept, const int32_t *tokens, int32_t count, bool generated) {
    ps_state old = {.length = kept, .tokens = h->tokens, .generated = h->generated, .learned = h->learned};
    history rebuilt;
    if (!build(&rebuilt, h->needs, &old, history_learned(h), tokens, count, generated)) return false;
    history_free(h);
    *h = rebuilt;
    return true;
}

static bool worth_rebuilding(const history *h, int32_t changes) { return changes > 64 + h->length / 8; }

bool history_init(history *h, history_needs needs, const ps_state *state, ps_learned fresh) {
    return build(h, needs, state, fresh, NULL, 0, false);
}

void history_free(history *h) { free(h->allocation); }

HOT bool history_reserve(history *h) { return h->length < h->capacity || rebuild(h, h->length, NULL, 0, false); }

HOT void history_prefetch(const history *h) {
    prefetch(h->tokens + h->length, 1), prefetch(h->generated + h->length, 1);
    if (!h->needs.penalty_window) return;
    int32_t oldest = max_int(h->length - h->needs.penalty_window, 0);
    prefetch(h->tokens + oldest, 1), prefetch(h->generated + oldest, 1);
    counts_prefetch(&h->counts);
}

/* The length has just changed, which took one position out of the window and brought one in. Either may be negative. */
HOT_IN(penalties) static void slide_window(history *h, int32_t gone, int32_t come) {
    if (gone >= 0) counts_remove(&h->counts, h->tokens[gone], h->generated[gone]);
    if (come >= 0 && !counts_add(&h->counts, h->tokens[come], h->generated[come])) count_window(h);
}

HOT void history_push(history *h, int32_t token, bool generated, ps_learned after) {
    ASSERT(h->length < h->capacity && token >= 0);
    h->tokens[h->length] = token, h->generated[h->length] = generated;
    h->length++, h->generated_count += generated;
    if (h->needs.penalty_window) slide_window(h, h->length - 1 - h->needs.penalty_window, h->length - 1);
    if (h->learned) h->learned[h->length] = after;
    if (h->needs.ngram_size) ngrams_push(&h->ngrams, h->tokens, h->length);
}

bool history_append(history *h, const int32_t *tokens, int32_t count, bool generated) {
    if (count > h->capacity - h->length || worth_rebuilding(h, count))
        return rebuild(h, h->length, tokens, count, generated);
    /* The sign is dropped here and in build, in case another thread rewrites the ids after they were checked. */
    for (int32_t i = 0; i < count; i++) history_push(h, tokens[i] & INT32_MAX, generated, history_learned(h));
    return true;
}

void history_rewind(history *h, int32_t count) {
    ASSERT(count <= h->length);
    if (worth_rebuilding(h, count) && rebuild(h, h->length - count, NULL, 0, false)) return;
    for (; count > 0; count--) {
        if (h->needs.ngram_size) ngrams_pop(&h->ngrams, h->tokens, h->length);
        h->length--, h->generated_count -= h->generated[h->length];
        if (h->needs.penalty_window) slide_window(h, h->length, h->length - h->needs.penalty_window);
    }
}
