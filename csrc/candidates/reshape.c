/* Giving every candidate a new logit.
 *
 * Written out, that takes a double for each token of the row. But a draw in id order needs only the mass of each block,
 * and the new logits of the one block that it lands in. So the masses are summed straight from the row, and the rest
 * is put off until a verb other than the draw needs it. */
#include "candidates/internal.h"

/* Turns values into new logits, or, for a map of probabilities, only into those. They have room for whole groups. */
static void first_step(const reshaping *r, list tokens, double *out) {
    if (r->map.to_logits) {
        list_weights(tokens, r->before, out);
        for (size_t i = 0; i < (size_t)tokens.count; i++) out[i] *= r->share;
        return;
    }
    double top = r->top, square = r->square, cube = r->cube, temperature = r->before.temperature;
    for (size_t i = 0; i < (size_t)tokens.count; i++) {
        double gap = min_double(top - clamp(tokens.values[i] / temperature, -DBL_MAX, DBL_MAX), DBL_MAX);
        out[i] = max_double(top - gap * (gap * (square + cube * gap)), -DBL_MAX);
    }
}

static void second_step(const reshaping *r, const double *from, list tokens) {
    if (r->map.to_logits)
        r->map.to_logits(r->map.parameter, from, tokens.count, tokens.values);
    else
        memcpy(tokens.values, from, (size_t)tokens.count * sizeof *from);
}

void reshape_list(const reshaping *r, list tokens) {
    double between[LIST_CHUNK];
    for (int32_t first = 0; first < tokens.count; first += LIST_CHUNK) {
        list chunk = list_part(tokens, first, LIST_CHUNK);
        first_step(r, chunk, between);
        second_step(r, between, chunk);
    }
}

double weigh_reshaped(const reshaping *r, list tokens, double *weights) {
    double between[LIST_CHUNK], logits[LIST_CHUNK], mass = 0;
    for (int32_t first = 0; first < tokens.count; first += LIST_CHUNK) {
        list chunk = list_part(tokens, first, LIST_CHUNK), reshaped = {logits, chunk.ids, chunk.count};
        first_step(r, chunk, between);
        second_step(r, between, reshaped);
        mass += list_weights(reshaped, (softmax){r->top, 1}, weights + first);
    }
    return mass;
}

void apply_reshaping(candidates *c) {
    c->phase = INDEXED;
    list all = candidates_list(c);
    double *between = candidates_side_values(c);
    first_step(&c->reshaping, all, between);
    second_step(&c->reshaping, between, all);
    candidates_begin_edits(c);
    c->softmax.temperature = 1, c->phase = EDITING;
}

static bool is_drawn_by_block(candidates *c) {
    candidates_settle(c);
    return pool_has_bulk(&c->pool) && c->order.kind == BY_ID;
}

/* ---- A curve ---- */

/* The gap at which factor * gap^power is 86, beyond which no weight counts. */
static double weightless_gap(double factor, double power) { return exact_exp(exact_log(86 / factor) / power); }

void candidates_bend(candidates *c, double square, double cube) {
    bool by_block = is_drawn_by_block(c);
    softmax how = c->softmax;
    double top = clamp(how.top / how.temperature, -DBL_MAX, DBL_MAX);
    c->reshaping = (reshaping){.before = how, .top = top, .square = square, .cube = cube};
    /* Within these bounds nothing overflows a float, and the top is too small to round a gap away in a double. */
    if (!by_block || !(fabs(top) < 1e6 && square + cube > 1e-12 && square + cube < 1e12)) {
        apply_reshaping(c);
        candidates_end_edits(c);
        return;
    }
    const pool *p = &c->pool;
    double deepest = min_double(weightless_gap(square, 2), weightless_gap(cube, 3));
    weighing bulk = {.low = in_floats(at_least(how.top - deepest * how.temperature)).low,
                     .top = p->bulk_top,
                     .scale = (float)(1 / how.temperature)};
    curve shape = {(float)min_double(how.top - p->bulk_top, FLT_MAX), (float)(square * LOG2_E), (float)(cube * LOG2_E)};
    c->reshaping.bulk_mass = kernels_for(&p->bulk)->weigh_bent(&p->bulk, bulk, shape, c->scratch->block_masses);
    c->phase = RESHAPING;
}

/* ---- A map of probabilities ---- */

/* Below this probability, a new weight is taken from the first three terms of its series. At most 1 / RARE tokens are
 * not that rare, and get their own. With adaptive-p's curve, the series is off by 2e-9 of a weight at worst. */
#define RARE 5e-5

typedef struct {
    double constant, linear, quadratic; /* in the probability */
} series;

/* The Taylor series of the exponential of the map. */
static series weight_series(probability_map map) {
    double at_zero = 0;
    map.to_logits(map.parameter, &(double){0}, 1, &at_zero);
    double weight = exact_exp(at_zero - map.highest);
    return (series){weight, weight * map.slope, weight * (map.curvature + map.slope * map.slope) / 2};
}

/* The block masses hold the series for every token. This puts the true weight in its place for the likely ones. */
static void correct_likely(candidates *c, series weight) {
    const reshaping *r = &c->reshaping;
    const row *bulk = &c->pool.bulk;
    double low = r->before.top + exact_log(RARE / r->share) * r->before.temperature;
    list likely = pool_gather_after_extras(&c->pool, bulk, low, NO_LIMIT, scratch_floats(c->scratch));
    for (int32_t first = 0; first < likely.count; first += LIST_CHUNK) {
        list chunk = list_part(likely, first, LIST_CHUNK);
        double probabilities[LIST_CHUNK], weights[LIST_CHUNK];
        first_step(r, chunk, probabilities);
        second_step(r, probabilities, chunk);
        list_weights(chunk, (softmax){r->top, 1}, weights);
        for (int32_t i = 0; i < chunk.count; i++) {
            int32_t position = bulk->ids ? lower_bound(bulk->ids, c->pool.bulk_length, chunk.ids[i]) : chunk.ids[i];
            double p = probabilities[i], assumed = weight.constant + p * (weight.linear + p * weight.quadratic);
            c->scratch->block_masses[position / BLOCK] += weights[i] - assumed;
        }
    }
}

/* The sums are in double. Under such a map a whole row is often near to uniform, so that a change of one part in a
 * million in the likeliest token's weight would move the draw to a neighbouring id. */
static void weigh_mapped_blocks(candidates *c) {
    reshaping *r = &c->reshaping;
    const row *bulk = &c->pool.bulk;
    power_sums *sums = scratch_power_sums(c->scratch);
    double mass = kernels_for(bulk)->sum_powers(bulk, r->before.top, 1 / r->before.temperature, sums);
    double share = r->share = 1 / (mass + list_mass(c->pool.extras, r->before)), *masses = c->scratch->block_masses;
    series weight = weight_series(r->map);
    for (int32_t b = bulk->first_block; b < bulk->end_block; b++)
        masses[b] = weight.constant * sums[b].count +
                    share * (weight.linear * sums[b].weights + share * weight.quadratic * sums[b].squares);
    correct_likely(c, weight);
    for (int32_t b = bulk->first_block; b < bulk->end_block; b++) r->bulk_mass += masses[b];
}

void candidates_map_probabilities(candidates *c, probability_map map) {
    bool by_block = is_drawn_by_block(c);
    c->reshaping = (reshaping){.before = c->softmax, .top = map.highest, .map = map};
    if (by_block) {
        weigh_mapped_blocks(c);
        c->phase = RESHAPING;
        return;
    }
    list all = candidates_list(c);
    c->reshaping.share = 1 / list_weights(all, c->softmax, candidates_side_values(c));
    apply_reshaping(c);
    candidates_end_edits(c);
}

double candidates_probability_before(candidates *c, place token) {
    ASSERT(c->reshaping.map.to_logits);
    if (c->phase != RESHAPING) return candidates_side_values(c)[token.position];
    const reshaping *r = &c->reshaping;
    if (!candidates_find(c, token.id, &token)) return 0;
    return min_double(exact_exp((token.value - r->before.top) * (1 / r->before.temperature)) * r->share, 1);
}
