/* The kernels that sum over a row. Every sum is taken in the order written. */

/* Several vectors take each step together: the steps of one wait for each other, and CPUs look only so far ahead. */
#ifndef VECTORS_IN_STEP
#define VECTORS_IN_STEP 2
#endif
#define IN_STEP UNROLLED for (int v = 0; v < VECTORS_IN_STEP; v++)

/* 2^(gap * scale) within 1.5e-7, for powers from -125 to 0; 0 in the lanes not wanted. The power is split into a whole
 * number, which goes into the exponent's bits, and a fraction in [0, 1], for which a polynomial gives 2^fraction.
 * The fraction is a multiple of 2^-24 and a float has 24 bits, so each product and sum of the polynomial fits a double
 * exactly. Rounding that to float is what an FMA does, so the portable path needs none to match it. */
ALWAYS_INLINE void weights_of(const lanes *wanted, const vec *gaps, float scale, vec *weights) {
    vec powers[VECTORS_IN_STEP], wholes[VECTORS_IN_STEP], fractions[VECTORS_IN_STEP], *p = weights;
    IN_STEP powers[v] = v_mul(gaps[v], v_splat(scale));
    IN_STEP wholes[v] = v_floor(powers[v]);
    IN_STEP fractions[v] = v_sub(powers[v], wholes[v]);
    IN_STEP p[v] = v_fused(v_splat(0.00186712632f), fractions[v], v_splat(0.00901703816f));
    IN_STEP p[v] = v_fused(p[v], fractions[v], v_splat(0.0557999089f));
    IN_STEP p[v] = v_fused(p[v], fractions[v], v_splat(0.240164459f));
    IN_STEP p[v] = v_fused(p[v], fractions[v], v_splat(0.693151295f));
    IN_STEP p[v] = v_fused(p[v], fractions[v], v_splat(1));
    IN_STEP weights[v] = v_scale(wanted[v], p[v], wholes[v]);
}

/* float32 sums stop at 16 terms, added in pairs; from there they are double. */
ALWAYS_INLINE vec add_in_pairs(vec sum, const vec *terms) {
    for (int v = 0; v < VECTORS_IN_STEP; v += 2) sum = v_add(sum, v_add(terms[v], terms[v + 1]));
    return sum;
}

/* Turns x - top into the power of two that it weighs. Lanes that would underflow are no longer wanted. */
ALWAYS_INLINE vec bend(vec x, float scale, curve shape, lanes *wanted) {
    vec gap = v_mul(v_sub(v_splat(shape.offset), x), v_splat(scale));
    vec power = v_mul(v_mul(gap, gap), v_sub(v_splat(-shape.square), v_mul(v_splat(shape.cube), gap)));
    *wanted = v_both(*wanted, v_at_least(power, v_splat(-125)));
    return power;
}

ALWAYS_INLINE double weigh_row(format f, const row *source, weighing how, const curve *shape, double *block_masses) {
    const row r = *source;
    double mass = 0;
    prefetch(block_masses + r.first_block, (size_t)(r.end_block - r.first_block) * sizeof *block_masses);
    for (int32_t b = r.first_block; b < r.end_block; b++) {
        block_masses[b] = 0;
        if (!may_reach(&r, b, how.low)) continue;
        block from = block_at(f, &r, b);
        vec sum = v_splat(0), x[VECTORS_IN_STEP], weights[VECTORS_IN_STEP];
        lanes wanted[VECTORS_IN_STEP];
        UNROLLED
        for (int i = 0; i < BLOCK_VECTORS; i += VECTORS_IN_STEP) {
            IN_STEP x[v] = load(from, i + v);
            IN_STEP wanted[v] = v_at_least(x[v], v_splat(how.low));
            IN_STEP x[v] = v_sub(x[v], v_splat(how.top));
            if (shape) IN_STEP x[v] = bend(x[v], how.scale, *shape, &wanted[v]);
            weights_of(wanted, x, shape ? 1 : how.scale, weights);
            sum = add_in_pairs(sum, weights);
        }
        mass += block_masses[b] = v_sum(sum);
    }
    return mass;
}

/* Each lane has sums of its own, which are then folded in halves. A logit of -inf weighs exactly 0. */
OUT_OF_LINE power_sums sum_powers_of_block(const float *logits, double top, double scale) {
    double rests[BLOCK], powers_of_two[BLOCK], weights[LANES] = {0}, squares[LANES] = {0};
    for (size_t i = 0; i < BLOCK; i++) {
        exp_parts parts = exp_split((logits[i] - top) * scale);
        rests[i] = parts.rest, powers_of_two[i] = parts.power_of_two;
    }
    for (size_t first = 0; first < BLOCK; first += LANES) {
        VECTORISED
        for (size_t lane = 0; lane < LANES; lane++) {
            double weight = exp_of_rest(rests[first + lane]) * powers_of_two[first + lane];
            weights[lane] += weight, squares[lane] += weight * weight;
        }
    }
    for (size_t half = LANES / 2; half; half /= 2)
        for (size_t i = 0; i < half; i++) weights[i] += weights[i + half], squares[i] += squares[i + half];
    return (power_sums){0, weights[0], squares[0]};
}

ALWAYS_INLINE double sum_powers_row(format f, const row *r, double top, double scale, power_sums *blocks) {
    double mass = 0;
    for (int32_t b = r->first_block; b < r->end_block; b++) {
        block from = block_at(f, r, b);
        float logits[BLOCK];
        int32_t count = 0;
        for (int i = 0; i < BLOCK_VECTORS; i++) {
            vec x = load(from, i);
            lanes live = v_at_least(x, v_splat(LOWEST_LOGIT));
            count += v_count(live);
            v_store(logits + i * LANES, v_select(live, x, v_splat(-INFINITY)));
        }
        blocks[b] = count ? sum_powers_of_block(logits, top, scale) : (power_sums){0};
        blocks[b].count = count, mass += blocks[b].weights;
    }
    return mass;
}

ALWAYS_INLINE tally tally_row(format f, const row *source, weighing how) {
    const row r = *source;
    tally all = {0};
    for (int32_t b = r.first_block; b < r.end_block; b++) {
        if (!may_reach(&r, b, how.low)) continue;
        block from = block_at(f, &r, b);
        vec mass = v_splat(0), moment = v_splat(0), x[VECTORS_IN_STEP], weights[VECTORS_IN_STEP];
        lanes wanted[VECTORS_IN_STEP];
        for (int i = 0; i < BLOCK_VECTORS; i += VECTORS_IN_STEP) {
            IN_STEP x[v] = load(from, i + v);
            IN_STEP wanted[v] = within(x[v], how.low, how.high);
            IN_STEP all.count += v_count(wanted[v]);
            IN_STEP x[v] = v_select(wanted[v], v_sub(x[v], v_splat(how.top)), v_splat(0));
            weights_of(wanted, x, how.scale, weights);
            mass = add_in_pairs(mass, weights);
            IN_STEP x[v] = v_mul(weights[v], x[v]);
            moment = add_in_pairs(moment, x);
        }
        all.mass += v_sum(mass);
        all.moment += v_sum(moment);
    }
    return all;
}

/* In double throughout: the variance is a small difference of these sums. A masked logit is replaced by the top, whose
 * gap of 0 adds nothing. */
ALWAYS_INLINE spread spread_row(format f, const row *r, float top) {
    spread all = {0};
    enum { QUARTER = BLOCK / 4 };
    double sums[QUARTER] = {0}, squares[QUARTER] = {0};
    vec least = v_splat(top);
    for (int32_t b = r->first_block; b < r->end_block; b++) {
        if (!may_reach(r, b, LOWEST_LOGIT)) continue;
        block from = block_at(f, r, b);
        float logits[BLOCK];
        for (int i = 0; i < BLOCK_VECTORS; i++) {
            vec x = load(from, i);
            lanes alive = v_at_least(x, v_splat(LOWEST_LOGIT));
            x = v_select(alive, x, v_splat(top));
            all.count += v_count(alive);
            least = v_min(least, x);
            v_store(logits + i * LANES, x);
        }
        for (int i = 0; i < QUARTER; i++) {
            double gaps[4];
            for (int q = 0; q < 4; q++) gaps[q] = (double)logits[q * QUARTER + i] - top;
            sums[i] += (gaps[0] + gaps[1]) + (gaps[2] + gaps[3]);
            squares[i] += (gaps[0] * gaps[0] + gaps[1] * gaps[1]) + (gaps[2] * gaps[2] + gaps[3] * gaps[3]);
        }
    }
    for (int i = 0; i < QUARTER; i++) all.sum += sums[i], all.squares += squares[i];
    all.least = (double)lowest_lane(least) - top;
    return all;
}
