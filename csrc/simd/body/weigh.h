/* The kernels that sum over a row. Every sum is taken in the order written. */

/* 2^y within 1.5e-7, for y from -125 to 0; 0 in the other lanes. The fraction is a multiple of 2^-24, so each step
 * of the polynomial is exact in double, and the portable path can fuse it without the instruction. */
ALWAYS_INLINE vec power_of_two(lanes wanted, vec y) {
    vec whole = v_floor(y), fraction = v_sub(y, whole);
    vec p = v_fused(v_splat(0.00186712632f), fraction, v_splat(0.00901703816f));
    p = v_fused(p, fraction, v_splat(0.0557999089f));
    p = v_fused(p, fraction, v_splat(0.240164459f));
    p = v_fused(p, fraction, v_splat(0.693151295f));
    return v_scale(wanted, v_fused(p, fraction, v_splat(1)), whole);
}

ALWAYS_INLINE vec weights_of(vec x, weighing how) {
    return power_of_two(v_at_least(x, v_splat(how.low)), v_mul(v_sub(x, v_splat(how.top)), v_splat(how.scale)));
}

/* float32 sums stop at 16 terms, added in pairs; from there they are double. */
ALWAYS_INLINE double weigh_row(format f, const row *source, weighing how, double *block_masses) {
    const row r = *source;
    double mass = 0;
    for (int32_t b = r.first_block; b < r.end_block; b++) {
        block_masses[b] = 0;
        if (!may_reach(&r, b, how.low)) continue;
        block from = block_at(f, &r, b);
        vec sum = v_splat(0);
        UNROLLED
        for (int i = 0; i < BLOCK_VECTORS; i += 2)
            sum = v_add(sum, v_add(weights_of(load(from, i), how), weights_of(load(from, i + 1), how)));
        mass += block_masses[b] = v_sum(sum);
    }
    return mass;
}

ALWAYS_INLINE tally tally_row(format f, const row *source, weighing how) {
    const row r = *source;
    tally all = {0};
    for (int32_t b = r.first_block; b < r.end_block; b++) {
        if (!may_reach(&r, b, how.low)) continue;
        block from = block_at(f, &r, b);
        vec mass = v_splat(0), moment = v_splat(0);
        for (int i = 0; i < BLOCK_VECTORS; i++) {
            vec x = load(from, i);
            lanes wanted = within(x, how.low, how.high);
            vec gap = v_select(wanted, v_sub(x, v_splat(how.top)), v_splat(0));
            vec weight = power_of_two(wanted, v_mul(gap, v_splat(how.scale)));
            mass = v_add(mass, weight);
            moment = v_add(moment, v_mul(weight, gap));
            all.count += v_count(wanted);
        }
        all.mass += v_sum(mass);
        all.moment += v_sum(moment);
    }
    return all;
}

/* In double throughout: the variance is a small difference of these sums. */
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
