/* The repeat, frequency and presence penalties. */
#include "samplers/samplers.h"

/* Edits are asked for this many at a time. */
enum { CHUNK = 256 };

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
