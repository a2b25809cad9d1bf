#ifndef PS_CHAIN_H
#define PS_CHAIN_H

#include "candidates/reading.h"
#include "samplers/samplers.h"

struct ps_chain {
    const ps_settings *settings;
    void *user_context;
    history history;
    mt19937 draws, coins;
};

stage_kind kind_of(ps_stage stage);

/* The picker, if the chain has one. */
static inline ps_stage last_stage(const ps_settings *settings) {
    return settings->stage_count ? settings->stages[settings->stage_count - 1] : PS_LOGIT_BIAS;
}

/* Opens the row for this chain's next draw. */
step chain_open(const ps_chain *chain, candidates *c, ps_scratch *scratch, const ps_row *input);
/* Runs the stages from `s->position` up to `end`. Their last edits are still open. */
void chain_run_stages(candidates *c, step *s, int32_t end);
/* The same, and leaves the candidates ready to be read. */
ps_status chain_run(candidates *c, step *s, int32_t end);
void report_leaders(const candidates *c, double mass, ps_leaders *leaders);

#endif
