/* A draw is decided without moving the chain, and then committed, which cannot fail. */
#include "chain/chain.h"

static double next_u(const ps_chain *chain) {
    double sum = mt19937_peek(&chain->draws, 0) + mt19937_peek(&chain->draws, 1) * 4294967296.0;
    return min_double(sum / 18446744073709551616.0, 1 - DBL_EPSILON / 2);
}

HOT_IN(requests) OUT_OF_LINE void report_logprobs(candidates *c, double value, ps_logprobs *out) {
    candidates_end_edits(c);
    out->logprob = candidates_logprob(c, value);
    report_leaders(c, candidates_mass(c), &out->leaders);
}

OUT_OF_LINE void report_raw_logprobs(const ps_chain *chain, candidates *c, ps_draw *draw) {
    ps_row unmasked = c->input;
    unmasked.mask = NULL;
    step s = chain_open(chain, c, c->scratch, &unmasked);
    if (!chain_run(c, &s, 0)) report_logprobs(c, logit_at(unmasked.logits, unmasked.dtype, draw->token), &draw->raw);
}

HOT static place draw_token(candidates *c, double u, bool needs_value) {
    place drawn = {.id = needs_value ? -1 : candidates_draw_early(c, u)};
    if (drawn.id < 0 && !candidates_status(c)) candidates_prepare_draw(c);
    if (drawn.id < 0 && !candidates_status(c)) drawn = candidates_draw(c, u);
    /* Only a row that changed during the call can lose all its candidates here. */
    if (drawn.id < 0 || drawn.id >= c->input.width) candidates_fail(c, PS_NOTHING_LEFT, 0);
    return drawn;
}

HOT static ps_status decide(ps_chain *chain, ps_scratch *scratch, const ps_row *input, ps_draw *draw) {
    candidates c;
    step s = chain_open(chain, &c, scratch, input);
    mt19937_prefetch(&chain->draws), history_prefetch(&chain->history);
    if (draw->has_coin) s.given_coin = &draw->coin;
    if (!history_reserve(&chain->history)) candidates_fail(&c, PS_NO_MEMORY, 0);
    if (draw->has_token && draw->token >= input->width) candidates_fail(&c, PS_BAD_TOKEN_ID, draw->token);
    chain_run_stages(&c, &s, s.settings->stage_count);
    if (candidates_status(&c)) return candidates_status(&c);

    bool has_picker = chain->history.needs.has_picker, is_candidate = true;
    place drawn;
    if (draw->has_token) {
        candidates_end_edits(&c);
        is_candidate = !candidates_status(&c) && candidates_find(&c, draw->token, &drawn);
    } else {
        drawn = draw_token(&c, draw->has_u ? draw->u : next_u(chain), has_picker || draw->final.wanted);
        draw->token = drawn.id, draw->used_u = !draw->has_u && (!has_picker || candidates_more_than(&c, 1));
    }
    if (candidates_status(&c)) return candidates_status(&c);
    draw->used_coin = s.used_coin && !draw->has_coin;
    draw->final.logprob = -INFINITY;
    /* Learning comes before the reports, which overwrite adaptive-p's side values. */
    draw->learned =
        has_picker && is_candidate ? picker_learn(&c, &s, last_stage(s.settings), drawn) : history_learned(s.history);
    if (draw->final.wanted && is_candidate) report_logprobs(&c, drawn.value, &draw->final);
    if (draw->raw.wanted) report_raw_logprobs(chain, &c, draw);
    return candidates_status(&c);
}

static void commit(ps_chain *chain, const ps_draw *draw, bool accept) {
    if (draw->used_u) mt19937_advance(&chain->draws), mt19937_advance(&chain->draws);
    if (!accept) return;
    if (draw->used_coin) mt19937_advance(&chain->coins);
    history_push(&chain->history, draw->token, true, draw->learned);
}

/* Rows differ in cost and threads wake late, so fixed shares would leave one thread waiting. */
static int32_t claim(int32_t *next_row) {
#ifdef _MSC_VER
    return _InterlockedIncrement((volatile long *)next_row) - 1;
#else
    return __atomic_fetch_add(next_row, 1, __ATOMIC_RELAXED);
#endif
}

HOT ps_status ps_decide(ps_chain *const *chains, ps_scratch *scratch, const void *logits, int64_t stride, int32_t width,
                        ps_dtype dtype, ps_draw *draws, int32_t *next_row, int32_t end) {
    for (int32_t r; (r = claim(next_row)) < end;) {
        ps_row input = {(const char *)logits + r * stride, width, dtype, draws[r].mask};
        ps_status status = decide(chains[r], scratch, &input, &draws[r]);
        if (status) return scratch->fault.row = r, status;
    }
    return PS_OK;
}

HOT void ps_commit(ps_chain *const *chains, const ps_draw *draws, int32_t count, bool accept, int64_t *tokens) {
    for (int32_t r = 0; r < count; r++) {
        commit(chains[r], &draws[r], accept);
        tokens[r] = draws[r].token;
    }
}
