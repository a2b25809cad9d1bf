/* The tokens still in the running, and the verbs that samplers are written in.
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

/* A bulk this small is copied out of the row before anything is summed. */
enum { SPARSE_BULK = 8192 };

typedef struct {
    pool pool;
    softmax softmax;
    ordering order;
    bool listed;    /* there is no bulk, and the extras stand in `order` */
    bool settled;   /* the SPARSE_BULK rule has been applied */
    bool edited;    /* the index and the top are out of date */
    int32_t mapped; /* how many extras the id-to-slot map knows */
    double mass;    /* 0 until it is needed */
    ps_row input;
    ps_scratch *scratch;
    char tail[BLOCK * sizeof(float)];
} candidates;

static inline void candidates_fail(candidates *c, ps_status status, int64_t id) {
    if (!c->scratch->fault.status) c->scratch->fault = (ps_fault){status, 0, id};
}

static inline ps_status candidates_status(const candidates *c) { return c->scratch->fault.status; }

/* ---- open.c ---- */

/* Applies the masks, but reads no logit yet: edits may follow, and then candidates_end_edits must. */
void candidates_open(candidates *c, ps_scratch *scratch, const ps_row *input, int32_t vocab_size);

/* ---- edit.c ---- */

void candidates_begin_edits(candidates *c);
/* Points at each id's value, to change or set to -inf; NULL where there is no such candidate. */
void candidates_edit(candidates *c, const int32_t *ids, int32_t count, double **values);
static inline double *candidates_edit_one(candidates *c, int32_t id) {
    double *value;
    candidates_edit(c, &id, 1, &value);
    return value;
}
/* One number for each id of the row, for a sampler's own use between begin and end. */
int32_t *candidates_notes(candidates *c);
/* Checks the row and indexes it. Every verb below needs this to have run. */
void candidates_end_edits(candidates *c);
/* All of them in order, to rewrite; candidates_end_edits follows. They become logits, and the temperature 1. */
list candidates_edit_all(candidates *c);
/* Room for a double for each, next to candidates_edit_all. It lasts until the best are asked for. */
double *candidates_side_values(candidates *c);
/* False if there is no such candidate. The position is known only in a list. */
bool candidates_find(const candidates *c, int32_t id, place *found);

/* ---- form.c: changes of form, and of order or scale ---- */

void candidates_index(candidates *c);
/* After a gather into the scratch. */
void candidates_narrowed(candidates *c);
void candidates_settle(candidates *c);
/* Moves the bulk to the extras. */
void candidates_absorb(candidates *c);
list candidates_list(candidates *c);
void candidates_order(candidates *c, ordering order);
/* `temperature` is above 0. */
void candidates_divide(candidates *c, double temperature);

/* ---- measure.c ---- */

typedef struct {
    double mass, entropy, mean; /* in nats; the mean value under the softmax */
} moments;

int32_t candidates_count(const candidates *c, double from_value);
bool candidates_more_than(const candidates *c, int32_t count);
/* Both give the total weight. The first sums it afresh, and leaves each block's part in the scratch. */
double candidates_weigh_blocks(candidates *c);
double candidates_mass(candidates *c);
moments candidates_moments(candidates *c);
/* The same, leaving the candidates exactly as they were. */
moments candidates_peek_moments(const candidates *c);
spread candidates_spread(candidates *c);
/* The value at which a candidate has this probability, and the reverse. */
double candidates_value_at(candidates *c, double logprob);
double candidates_logprob(candidates *c, double value);

/* ---- select.c ---- */

/* The values that `order` puts before this one; with `inclusive`, itself too. Always one interval. */
band values_before(ordering order, double value, bool inclusive);
/* A value that at least k candidates reach, unless they are fewer. */
double candidates_floor(const candidates *c, int32_t k);
place candidates_at(const candidates *c, ordering order, int32_t position);
/* The first candidate whose running weight exceeds `target`. Unless they are listed, the order is not BY_ID. */
place candidates_reaching(candidates *c, double target);
/* Copies the best `out->count`, or all if they are fewer, to `out`, ranked. */
void candidates_best(const candidates *c, list *out);
/* Ranks them, and shows the best k. A head lasts until the candidates change form, its weights until the next verb. */
list candidates_head(candidates *c, int32_t k);
/* The head again, down to `low` at least. Only the new part is sorted. */
list candidates_widen_head(candidates *c, list head, double low);
const double *candidates_head_weights(candidates *c, list head);

/* ---- cut.c ---- */

/* The highest always stay. */
void candidates_keep_from(candidates *c, double value);
/* These two rank them. */
void candidates_keep_best(candidates *c, int32_t k);
void candidates_drop_best(candidates *c, int32_t k);
/* Keeps the shortest prefix that weighs more than `target`, and at least `keep`. */
void candidates_keep_mass(candidates *c, double target, int32_t keep);

/* ---- draw.c ---- */

/* The first candidate whose running probability exceeds u. */
place candidates_draw(candidates *c, double u);

#endif
