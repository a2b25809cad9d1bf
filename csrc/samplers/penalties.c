/* The repeat, frequency and presence penalties, as one edit of the set of tokens in the window. */
#include "samplers/samplers.h"

_Static_assert((int)PAGE_IDS == (int)BLOCK, "a page of counts marks one block");
_Static_assert((int)USES_READ_AT_ONCE >= (int)LANES, "a kernel reads a vector of counts");

/* The repeat penalty alone falls on the prompt's tokens when the other two count only the output. */
static const uint64_t *penalised_in(const count_page *page, const ps_settings *settings) {
    return settings->count_output_only && settings->repeat_penalty == 1 ? page->generated : page->present;
}

HOT_IN(penalties) static uint64_t select_penalised(const void *context, const int32_t *ids, int32_t count) {
    const step *s = context;
    uint64_t members = 0;
    for (int32_t i = count - 1; i >= 0; i--)
        members = 2 * members + page_bit(penalised_in(counts_page(&s->history->counts, ids[i]), s->settings), ids[i]);
    ps_ids exempt = s->settings->penalty_exempt;
    for (uint64_t left = exempt.count ? members : 0; left; left &= left - 1)
        members ^= (uint64_t)has_id(exempt, ids[lowest_set_bit(left)]) << lowest_set_bit(left);
    return members;
}

static void mark_penalised(const void *context, uint64_t *bits, int32_t end) {
    const step *s = context;
    const token_counts *counts = &s->history->counts;
    for (const count_page *page = counts->pages + 1; page < counts->pages + counts->page_count; page++)
        if (page->number < end / PAGE_IDS)
            memcpy(bits + page->number * PAGE_WORDS, penalised_in(page, s->settings), sizeof page->present);
    ps_ids exempt = s->settings->penalty_exempt;
    for (int32_t i = 0; i < exempt.count && exempt.ids[i] < end; i++)
        bits[exempt.ids[i] / 64] &= ~(UINT64_C(1) << exempt.ids[i] % 64);
}

static penalty amounts_for(const ps_settings *settings, softmax how) {
    return (penalty){settings->repeat_penalty, settings->frequency_penalty, settings->presence_penalty, LARGEST_CHANGE,
                     how.temperature};
}

static bool some_have_no_uses(const ps_settings *settings) {
    return settings->count_output_only && settings->repeat_penalty != 1;
}

static bool needs_uses(const ps_settings *settings) {
    return settings->frequency_penalty != 0 || (settings->presence_penalty != 0 && some_have_no_uses(settings));
}

HOT_IN(penalties) static void penalise(const void *context, softmax how, list tokens, bool by_id) {
    const step *s = context;
    const ps_settings *settings = s->settings;
    int32_t uses[LIST_CHUNK + GROUP];
    if (needs_uses(settings)) {
        counts_read(&s->history->counts, tokens.ids, tokens.count, by_id, settings->count_output_only, uses);
        memset(uses + tokens.count, 0, GROUP * sizeof *uses);
    }
    kernels->penalise(tokens.values, needs_uses(settings) ? uses : NULL, tokens.count, amounts_for(settings, how));
}

HOT_IN(penalties) static double after_mildest_penalty(const void *context, softmax how, double value) {
    const ps_settings *settings = ((const step *)context)->settings;
    double values[GROUP] = {value};
    int32_t fewest_uses[GROUP] = {!some_have_no_uses(settings)};
    kernels->penalise(values, fewest_uses, 1, amounts_for(settings, how));
    return values[0];
}

static rough_penalty rough_amounts(const ps_settings *settings, softmax how, float top) {
    penalty exact = amounts_for(settings, how);
    double penalised_top[GROUP] = {top};
    kernels->penalise(penalised_top, needs_uses(settings) ? (int32_t[GROUP]){0} : NULL, 1, exact);
    return (rough_penalty){.top = top,
                           .above_zero = (float)(1 / exact.repeat),
                           .below_zero = (float)exact.repeat,
                           .at_top = (float)(penalised_top[0] - top),
                           .first_use = (float)((exact.frequency + exact.presence) * how.temperature),
                           .later_use = (float)(exact.frequency * how.temperature)};
}

static float estimate_penalised(const void *context, softmax how, const pool *p, const uint64_t *members, float *gaps,
                                float *peaks) {
    const step *s = context;
    const token_counts *counts = &s->history->counts;
    const int32_t *uses = s->settings->count_output_only ? counts->generated : counts->all;
    bool with_uses = needs_uses(s->settings);
    enum { AHEAD = 8 };
    rough_penalty amounts = rough_amounts(s->settings, how, p->bulk_top);
    float highest = -INFINITY;
    for (int32_t b = p->bulk.first_block; b < p->bulk.end_block; b++) {
        /* Pages keep their counts in no order, so the CPU cannot foresee them. */
        const count_page *page = counts_page(counts, b * BLOCK), *later = counts_page(counts, (b + AHEAD) * BLOCK);
        if (with_uses) prefetch(uses + later->first_use, (size_t)later->size * sizeof *uses + CACHE_LINE);
        penalised_block tokens = {(const uint16_t *)(members + b * BLOCK_WORDS), (const uint16_t *)page->present,
                                  with_uses && page->size ? uses + page->first_use : NULL};
        float peak = kernels_for(&p->bulk)->estimate(&p->bulk, b, &amounts, &tokens, gaps, peaks);
        highest = peak > highest ? peak : highest;
    }
    return highest;
}

HOT_IN(penalties) void penalties(candidates *c, step *s) {
    const ps_settings *settings = s->settings;
    double frequency = settings->frequency_penalty;
    bool only_lowers = settings->repeat_penalty >= 1 && frequency >= 0 && frequency + settings->presence_penalty >= 0;
    bool fits_floats = settings->repeat_penalty + frequency + fabs(settings->presence_penalty) < 1e6;
    candidates_edit_set(c, &(set_edit){select_penalised, mark_penalised, penalise, after_mildest_penalty,
                                       fits_floats ? estimate_penalised : NULL, s, s->history->counts.distinct,
                                       only_lowers});
}
