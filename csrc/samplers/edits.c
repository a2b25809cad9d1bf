/* The samplers that change or ban single tokens: bias and bans. And the user's, which may change any. */
#include "samplers/samplers.h"

/* Edits are asked for this many at a time. */
enum { CHUNK = 256 };

static void ban(candidates *c, int32_t id) {
    double *value = candidates_edit_one(c, id);
    if (value) *value = -INFINITY;
}

void logit_bias(candidates *c, step *s) {
    ps_ids biased = s->settings->bias_ids;
    int32_t inside = lower_bound(biased.ids, biased.count, c->input.width);
    if (inside < biased.count) candidates_fail(c, PS_BAD_BIAS_ID, biased.ids[inside]);
    softmax how = c->softmax;
    for (int32_t first = 0; first < inside; first += CHUNK) {
        double *values[CHUNK];
        const double *biases = s->settings->biases + first;
        int32_t count = min_int(CHUNK, inside - first);
        candidates_edit(c, biased.ids + first, count, values);
        for (int32_t i = 0; i < count; i++)
            if (values[i]) *values[i] += biases[i] > MASKED_LOGIT ? limited_change(how, biases[i]) : -INFINITY;
    }
}

void bans(candidates *c, step *s) {
    const history *h = s->history;
    for (int32_t link = 0; (link = ngrams_next_repeat(&h->ngrams, h->tokens, h->length, link)) != 0;)
        ban(c, h->tokens[link - 1]);

    ps_sequences words = s->settings->bad_words_ids;
    for (int32_t w = 0; w < words.count; w++) {
        const int32_t *word = words.ids + words.starts[w];
        int32_t prefix = words.starts[w + 1] - words.starts[w] - 1;
        if (prefix <= h->length && memcmp(word, h->tokens + h->length - prefix, (size_t)prefix * sizeof *word) == 0)
            ban(c, word[prefix]);
    }

    ps_ids ends = s->settings->eos_token_ids;
    for (int32_t i = 0; h->generated_count < s->settings->min_tokens && i < ends.count; i++) ban(c, ends.ids[i]);
}

void user_stage(candidates *c, step *s) {
    list all = candidates_edit_all(c);
    if (s->settings->user_stage(s->user_context, s->position, all.ids, all.values, all.count))
        candidates_end_edits(c);
    else
        candidates_fail(c, PS_USER_STAGE_FAILED, s->position);
}
