/* Counts and sums over the candidates. */
#include "candidates/internal.h"

int32_t candidates_count(const candidates *c, double from_value) {
    require_indexed(c);
    return pool_count(&c->pool, at_least(from_value), NO_LIMIT);
}

HOT bool candidates_more_than(const candidates *c, int32_t count) {
    if (c->phase == INDEXED && !pool_has_bulk(&c->pool)) return c->pool.extras.count > count;
    /* Edits only take tokens from the bulk, so peaks that are out of date are still upper bounds. */
    return count < c->input.width && pool_count(&c->pool, EVERYTHING, count) > count;
}

HOT_IN(sums) OUT_OF_LINE double weigh_all(const candidates *c) {
    double bulk = pool_weigh_bulk(&c->pool, c->softmax, c->scratch->block_masses);
    return bulk + list_mass(c->pool.extras, c->softmax);
}

HOT double candidates_mass(candidates *c) {
    ASSERT(c->phase == INDEXED || candidates_status(c));
    if (c->known.mass) return c->known.mass;
    candidates_settle(c);
    if (!is_short_list(c)) return c->known.mass = weigh_all(c);
    /* A walk along these weights nearly always follows. */
    c->known.mass = list_weights(c->pool.extras, c->softmax, c->scratch->short_weights);
    c->known.weights = c->known.mass ? c->scratch->short_weights : NULL;
    return c->known.mass;
}

moments candidates_peek_moments(const candidates *c) {
    require_indexed(c);
    /* The top is summed apart. In float32 it would swallow the small weights that make up a low entropy. */
    double top = c->softmax.top;
    tally rest = pool_tally(&c->pool, between(-DBL_MAX, double_below(top)), c->softmax);
    double mass = rest.mass + candidates_count(c, top), mean_gap = rest.moment / mass;
    return (moments){mass, exact_log(mass) - mean_gap / c->softmax.temperature, top + mean_gap};
}

moments candidates_moments(candidates *c) {
    candidates_settle(c);
    moments all = candidates_peek_moments(c);
    c->known.mass = all.mass;
    return all;
}

spread candidates_spread(candidates *c) {
    candidates_settle(c);
    const pool *p = &c->pool;
    spread all = {0};
    if (pool_has_bulk(p)) {
        all = kernels_for(&p->bulk)->spread(&p->bulk, p->bulk_top);
        double shift = p->bulk_top - c->softmax.top;
        all.squares += shift * (2 * all.sum + all.count * shift);
        all.sum += all.count * shift;
        all.least += shift;
    }
    for (int32_t i = 0; i < p->extras.count; i++) {
        double gap = p->extras.values[i] - c->softmax.top;
        all.count++, all.sum += gap, all.squares += gap * gap, all.least = min_double(all.least, gap);
    }
    return all;
}

double candidates_value_at(candidates *c, double logprob) {
    double log_weight = logprob + exact_log(candidates_mass(c));
    double value = c->softmax.top + log_weight * c->softmax.temperature;
    /* A tiny temperature must not round a value that no candidate reaches down to the top. */
    return log_weight > 0 ? max_double(value, double_above(c->softmax.top)) : value;
}

double candidates_logprob(candidates *c, double value) {
    double log_mass = exact_log(candidates_mass(c));
    return (value - c->softmax.top) / c->softmax.temperature - log_mass;
}
