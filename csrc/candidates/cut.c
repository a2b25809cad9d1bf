/* Removing candidates. Every cut keeps a band of values, and splits the ties at its edge by id. */
#include "candidates/internal.h"

HOT static void keep_listed(candidates *c, int32_t first, int32_t count) {
    list kept = list_part(c->pool.extras, first, count);
    if (first) list_copy(&c->pool.extras, kept);
    c->pool.extras.count = kept.count;
    candidates_index(c);
}

/* Of the tokens equal to `edge`, keeps those up to it, or else those after it. */
static void split_ties(candidates *c, place edge, bool keep_front) {
    pool_storage own = c->scratch->candidates;
    float logit = (float)clamp(edge.value, -FLT_MAX, FLT_MAX);
    int32_t after = lower_bound(own.ids, c->pool.bulk_length, edge.id + 1);
    int32_t first = keep_front ? after : 0, end = keep_front ? c->pool.bulk_length : after;
    for (int32_t i = first; logit == edge.value && i < end; i++)
        own.logits[i] = own.logits[i] == logit ? -INFINITY : own.logits[i];
    for (int32_t i = 0; i < c->pool.extras.count; i++)
        if (own.extras.values[i] == edge.value && (own.extras.ids[i] <= edge.id) != keep_front)
            own.extras.values[i] = -INFINITY;
    pool_gather(&c->pool, EVERYTHING, NO_LIMIT, own);
}

HOT_IN(searches) OUT_OF_LINE void cut_unlisted(candidates *c, place edge, bool keep_front) {
    band front = values_before(c->order, edge.value, keep_front);
    pool_gather(&c->pool, keep_front ? front : outside(front), NO_LIMIT, c->scratch->candidates);
    if (!keep_front || pool_size(&c->pool) > edge.position + 1) split_ties(c, edge, keep_front);
    candidates_narrowed(c);
}

/* Keeps the candidates up to and including `edge`, or else those after it. */
ALWAYS_INLINE void cut_at(candidates *c, place edge, bool keep_front) {
    if (c->form == LISTED)
        keep_listed(c, keep_front ? 0 : edge.position + 1, keep_front ? edge.position + 1 : NO_LIMIT);
    else
        cut_unlisted(c, edge, keep_front);
}

OUT_OF_LINE void keep_many_from(candidates *c, double value, int32_t enough) {
    pool_gather(&c->pool, at_least(value), enough, c->scratch->candidates);
    candidates_narrowed(c);
}

/* Most cuts leave few, so that is tried first. Finding out otherwise costs only the first SHORT_LIST hits. */
HOT static void keep_from(candidates *c, double value, int32_t enough) {
    list few = scratch_short_list(c->scratch);
    bool may_be_few = enough <= SHORT_LIST || enough == NO_LIMIT;
    if (!may_be_few || !pool_pick(&c->pool, value, &few))
        keep_many_from(c, value, enough);
    else if (c->form == LISTED)
        c->pool.extras = few, candidates_index(c);
    else
        candidates_become(c, few);
}

HOT void candidates_keep_from(candidates *c, double value) {
    require_indexed(c);
    keep_from(c, max_double(min_double(value, c->softmax.top), -DBL_MAX), NO_LIMIT);
}

HOT void candidates_keep_best(candidates *c, int32_t k) {
    if (c->phase == DEFERRING) candidates_shortlist(c, k, 0);
    candidates_order(c, RANKED);
    if (c->form != LISTED) {
        if (k > SHORT_LIST && !candidates_more_than(c, k)) return;
        double floor = candidates_floor(c, k);
        if (floor > -DBL_MAX) keep_from(c, floor, k);
    }
    if (c->form != LISTED)
        cut_unlisted(c, candidates_at(c, RANKED, k - 1), true);
    else if (c->pool.extras.count > k)
        keep_listed(c, 0, k);
}

void candidates_drop_best(candidates *c, int32_t k) {
    candidates_order(c, RANKED);
    cut_at(c, candidates_at(c, RANKED, k - 1), false);
}

HOT void candidates_keep_mass(candidates *c, double target, int32_t keep) {
    place edge = candidates_reaching(c, target);
    if (edge.position + 1 < keep) {
        if (!candidates_more_than(c, keep)) return;
        edge = candidates_at(c, c->order, keep - 1);
    }
    cut_at(c, edge, true);
}
