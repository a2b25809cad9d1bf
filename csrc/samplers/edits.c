/* The samplers that change or ban single tokens: bias and bans. */
#include "samplers/samplers.h"

/* Edits are asked for this many at a time. */
enum { CHUNK = 256 };

static void ban(candidates *c, step *s, int32_t id) {
    if (id == s->settings->infill_end) s->may_end = false;
    remove_token(c, id);
}

static void ban_each(candidates *c, step *s, ps_ids banned) {
    for (int32_t i = 0; i < banned.count; i++) ban(c, s, banned.ids[i]);
}

static bool has_any_but(candidates *c, ps_ids these) {
    int32_t present = 0;
    for (int32_t i = 0; i < these.count; i++) present += candidates_edit_one(c, these.ids[i]) != NULL;
    return candidates_more_than(c, present);
}

HOT_IN(edits) void logit_bias(candidates *c, step *s) {
    ps_ids biased = s->settings->bias_ids;
    size_t soon = (size_t)min_int(biased.count, 2 * CHUNK);
    prefetch(biased.ids, soon * sizeof(int32_t)), prefetch(s->settings->biases, soon * sizeof(double));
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
    if (s->may_end && !candidates_edit_one(c, s->settings->infill_end)) s->may_end = false;
}

void bans(candidates *c, step *s) {
    const ps_settings *settings = s->settings;
    const history *h = s->history;
    for (int32_t link = 0; (link = ngrams_next_repeat(&h->ngrams, h->length, link)) != 0;)
        ban(c, s, h->tokens[link - 1]);

    ps_sequences words = settings->bad_words_ids;
    for (int32_t w = 0; w < words.count; w++) {
        const int32_t *word = words.ids + words.starts[w];
        int32_t prefix = words.starts[w + 1] - words.starts[w] - 1;
        if (prefix <= h->length && memcmp(word, h->tokens + h->length - prefix, (size_t)prefix * sizeof *word) == 0)
            ban(c, s, word[prefix]);
    }

    bool starts_reply = h->length == 0 || !h->generated[h->length - 1];
    if (starts_reply) ban_each(c, s, settings->begin_suppress_tokens);

    /* Last, because the end is held back only while something else can be drawn. */
    bool is_short = h->generated_count < settings->min_tokens || h->length < settings->min_length;
    if (is_short && has_any_but(c, settings->eos_token_ids)) ban_each(c, s, settings->eos_token_ids);
}
