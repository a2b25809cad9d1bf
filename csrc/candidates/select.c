/* Finding a place in the order without sorting: quickselect, by count or by mass, on a copy in the work area. */
#include "candidates/internal.h"

typedef struct {
    ordering order;
    softmax softmax;
    bool by_mass;
    pool_storage storage;
    pool slice;       /* the part of the order that holds the answer */
    int32_t position; /* how many tokens come before the slice */
    double target;    /* the mass or count still to be passed */
} search;

HOT_IN(searches) band values_before(ordering order, double value, bool inclusive) {
    if (order.kind == BY_RANK) return at_least(inclusive ? value : double_above(value));
    /* At equal distance the higher value comes first. */
    double mirror = clamp(order.center + (order.center - value), -DBL_MAX, DBL_MAX);
    if (value < order.center) return between(inclusive ? value : double_above(value), mirror);
    return between(min_double(double_above(mirror), value), inclusive ? value : double_below(value));
}

static search start_search(const candidates *c, ordering order, bool by_mass, double target) {
    ASSERT(!extras_crowd_out_bulk(c) || candidates_status(c));
    pool_storage storage = scratch_slice(c->scratch, c->pool.extras.count);
    return (search){.order = order, .softmax = c->softmax, .by_mass = by_mass, .storage = storage, .target = target};
}

static void take_slice(search *s, const pool *from, band range, int32_t enough) {
    s->slice = *from;
    pool_gather(&s->slice, range, enough, s->storage);
}

/* In a search by count every token weighs 1. */
static tally measure(const search *s, band range) {
    if (s->by_mass) return pool_tally(&s->slice, range, s->softmax);
    int32_t count = pool_count(&s->slice, range, NO_LIMIT);
    return (tally){.count = count, .mass = count};
}

static void pass_over(search *s, tally part) { s->position += part.count, s->target -= part.mass; }

/* The median of three. The data stirs the choice, so that no fixed pattern of logits meets bad pivots every time. */
static double choose_pivot(const search *s, uint64_t *random) {
    const pool *p = &s->slice;
    double values[3];
    for (int i = 0; i < 3; i++) {
        *random = *random * 6364136223846793005u + 1442695040888963407u;
        int32_t at = (int32_t)((*random >> 32) * (uint64_t)pool_size(p) >> 32);
        values[i] = at < p->bulk_length ? s->storage.logits[at] : p->extras.values[at - p->bulk_length];
        *random ^= double_bits(values[i] + 0.0) >> 29;
    }
    return clamp(values[0], min_double(values[1], values[2]), max_double(values[1], values[2]));
}

/* The slice is all one value, so its order is by id. The bulk's ids ascend; the extras' need not. */
static place finish_among_ties(const search *s, double value) {
    const pool *p = &s->slice;
    double weight = s->by_mass ? exact_exp((value - s->softmax.top) / s->softmax.temperature) : 1;
    int32_t before = (int32_t)clamp(s->target / weight, 0, pool_size(p) - 1), id = 0;
    for (int32_t step = PS_MAX_WIDTH / 2; step; step /= 2) {
        int32_t below = lower_bound(p->bulk.ids, p->bulk_length, id + step);
        for (int32_t i = 0; i < p->extras.count; i++) below += p->extras.ids[i] < id + step;
        if (below <= before) id += step;
    }
    return (place){value, id, s->position + before};
}

HOT_IN(searches) static place finish_by_sorting(const search *s) {
    double values[SHORT_LIST];
    int32_t ids[SHORT_LIST];
    list tokens = {values, ids, 0};
    list_copy(&tokens, s->slice.extras);
    pool_list_bulk(&s->slice, &tokens);
    list_sort_short(tokens, s->order);
    place found = s->by_mass ? list_walk(tokens, s->softmax, s->target) : list_place(tokens, (int32_t)s->target);
    found.position += s->position;
    return found;
}

HOT_IN(searches) static place finish(search *s) {
    uint64_t random = 0;
    while (pool_size(&s->slice) > SHORT_LIST) {
        int32_t size = pool_size(&s->slice);
        double pivot = choose_pivot(s, &random);
        band front = values_before(s->order, pivot, true);
        tally part = measure(s, front);
        bool pivot_is_last = part.count == size;
        if (pivot_is_last) part = measure(s, front = values_before(s->order, pivot, false));
        bool in_front = part.count > 0 && part.mass > s->target;
        if (!in_front) pass_over(s, part);
        if (part.count > 0) take_slice(s, &s->slice, in_front ? front : outside(front), NO_LIMIT);
        /* The second test ends the search even if the row changed under it. */
        if ((pivot_is_last && !in_front) || pool_size(&s->slice) == size) return finish_among_ties(s, pivot);
    }
    return finish_by_sorting(s);
}

static double floor_or_none(float floor) { return floor > LOWEST_LOGIT ? floor : -DBL_MAX; }

/* The kernel takes each token for a cell's peak. Its answer is lowered a step, since they were rounded to float. */
double floor_of_list(const candidates *c, list tokens, double top, int32_t k) {
    float *peaks = scratch_floats(c->scratch);
    int32_t vectors = (tokens.count + LANES - 1) / LANES;
    for (int32_t i = 0; i < tokens.count; i++) peaks[i] = (float)min_double(tokens.values[i], FLT_MAX);
    for (int32_t i = tokens.count; i < vectors * LANES; i++) peaks[i] = -INFINITY;
    row cells = {.peaks = peaks, .end_block = vectors};
    float floor = kernels->floor(&cells, (float)clamp(top, LOWEST_LOGIT, FLT_MAX), k, peaks + vectors * LANES);
    return floor_or_none(-float_above(-floor));
}

HOT double floor_of_bulk(const candidates *c, const pool *p, int32_t k) {
    enum { ON_STACK = 32 };
    float few[ON_STACK * LANES], *spare = floor_vectors(k) <= ON_STACK ? few : scratch_floats(c->scratch);
    return floor_or_none(kernels->floor(&p->bulk, p->bulk_top, k, spare));
}

HOT double candidates_floor(const candidates *c, int32_t k) {
    if (k == 1) return c->softmax.top;
    list extras = c->pool.extras;
    double floor = pool_has_bulk(&c->pool) ? floor_of_bulk(c, &c->pool, k) : -DBL_MAX;
    /* Where the likeliest tokens were all edited, the bulk's floor lets most extras through. */
    int32_t few = max_int(k, SHORT_LIST / 2);
    if (extras.count > few && list_count(extras, at_least(floor), few) > few)
        floor = max_double(floor, floor_of_list(c, extras, c->softmax.top, k));
    return floor;
}

static void take_best(search *s, const candidates *c, int32_t k) {
    double floor = s->order.kind == BY_RANK ? candidates_floor(c, k) : -DBL_MAX;
    take_slice(s, &c->pool, at_least(floor), floor > -DBL_MAX ? k : NO_LIMIT);
}

place candidates_at(const candidates *c, ordering order, int32_t position) {
    require_indexed(c);
    if (c->form == LISTED && order.kind == c->order.kind) return list_place(c->pool.extras, position);
    search s = start_search(c, order, false, position);
    take_best(&s, c, position + 1);
    return finish(&s);
}

HOT_IN(searches) OUT_OF_LINE place search_by_mass(const candidates *c, double mass, double target) {
    ASSERT(c->order.kind == BY_RANK || c->order.kind == BY_DISTANCE);
    PREFETCH_CODE(searches), prefetch_code(kernels_for(&c->pool.bulk)->gather_code);
    double top = c->softmax.top;
    /* Tokens lighter than tail / n cannot fill the tail unless there are more than n of them. So each slice reaches at
     * most n tokens past the answer, and one with n above the row's width is sure to hold it. */
    search s = start_search(c, c->order, true, target), last_passed = s;
    double tail = max_double(mass - target, mass * DBL_EPSILON), high = DBL_MAX;
    /* An order by distance starts in the middle. Slices are cut from the top, so the first takes in all down to the
     * top's mirror image, except tokens that a later temperature has left without weight. */
    double mirror = c->order.center + (c->order.center - top);
    double first_low = c->order.kind == BY_DISTANCE ? max_double(mirror, top - 80 * c->softmax.temperature) : top;
    band last_range = EVERYTHING;
    for (double n = 512; n <= 2.0 * PS_MAX_WIDTH; n *= 16) {
        double low = min_double(first_low, top + exact_log(tail / n) * c->softmax.temperature);
        if (low > high) continue;
        take_slice(&s, &c->pool, between(low, high), NO_LIMIT);
        tally part = measure(&s, EVERYTHING);
        if (part.count && part.mass > s.target) return finish(&s);
        if (part.count) last_passed = s, last_range = between(low, high);
        pass_over(&s, part);
        high = double_below(low);
    }
    /* Rounding left the target just beyond the sum of the slices. */
    take_slice(&last_passed, &c->pool, last_range, NO_LIMIT);
    return finish(&last_passed);
}

HOT place candidates_reaching(candidates *c, double target) {
    double mass = candidates_mass(c);
    if (c->form != LISTED) return search_by_mass(c, mass, target);
    if (!c->known.weights) return list_walk(c->pool.extras, c->softmax, target);
    walk w = {.target = target};
    walk_weights(&w, c->known.weights, 0, c->pool.extras.count);
    return list_place(c->pool.extras, w.position);
}

HOT_IN(requests) void candidates_best(const candidates *c, list *out) {
    require_indexed(c);
    int32_t k = out->count;
    if (k == 0) return;
    search s = start_search(c, RANKED, false, k - 1);
    take_best(&s, c, k);
    place last = {-INFINITY, 0, 0};
    if (pool_size(&s.slice) > k) {
        last = finish(&s);
        take_slice(&s, &c->pool, at_least(last.value), k);
    }
    out->count = 0;
    for (int32_t i = 0, bulk = s.slice.bulk_length; i < pool_size(&s.slice) && out->count < k; i++) {
        place token =
            i < bulk ? (place){s.storage.logits[i], s.storage.ids[i], 0} : list_place(s.slice.extras, i - bulk);
        if (token.value > last.value || token.id <= last.id) list_append(out, token.value, token.id);
    }
    list_sort(*out, RANKED, scratch_sort_space(c->scratch));
}

list candidates_head(candidates *c, int32_t k) {
    candidates_order(c, RANKED);
    list extras = c->pool.extras;
    if (c->form == LISTED || !candidates_more_than(c, extras.count + k)) return list_part(candidates_list(c), 0, k);
    list head = {extras.values + extras.count, extras.ids + extras.count, k};
    candidates_best(c, &head);
    return head;
}

list candidates_widen_head(candidates *c, list head, double low) {
    if (c->form != LISTED && head.count) {
        /* The head may end within a group of ties, so that group is taken again. */
        double high = head.values[head.count - 1];
        while (head.count && head.values[head.count - 1] == high) head.count--;
        search s = start_search(c, RANKED, false, 0);
        take_slice(&s, &c->pool, between(low, high), NO_LIMIT);
        int32_t extras = c->pool.extras.count, needed = extras + head.count + pool_size(&s.slice);
        if (needed <= c->scratch->capacity && (!extras || candidates_more_than(c, needed - 1))) {
            list more = list_part(head, head.count, 0);
            list_copy(&more, s.slice.extras);
            pool_list_bulk(&s.slice, &more);
            list_sort(more, RANKED, scratch_sort_space(c->scratch));
            return (list){head.values, head.ids, head.count + more.count};
        }
    }
    return candidates_list(c);
}

const double *candidates_head_weights(candidates *c, list head) {
    double *weights = scratch_weights(c->scratch);
    list_weights(head, c->softmax, weights);
    return weights;
}
