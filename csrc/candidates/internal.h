/* What the files of this folder share, and no one else calls. */
#ifndef PS_CANDIDATES_INTERNAL_H
#define PS_CANDIDATES_INTERNAL_H

#include "candidates/reading.h"

/* A bulk this small is copied out of the row before anything is summed. */
enum { SPARSE_BULK = 8192 };
/* A bulk becomes extras this many blocks at a time, so that each step finds its input in the nearest cache. */
enum { BLOCKS_AT_ONCE = 8 };

/* ---- check.c ---- */

/* Asserts all that must hold of the candidates in their present form and phase. */
#ifdef PS_CHECKED
void candidates_check(const candidates *c);
#else
#define candidates_check(c) ((void)0)
#endif

static inline void require_indexed(const candidates *c) {
    ASSERT(c->phase == INDEXED || candidates_status(c));
    candidates_check(c);
}

/* ---- form.c ---- */

static inline bool is_short_list(const candidates *c) {
    return c->form == LISTED && c->pool.extras.count <= SHORT_LIST;
}
static inline void forget_sums(candidates *c) { c->known.mass = 0, c->known.weights = NULL; }

/* Finds the bulk's peaks and top, and fails on a bad logit. A bulk with nothing left is dropped. */
void index_bulk(candidates *c);
static inline double top_of(const pool *p) {
    return max_double(list_highest(p->extras), pool_has_bulk(p) ? p->bulk_top : -INFINITY);
}
/* Does both, and also fails if nothing at all is left. */
void candidates_index(candidates *c);
/* Only a shortlist can leave so many extras beside a bulk that a search would have no room to copy both. */
static inline bool extras_crowd_out_bulk(const candidates *c) {
    return 2 * c->pool.extras.count > c->input.width && pool_has_bulk(&c->pool);
}
/* After a gather into the scratch. */
void candidates_narrowed(candidates *c);
/* These few, in any order, are now all the candidates. */
void candidates_become(candidates *c, list few);
/* Leaves AS_GIVEN. Every sum starts with this. */
void candidates_settle(candidates *c);

/* ---- edit.c ---- */

/* Gives a bulk in the caller's row a mask in the scratch, if it has none, and returns it to clear bits in. */
uint16_t *candidates_own_mask(candidates *c);
/* Moves the bulk's tokens among these to the extras, as they are. */
void candidates_take(candidates *c, const int32_t *ids, int32_t count);
/* Drops the extras that edits have removed, and indexes the rest. */
void candidates_index_edited(candidates *c);

/* ---- defer.c ---- */

/* A bit for each of the first 64 of `count` ids. */
uint64_t members_among(const candidates *c, const int32_t *ids, int32_t count);
/* A bit for each id below `end`, in the scratch. */
uint64_t *mark_members(const candidates *c, int32_t end);
/* The extras from `first` on are all members, in id order. */
void apply_deferred_from(candidates *c, int32_t first);
/* Gives the deferred edit to those of `tokens` that it concerns. */
void apply_deferred_to(const candidates *c, list tokens);
/* Gives it to the whole bulk, whose members become extras. The phase is EDITING again. */
void apply_deferred(candidates *c);

/* ---- draw.c ---- */

/* The id that every number within `doubt` of u draws, or -1. There is a bulk, and the order is BY_ID. */
int32_t draw_by_id_if_sure(candidates *c, double u, double doubt);

/* ---- reshape.c ---- */

void reshape_list(const reshaping *r, list tokens);
/* Writes the weights that they have afterwards, and returns their sum. */
double weigh_reshaped(const reshaping *r, list tokens, double *weights);
/* Lists the candidates with their new logits. The phase is EDITING. */
void apply_reshaping(candidates *c);

/* ---- select.c ---- */

/* The values that `order` puts before this one; with `inclusive`, itself too. Always one interval. */
band values_before(ordering order, double value, bool inclusive);
/* A value that at least k of these reach, and few more; -DBL_MAX if none is easily found. None is above `top`. */
double floor_of_list(const candidates *c, list tokens, double top, int32_t k);
double floor_of_bulk(const candidates *c, const pool *p, int32_t k);
double candidates_floor(const candidates *c, int32_t k);
/* The first candidate whose running weight exceeds `target`. Unless they are listed, the order is not BY_ID. */
place candidates_reaching(candidates *c, double target);

#endif
