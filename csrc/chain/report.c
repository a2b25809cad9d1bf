/* Looking at what a chain would do, without drawing. */
#include "chain/chain.h"

void report_leaders(const candidates *c, double mass, ps_leaders *leaders) {
    list best = {leaders->logprobs, leaders->ids, leaders->count};
    candidates_best(c, &best);
    kernels->to_logits(best.values, best.count, c->softmax.top, c->softmax.temperature, exact_log(mass));
    leaders->count = best.count;
}

ps_status ps_survive(const ps_chain *chain, ps_scratch *scratch, const ps_row *input, ps_survivors *out) {
    candidates c;
    step s = chain_open(chain, &c, scratch, input);
    if (chain_run(&c, &s, s.settings->stage_count)) return candidates_status(&c);
    double mass = candidates_mass(&c);
    candidates_absorb(&c);
    list all = c.pool.extras;
    *out = (ps_survivors){all.count, all.ids, all.values, c.softmax.top, c.softmax.temperature, mass};
    return candidates_status(&c);
}

ps_status ps_rank(ps_scratch *scratch, int32_t *ids, double *values, int32_t count) {
    if (!scratch_reserve(scratch, count)) return PS_NO_MEMORY;
    list_sort((list){values, ids, count}, RANKED, scratch_sort_space(scratch));
    return PS_OK;
}

void ps_to_logits(double *values, int32_t count, double top, double temperature) {
    kernels->to_logits(values, count, top, temperature, 0);
}

/* What the survivors weighed in the input. The bulk still holds its logits; the extras' are read again. */
static double input_mass(const candidates *c, softmax original) {
    double mass = pool_weigh_bulk(&c->pool, original, c->scratch->block_masses), logits[LIST_CHUNK];
    for (int32_t first = 0; first < c->pool.extras.count; first += LIST_CHUNK) {
        list chunk = list_part(c->pool.extras, first, LIST_CHUNK);
        for (int32_t i = 0; i < chunk.count; i++) logits[i] = logit_at(c->input.logits, c->input.dtype, chunk.ids[i]);
        mass += list_mass((list){logits, chunk.ids, chunk.count}, original);
    }
    return mass;
}

ps_status ps_explain(const ps_chain *chain, ps_scratch *scratch, const ps_row *input, ps_report *reports) {
    candidates c;
    step s = chain_open(chain, &c, scratch, input);
    softmax original = {0, 1};
    double whole = 0;
    bool was_deferring = false;
    for (int32_t stages = 0; stages <= s.settings->stage_count; stages++) {
        /* A report needs a deferred edit in full, but the next stage must meet it as in a draw. So the row is opened
         * again. No user's stage runs twice, since nothing is deferred after one. */
        if (was_deferring) s = chain_open(chain, &c, scratch, input);
        chain_run_stages(&c, &s, stages);
        was_deferring = c.phase == DEFERRING;
        if (chain_run(&c, &s, stages)) break;
        ps_report *report = &reports[stages];
        moments all = candidates_peek_moments(&c);
        if (stages == 0) original = c.softmax, whole = all.mass;
        report->tokens_left = candidates_count(&c, -DBL_MAX);
        report->entropy = all.entropy;
        bool lost_none = report->tokens_left == reports[0].tokens_left;
        report->mass_kept = lost_none ? 1 : min_double(input_mass(&c, original) / whole, 1);
        report_leaders(&c, all.mass, &report->leaders);
    }
    return candidates_status(&c);
}
