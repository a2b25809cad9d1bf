/* The tokens still in the running, and the verbs that samplers are written in. docs/candidates.md has a glossary.
 *
 * They start as the caller's row, read in place. An edit moves its token to the extras; a cut copies the survivors
 * to the scratch; a few survivors become a plain list. Samplers see none of this. A candidate's logit is
 * value / temperature, so scaling costs nothing, and can neither overflow nor change a rank.
 *
 * Which form they take depends only on which tokens are left, never on how the others were masked.
 * A verb that fails sets the scratch's fault; the verbs after it are safe, but their results mean nothing. */
#ifndef PS_CANDIDATES_H
#define PS_CANDIDATES_H

#include "candidates/scratch.h"

/* An edit of a set of tokens that may be far larger than the part of it that will matter. */
typedef struct {
    /* Bit i says whether ids[i] is a member. `count` is at most 64. */
    uint64_t (*select)(const void *context, const int32_t *ids, int32_t count);
    /* Sets the bit of each member below `end`, which is a whole number of blocks. */
    void (*mark)(const void *context, uint64_t *bits, int32_t end);
    /* Rewrites the values of up to LIST_CHUNK members. It may write over the rest of their last group.
     * `by_id` promises that they are in id order. */
    void (*apply)(const void *context, softmax how, list members, bool by_id);
    /* If it only lowers: the highest that a member can be afterwards, if it is at most `value` before. */
    double (*ceiling)(const void *context, softmax how, double value);
    /* If it only lowers. NULL if floats cannot express it. For an indexed bulk in the caller's row, writes each
     * edited value less the bulk's top, in float, and their peaks. Returns the highest. `members` is from `mark`. */
    float (*estimate)(const void *context, softmax how, const pool *p, const uint64_t *members, float *gaps,
                      float *peaks);
    const void *context; /* lasts until the chain has run */
    int32_t size;        /* no fewer than the members */
    bool only_lowers;
} set_edit;

/* A new logit for each candidate, as a smooth function of its probability. */
typedef struct {
    void (*to_logits)(double parameter, const double *probabilities, int32_t count, double *logits);
    double parameter;
    double highest;          /* no logit is above this, or far below */
    double slope, curvature; /* the function's first two derivatives at 0 */
} probability_map;

/* The latest candidates_bend or candidates_map_probabilities. */
typedef struct {
    softmax before;
    double top, bulk_mass; /* afterwards */
    double square, cube;
    probability_map map; /* with no function, for a bend */
    double share;        /* a weight times this was a probability */
} reshaping;

typedef enum {
    AS_GIVEN, /* the bulk is where its mask left it, which no sum may depend on */
    SETTLED,  /* the bulk is in the caller's row if it is dense, and else narrowed */
    LISTED    /* there is no bulk, and the extras stand in order */
} candidates_form;

typedef enum {
    EDITING,   /* the peaks and the top are out of date, and a removed extra is still there, as -inf */
    DEFERRING, /* the same, and the bulk has yet to get the deferred edit; the extras have had it */
    RESHAPING, /* the values are still the old ones, and the block masses already the new */
    INDEXED    /* ready for every verb */
} candidates_phase;

/* Samplers read `softmax` and `input`. The rest is the verbs'. */
typedef struct {
    softmax softmax;
    ps_row input;

    candidates_form form;
    candidates_phase phase;
    pool pool;
    ordering order;
    ps_scratch *scratch;

    /* While INDEXED, worked out when first needed. */
    struct {
        double mass;           /* or 0 */
        const double *weights; /* of a short list, or NULL */
    } known;
    int32_t mapped; /* while editing: how many extras have their slot written down */
    struct {
        set_edit edit;
        softmax how;
    } deferred;
    reshaping reshaping;
    char tail[BLOCK * sizeof(float)]; /* the row's last block, if it is not whole */
} candidates;

static inline void candidates_fail(candidates *c, ps_status status, int64_t id) {
    if (!c->scratch->fault.status) c->scratch->fault = (ps_fault){status, 0, id};
}

static inline ps_status candidates_status(const candidates *c) { return c->scratch->fault.status; }

/* ---- Editing (edit.c, defer.c, shortlist.c, estimate.c) ----
 * The chain begins and ends the edits around a stage that only edits. */

void candidates_begin_edits(candidates *c);
/* Points at each id's value, to change or set to -inf; NULL where there is no such candidate. The ids are distinct. */
void candidates_edit(candidates *c, const int32_t *ids, int32_t count, double **values);
static inline double *candidates_edit_one(candidates *c, int32_t id) {
    double *value;
    candidates_edit(c, &id, 1, &value);
    return value;
}
/* An edit that only lowers is deferred: after candidates_shortlist, most of its tokens are never looked at. */
void candidates_edit_set(candidates *c, const set_edit *edit);
/* One number for each id of the row, for a sampler's own use between single edits. */
int32_t *candidates_notes(candidates *c);
/* Checks the row and indexes it. Unless a verb below says otherwise, it needs this to have run. */
void candidates_end_edits(candidates *c);
/* Ends the edits for a sampler that will keep at most the best `k`, and those within `depth` (not negative) of the top
 * value. Some of the others may be removed. */
void candidates_shortlist(candidates *c, int32_t k, double depth);
/* The same for one that will keep the best `share` of the mass, and at least `keep`. Returns the mass that it removed.
 */
double candidates_shortlist_mass(candidates *c, double share, int32_t keep);

/* All of them in order, to rewrite; candidates_end_edits follows. They become logits, and the temperature 1. */
list candidates_edit_all(candidates *c);
/* Room for a double for each, next to candidates_edit_all. It lasts until the best are asked for. */
double *candidates_side_values(candidates *c);

/* ---- New logits for all (reshape.c). They set the temperature to 1, and a stage ends with them. ---- */

/* A logit that is `gap` below the top moves to square * gap^2 + cube * gap^3 below it. Neither is negative. */
void candidates_bend(candidates *c, double square, double cube);
void candidates_map_probabilities(candidates *c, probability_map map);
/* The probability that was mapped, of a token that has just been drawn or found. */
double candidates_probability_before(candidates *c, place token);

/* ---- Order and scale (form.c) ---- */

/* Only notes the order, unless they are few. */
void candidates_order(candidates *c, ordering order);
/* All of them, sorted. */
list candidates_list(candidates *c);
/* `temperature` is above 0. It may come while an edit is deferred. */
void candidates_divide(candidates *c, double temperature);

/* ---- Counts and sums (measure.c) ---- */

typedef struct {
    double mass, entropy, mean; /* in nats; the mean value under the softmax */
} moments;

int32_t candidates_count(const candidates *c, double from_value);
/* It may come during edits. */
bool candidates_more_than(const candidates *c, int32_t count);
/* The total weight, where the top weighs 1. */
double candidates_mass(candidates *c);
moments candidates_moments(candidates *c);
spread candidates_spread(candidates *c);
/* The value at which a candidate has this probability, and the reverse. */
double candidates_value_at(candidates *c, double logprob);
double candidates_logprob(candidates *c, double value);

/* ---- Places in the order (select.c) ---- */

place candidates_at(const candidates *c, ordering order, int32_t position);
/* Ranks them, and shows the best k. A head lasts until the candidates change form, its weights until the next verb. */
list candidates_head(candidates *c, int32_t k);
/* The head again, down to `low` at least. Only the new part is sorted. */
list candidates_widen_head(candidates *c, list head, double low);
const double *candidates_head_weights(candidates *c, list head);

/* ---- Cuts (cut.c) ---- */

/* The highest always stay. */
void candidates_keep_from(candidates *c, double value);
/* These two rank them. The first may come while an edit is deferred. */
void candidates_keep_best(candidates *c, int32_t k);
void candidates_drop_best(candidates *c, int32_t k);
/* Keeps the shortest prefix that weighs more than `target`, and at least `keep`. */
void candidates_keep_mass(candidates *c, double target, int32_t keep);

#endif
