/* Sparing most of a large deferred edit where the whole mass is needed.
 *
 * The whole row is edited in float. These estimates are candidates like any others, so the usual verbs weigh and search
 * them. What they show is then made sure of, or done exactly. */
#include "candidates/internal.h"

/* Fewer members are quicker to edit exactly. */
enum { FEWEST_MEMBERS = 4096 };

/* An estimated weight differs from the one that the exact way finds by at most this part, for each logit that it is
 * below the unedited top. That is six roundings to float in the estimate, and three in each weighing.
 * Estimates are given up if the best token is over DEEPEST_TOP below. */
#define ERROR_PER_LOGIT 8e-7
#define DEEPEST_TOP 20

static bool is_worth_estimating(const candidates *c) {
    return c->phase == DEFERRING && c->deferred.edit.estimate && c->deferred.edit.size >= FEWEST_MEMBERS;
}

/* Within these, a gap that a float cannot hold, or that reads as masked, has no weight. */
static bool is_moderate(double temperature) { return temperature >= 0.01 && temperature <= 100; }

static bool can_estimate(const candidates *c) {
    const pool *p = &c->pool;
    bool is_dense = pool_has_bulk(p) && !p->bulk.ids && candidates_more_than(c, SPARSE_BULK + p->extras.count);
    return is_dense && 2 * p->extras.count <= SPARSE_BULK && fabsf(p->bulk_top) < 1e6f &&
           is_moderate(c->softmax.temperature) && is_moderate(c->deferred.how.temperature);
}

/* The estimates borrow the extras' place and the peaks', so the true extras wait behind them. */
static list spare_extras(const candidates *c) { return list_part(c->pool.extras, c->pool.extras.count, 0); }

static void close_estimates(candidates *c) {
    list waiting = spare_extras(c);
    waiting.count = c->pool.extras.count;
    list_copy(&c->pool.extras, waiting);
    c->pool.bulk.peaks = NULL;
}

/* In logits, how far the best estimate is below the unedited top. */
static double depth_of_top(const candidates *rough) {
    return max_double(-rough->softmax.top / rough->softmax.temperature, 0);
}

/* The same tokens, whose values are estimates less the bulk's unedited top. If true, close_estimates must follow. */
static bool open_estimates(candidates *c, candidates *rough) {
    candidates_index_edited(c);
    if (candidates_status(c) || !can_estimate(c)) return false;
    *rough = *c;
    const set_edit *edit = &c->deferred.edit;
    row *bulk = &rough->pool.bulk;
    float *gaps = c->scratch->candidates.logits;
    const uint64_t *members = mark_members(c, bulk->end_block * BLOCK);
    rough->pool.bulk_top = edit->estimate(edit->context, c->deferred.how, &c->pool, members, gaps, c->scratch->peaks);
    rough->input.logits = bulk->logits = (const char *)gaps, rough->input.dtype = bulk->dtype = PS_FLOAT32;
    bulk->tail = (const char *)(gaps + bulk->full_blocks * BLOCK);

    list waiting = spare_extras(c);
    list_copy(&waiting, c->pool.extras);
    for (int32_t i = 0; i < waiting.count; i++) rough->pool.extras.values[i] -= c->pool.bulk_top;
    rough->softmax.top = top_of(&rough->pool), rough->form = SETTLED, rough->phase = INDEXED;
    if (depth_of_top(rough) <= DEEPEST_TOP && rough->pool.bulk_top >= LOWEST_LOGIT) return true;
    return close_estimates(c), false;
}

/* ---- A draw from the whole row ---- */

/* The mean distance of a token below the top is at most the entropy, which is at most the log of their number. */
static double doubt_about(const candidates *rough) {
    return ERROR_PER_LOGIT * (depth_of_top(rough) + exact_log(rough->input.width));
}

OUT_OF_LINE int32_t draw_from_estimates(candidates *c, double u) {
    candidates rough;
    if (!open_estimates(c, &rough)) return -1;
    int32_t id = draw_by_id_if_sure(&rough, u, doubt_about(&rough));
    close_estimates(c);
    return id;
}

HOT int32_t candidates_draw_early(candidates *c, double u) {
    /* Both ways give the same token, so here the row's width may help to choose. */
    bool is_quicker = is_worth_estimating(c) && c->deferred.edit.size >= c->pool.bulk_length / 24;
    return is_quicker ? draw_from_estimates(c, u) : -1;
}

/* ---- A share of the mass ----
 * The tail matters only as a sum, so only a head that is sure to hold the share is edited exactly. That rounds the
 * mass differently, so whether it is done depends only on the edit and on which tokens are left, never on the row's
 * width or masks. */

/* The head ends within DEEPEST_EDGE logits of the unedited top. It is taken wider than the estimates ask, by a share of
 * the mass and a number of logits that are each more than their worst error. */
#define DEEPEST_EDGE 100
#define SPARE_SHARE 5e-5
#define SPARE_DEPTH 1e-3

/* The tail's error moves the cut, which must stay within 1e-6 of the share asked for. Members share some roundings, and
 * ties round alike, so it does not average out. The worst found is 1.2e-7 times the product below, where 14 logits
 * stand for the tail's own depth. */
static bool tail_is_fine_enough(const candidates *rough, double share) {
    return share * (1 - share) * (depth_of_top(rough) + 14) <= 4;
}

/* Where the head ends. False if that is too deep, or the row so flat that little of it is tail. */
static bool find_edge(candidates *rough, double share, int32_t keep, place *edge) {
    candidates_order(rough, RANKED);
    /* No token weighs more than 1, and in practice a head has many times as many tokens as it has mass. */
    double target = (share + SPARE_SHARE) * candidates_mass(rough);
    if (target > rough->deferred.edit.size / 32) return false;
    *edge = candidates_reaching(rough, target);
    if (edge->position + 1 < keep) *edge = candidates_at(rough, RANKED, keep - 1);
    return edge->position + 1 >= keep && edge->value >= -DEEPEST_EDGE * rough->softmax.temperature;
}

/* Narrows the bulk of `c` to the head, as yet unedited. Returns the mass of the rest, as it weighs in `rough`. */
static double remove_tail(candidates *c, candidates *rough, place edge) {
    pool_storage own = c->scratch->candidates;
    pool head = {.bulk = rough->pool.bulk, .bulk_top = rough->pool.bulk_top};
    double tail = candidates_mass(rough) - list_mass(rough->pool.extras, rough->softmax);
    pool_gather(&head, at_least(edge.value - SPARE_DEPTH * rough->softmax.temperature), NO_LIMIT, own);
    tail -= pool_weigh_bulk(&head, rough->softmax, c->scratch->block_masses);
    for (int32_t i = 0; i < head.bulk_length; i++)
        own.logits[i] = logit_at(c->input.logits, c->input.dtype, own.ids[i]);
    pool_set_bulk(&c->pool, own, head.bulk_length);
    return max_double(tail, 0);
}

OUT_OF_LINE double end_edits_without_tail(candidates *c, double share, int32_t keep) {
    candidates rough;
    if (!open_estimates(c, &rough)) return candidates_end_edits(c), 0;
    place edge;
    double top = c->pool.bulk_top + rough.softmax.top;
    bool has_edge = tail_is_fine_enough(&rough, share) && find_edge(&rough, share, keep, &edge);
    double tail = has_edge ? remove_tail(c, &rough, edge) : 0;
    close_estimates(c);
    candidates_end_edits(c);
    /* The two tops differ by a rounding, unless the row has changed meanwhile. */
    return tail * exact_exp(min_double((top - c->softmax.top) / c->softmax.temperature, 1));
}

HOT double candidates_shortlist_mass(candidates *c, double share, int32_t keep) {
    if (is_worth_estimating(c) && share + 2 * SPARE_SHARE < 1) return end_edits_without_tail(c, share, keep);
    candidates_end_edits(c);
    return 0;
}
