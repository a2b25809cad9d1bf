/* A chain's tokens, and all that is derived from them. Only what the settings need is kept. */
#ifndef PS_HISTORY_H
#define PS_HISTORY_H

#include "state/counts.h"
#include "state/ngrams.h"

typedef struct {
    int32_t penalty_window, dry_window, ngram_size; /* 0 where the stage is off */
    bool has_picker;
} history_needs;

typedef struct {
    history_needs needs;
    int32_t length, capacity, generated_count;
    void *allocation;
    int32_t *tokens;
    uint8_t *generated;
    ps_learned *learned; /* [i] is the picker before token i, which makes rewinding free; NULL without a picker */
    token_counts counts;
    ngram_index ngrams;
    int32_t *dry_work; /* two numbers for each token of DRY's window */
} history;

/* All that return bool do so for "memory sufficed", and otherwise change nothing. */
bool history_init(history *h, history_needs needs, const ps_state *state, ps_learned fresh);
void history_free(history *h);
/* Makes sure that one history_push will fit. */
bool history_reserve(history *h);
/* Asks for what a draw and its push will read. */
void history_prefetch(const history *h);
void history_push(history *h, int32_t token, bool generated, ps_learned after);
bool history_append(history *h, const int32_t *tokens, int32_t count, bool generated);
void history_rewind(history *h, int32_t count);

static inline ps_learned history_learned(const history *h) {
    return h->learned ? h->learned[h->length] : (ps_learned){0, 0};
}

#endif
