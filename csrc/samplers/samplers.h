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
    const double *given_coin; /* in place of the generator's, or NULL */
    bool used_coin;
    bool may_end; /* no mask or ban has removed the settings' `infill_end` */
} step;

typedef void sampler(candidates *c, step *s);

typedef enum {
    EDITS,  /* changes single candidates, between candidates_begin_edits and candidates_end_edits */
    TRIMS,  /* needs at most the best of them, so it may start while an edit is deferred */
    SHAPES, /* cuts or rescales them as a whole */
    PICKS   /* shapes them too, and then learns from the token drawn */
} stage_kind;

/* Every stage, with its function and its kind. */
#define EACH_STAGE(X)                                                                                                  \
    X(PS_LOGIT_BIAS, logit_bias, EDITS)                                                                                \
    X(PS_PENALTIES, penalties, EDITS)                                                                                  \
    X(PS_DRY, dry, EDITS)                                                                                              \
    X(PS_BANS, bans, EDITS)                                                                                            \
    X(PS_TOP_N_SIGMA, top_n_sigma, SHAPES)                                                                             \
    X(PS_TOP_H, top_h, TRIMS)                                                                                          \
    X(PS_TOP_K, top_k, TRIMS)                                                                                          \
    X(PS_TAIL_FREE, tail_free, SHAPES)                                                                                 \
    X(PS_TYPICAL, typical, SHAPES)                                                                                     \
    X(PS_TOP_P, top_p, TRIMS)                                                                                          \
    X(PS_MIN_P, min_p, TRIMS)                                                                                          \
    X(PS_TOP_A, top_a, SHAPES)                                                                                         \
    X(PS_EPSILON, epsilon, SHAPES)                                                                                     \
    X(PS_ETA, eta, SHAPES)                                                                                             \
    X(PS_XTC, xtc, SHAPES)                                                                                             \
    X(PS_INFILL, infill, SHAPES)                                                                                       \
    X(PS_TEMPERATURE, temperature, TRIMS)                                                                              \
    X(PS_SMOOTHING, smoothing, SHAPES)                                                                                 \
    X(PS_USER_STAGE, user_stage, SHAPES)                                                                               \
    X(PS_MIROSTAT, mirostat, PICKS)                                                                                    \
    X(PS_ADAPTIVE_P, adaptive_p, PICKS)

#define DECLARE_SAMPLER(stage, function, kind) sampler function;
EACH_STAGE(DECLARE_SAMPLER)

ps_learned picker_fresh(const ps_settings *settings, ps_stage picker);
ps_learned picker_learn(candidates *c, const step *s, ps_stage picker, place drawn);

/* No edit changes a logit by more than this, so that none overflows or masks a token. */
#define LARGEST_CHANGE 1e30

/* What to add to a value to change its logit. */
static inline double limited_change(softmax how, double change) {
    return clamp(change, -LARGEST_CHANGE, LARGEST_CHANGE) * how.temperature;
}

/* Only between candidates_begin_edits and candidates_end_edits. */
static inline void remove_token(candidates *c, int32_t id) {
    double *value = candidates_edit_one(c, id);
    if (value) *value = -INFINITY;
}

#endif
