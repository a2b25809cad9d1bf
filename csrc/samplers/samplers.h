/* The samplers, each as docs/samplers.md states it. */
#ifndef PS_SAMPLERS_H
#define PS_SAMPLERS_H

#include "candidates/candidates.h"
#include "state/history.h"
#include "state/mt19937.h"

/* What a sampler may know beside the candidates, for one draw. */
typedef struct {
    const ps_settings *settings;
    const history *history;
    void *user_context;
    int32_t position; /* in the settings' stages */
    const mt19937 *coins;
    bool used_coin;
} step;

typedef void sampler(candidates *c, step *s);

/* These edit single candidates, between candidates_begin_edits and candidates_end_edits. */
sampler logit_bias, penalties, dry, bans;
sampler top_n_sigma, top_k, tail_free, typical, top_p, min_p, epsilon, eta, xtc, temperature, user_stage;
/* Pickers shape the distribution like any stage, and then learn from the token drawn. */
sampler mirostat, adaptive_p;

ps_learned picker_fresh(const ps_settings *settings, ps_stage picker);
ps_learned picker_learn(candidates *c, const step *s, ps_stage picker, place drawn);

/* What to add to a value to change its logit. It stops at 1e30, so that no penalty overflows or masks a token. */
static inline double limited_change(softmax how, double change) { return clamp(change, -1e30, 1e30) * how.temperature; }

#endif
