/* The samplers that change or ban single tokens: bias, penalties and bans. And the user's, which may change any. */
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

/* `counts` are the uses that frequency and presence see. */
static void penalise(candidates *c, const ps_settings *settings, const int32_t *ids, const int32_t *counts,
                     int32_t size) {
    double *values[CHUNK];
    candidates_edit(c, ids, size, values);
    softmax how = c->softmax;
    double repeat = settings->repeat_penalty, most = limited_change(how, INFINITY);
    for (int32_t i = 0; repeat != 1 && i < size; i++) {
        if (!values[i]) continue;
        /* One term is always 0. The sign of a logit cannot be predicted, so this beats a branch. */
        double value = *values[i], positive = double_from_bits(double_bits(value) & -(uint64_t)(value > 0));
        *values[i] = clamp(positive / repeat + (value - positive) * repeat, value - most, value + most);
    }
    double frequency = settings->frequency_penalty, presence = settings->presence_penalty;
    for (int32_t i = 0; (frequency != 0 || presence != 0) && i < size; i++)
        if (values[i] && counts[i]) *values[i] -= limited_change(how, counts[i] * frequency + presence);
}

void penalties(candidates *c, step *s) {
    const ps_settings *settings = s->settings;
    const token_count *token = s->history->counts.entries, *end = token + s->history->counts.size;
    ps_ids exempt = settings->penalty_exempt;
    bool output_only = settings->count_output_only, scales = settings->repeat_penalty != 1;
    for (int32_t e = 0; token < end;) {
        int32_t ids[CHUNK], counts[CHUNK], size = 0;
        for (; token < end && size < CHUNK; token++) {
            while (e < exempt.count && exempt.ids[e] < token->id) e++;
            ids[size] = token->id, counts[size] = output_only ? token->generated : token->all;
            if ((scales || counts[size]) && !(e < exempt.count && exempt.ids[e] == token->id)) size++;
        }
        penalise(c, settings, ids, counts, size);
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
