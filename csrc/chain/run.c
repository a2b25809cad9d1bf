/* Runs a chain's stages in order. */
#include "chain/chain.h"

static const struct {
    sampler *run;
    bool edits;
} STAGES[] = {
    [PS_LOGIT_BIAS] = {logit_bias, true},
    [PS_PENALTIES] = {penalties, true},
    [PS_DRY] = {dry, true},
    [PS_BANS] = {bans, true},
    [PS_TOP_N_SIGMA] = {top_n_sigma, false},
    [PS_TOP_K] = {top_k, false},
    [PS_TAIL_FREE] = {tail_free, false},
    [PS_TYPICAL] = {typical, false},
    [PS_TOP_P] = {top_p, false},
    [PS_MIN_P] = {min_p, false},
    [PS_EPSILON] = {epsilon, false},
    [PS_ETA] = {eta, false},
    [PS_XTC] = {xtc, false},
    [PS_TEMPERATURE] = {temperature, false},
    [PS_USER_STAGE] = {user_stage, false},
    [PS_MIROSTAT] = {mirostat, false},
    [PS_ADAPTIVE_P] = {adaptive_p, false},
};

step chain_open(const ps_chain *chain, candidates *c, ps_scratch *scratch, const ps_row *input) {
    candidates_open(c, scratch, input, chain->settings->vocab_size);
    return (step){.settings = chain->settings,
                  .history = &chain->history,
                  .user_context = chain->user_context,
                  .coins = &chain->coins};
}

/* Neighbouring edits share one pass over the row, and those at the start share the first. */
ps_status chain_run(candidates *c, step *s, int32_t end) {
    for (; s->position < end && !candidates_status(c); s->position++) {
        ps_stage stage = s->settings->stages[s->position];
        if (STAGES[stage].edits)
            candidates_begin_edits(c);
        else
            candidates_end_edits(c);
        if (!candidates_status(c)) STAGES[stage].run(c, s);
    }
    if (!candidates_status(c)) candidates_end_edits(c);
    return candidates_status(c);
}
