/* The samplers that change or ban single tokens: bias, penalties and bans. And the user's, which may change any. */
#include "samplers/samplers.h"

static void ban(candidates *c, int32_t id) {
    double *value = candidates_edit(c, id);
    if (value) *value = -INFINITY;
}

void logit_bias(candidates *c, step *s) {
    ps_ids biased = s->settings->bias_ids;
    for (int32_t i = 0; i < biased.count; i++) {
        double bias = s->settings->biases[i], *value;
        if (biased.ids[i] >= c->input.width)
            candidates_fail(c, PS_BAD_BIAS_ID, biased.ids[i]);
        else if (bias <= MASKED_LOGIT)
            ban(c, biased.ids[i]);
        else if (bias != 0 && (value = candidates_edit(c, biased.ids[i])) != NULL)
            change_logit(c, value, bias);
    }
}

void penalties(candidates *c, step *s) {
    const ps_settings settings = *s->settings;
    const token_counts counts = s->history->counts;
    const int32_t *exempt = settings.penalty_exempt.ids;
    double most = 1e30 * c->softmax.temperature;
    for (int32_t i = 0, e = 0; i < counts.size; i++) {
        token_count token = counts.entries[i];
        while (e < settings.penalty_exempt.count && exempt[e] < token.id) e++;
        if (e < settings.penalty_exempt.count && exempt[e] == token.id) continue;
        int32_t count = settings.count_output_only ? token.generated : token.all;
        double *value = count || settings.repeat_penalty != 1 ? candidates_edit(c, token.id) : NULL;
        if (!value) continue;
        /* Both are computed and one is picked by index: the sign of a logit cannot be predicted. */
        double scaled[2] = {*value * settings.repeat_penalty, *value / settings.repeat_penalty};
        *value = clamp(scaled[*value > 0], *value - most, *value + most);
        if (count) change_logit(c, value, -(count * settings.frequency_penalty + settings.presence_penalty));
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
