/* Runs a chain's stages in order. */
#include "chain/chain.h"

#define STAGE_ENTRY(stage, function, kind) [stage] = {function, kind},
static const struct {
    sampler *run;
    stage_kind kind;
} STAGES[] = {EACH_STAGE(STAGE_ENTRY)};

#define LISTED_STAGE(stage, function, kind) LISTED_##stage,
enum { EACH_STAGE(LISTED_STAGE) LISTED_STAGES };
_Static_assert((int)LISTED_STAGES == (int)PS_STAGE_COUNT, "every ps_stage needs a line in EACH_STAGE");

HOT stage_kind kind_of(ps_stage stage) { return STAGES[stage].kind; }

HOT void ps_chain_prefetch(const ps_chain *chain) {
    prefetch(chain, offsetof(ps_chain, draws.words)), prefetch(STAGES, sizeof STAGES);
    prefetch(kernels, offsetof(kernel_table, rows[PS_FLOAT16]));
    prefetch(chain->settings, sizeof *chain->settings), prefetch(chain->settings->stages, 1);
}

HOT step chain_open(const ps_chain *chain, candidates *c, ps_scratch *scratch, const ps_row *input) {
    const ps_settings *settings = chain->settings;
    candidates_open(c, scratch, input, settings->vocab_size);
    place end;
    return (step){.settings = settings,
                  .history = &chain->history,
                  .user_context = chain->user_context,
                  .coins = &chain->coins,
                  .may_end = settings->infill_end >= 0 && candidates_find(c, settings->infill_end, &end)};
}

HOT static void prefetch_edit_code(ps_stage stage) {
    prefetch_code(stage == PS_PENALTIES ? (hot_code)CODE_OF(penalties) : (hot_code)CODE_OF(edits));
    prefetch_code(kernels->edited_code);
}

/* Neighbouring edits share one pass over the row, and those at the start share the first. */
HOT void chain_run_stages(candidates *c, step *s, int32_t end) {
    for (; s->position < end && !candidates_status(c); s->position++) {
        ps_stage stage = s->settings->stages[s->position];
        if (c->input.mask && c->input.mask->overrides && kind_of(stage) != PICKS) continue;
        if (kind_of(stage) == EDITS)
            prefetch_edit_code(stage), candidates_begin_edits(c);
        else if (kind_of(stage) == SHAPES || kind_of(stage) == PICKS || c->phase != DEFERRING)
            candidates_end_edits(c);
        if (!candidates_status(c)) STAGES[stage].run(c, s);
    }
}

ps_status chain_run(candidates *c, step *s, int32_t end) {
    chain_run_stages(c, s, end);
    if (!candidates_status(c)) candidates_end_edits(c);
    return candidates_status(c);
}
