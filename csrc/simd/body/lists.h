/* The kernels for lists: plain loops, which the compiler vectorises for the including file's target.
 *
 * An inner loop of a fixed length becomes a few instructions with no remainder, for which compilers would write the
 * body out several more times. Indices are size_t because Python builds with -fwrapv, under which a signed index might
 * wrap, and a load becomes a gather. */

#define EACH_IN_GROUP VECTORISED for (size_t i = 0; i < GROUP; i++)

/* There are four running sums whatever the width of a register, so that every instruction set adds in one order. */
HOT_IN(KERNEL_GROUP(short))
static double exponentials_kernel(const double *restrict values, int32_t count, double top, double scale,
                                  double *restrict weights) {
    /* The steps of an exponential wait for each other. In two loops, the CPU sees far enough ahead to overlap them. */
    enum { AT_ONCE = 8 * GROUP };
    for (size_t first = 0; first < (size_t)count; first += AT_ONCE) {
        size_t size = (size_t)min_int(count - (int32_t)first, AT_ONCE);
        double rests[AT_ONCE], *out = weights + first;
        ROLLED
        for (size_t g = 0; g < size; g += GROUP) {
            EACH_IN_GROUP {
                exp_parts parts = exp_split((values[first + g + i] - top) * scale);
                rests[g + i] = parts.rest, out[g + i] = parts.power_of_two;
            }
        }
        ROLLED
        for (size_t g = 0; g < size; g += GROUP) EACH_IN_GROUP out[g + i] *= exp_of_rest(rests[g + i]);
    }
    double sums[4] = {0};
    const double *weight = weights, *end = weights + count;
    for (; end - weight >= 4; weight += 4)
        for (size_t lane = 0; lane < 4; lane++) sums[lane] += weight[lane];
    ROLLED
    for (; weight < end; weight++) sums[0] += *weight;
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

HOT_IN(KERNEL_GROUP(short))
static void count_below_kernel(const int32_t *restrict keys, int32_t count, int32_t *restrict below) {
    for (size_t first = 0; first < (size_t)count; first += LANES) {
        int32_t lower[LANES] = {0};
        for (size_t j = 0; j < (size_t)count; j++) {
            VECTORISED
            for (size_t lane = 0; lane < LANES; lane++) lower[lane] += keys[j] < keys[first + lane];
        }
        memcpy(below + first, lower, sizeof lower);
    }
}

HOT_IN(KERNEL_GROUP(edited))
static void penalise_kernel(double *restrict values, const int32_t *restrict uses, int32_t count, penalty how) {
    double most = how.largest * how.temperature;
    for (size_t g = 0; how.repeat != 1 && g < (size_t)count; g += GROUP) {
        EACH_IN_GROUP {
            /* A positive value is divided and a negative one multiplied. The other term is always exactly 0. */
            double value = values[g + i], positive = max_double(value, 0);
            values[g + i] = clamp(positive / how.repeat + (value - positive) * how.repeat, value - most, value + most);
        }
    }
    if (!uses) {
        double change = clamp(how.presence, -how.largest, how.largest) * how.temperature;
        for (size_t g = 0; change != 0 && g < (size_t)count; g += GROUP) EACH_IN_GROUP values[g + i] -= change;
        return;
    }
    for (size_t i = 0; i < whole_groups(count); i++) {
        double change = clamp(uses[i] * how.frequency + how.presence, -how.largest, how.largest);
        values[i] -= change * how.temperature * min_int(uses[i], 1);
    }
}

ALWAYS_INLINE unsigned doubles_in_band(const double *values, band range) {
    unsigned bits = v_doubles_within(values, range.low, range.high);
    return range.hole_low <= range.hole_high ? bits & ~v_doubles_within(values, range.hole_low, range.hole_high) : bits;
}

HOT_IN(KERNEL_GROUP(edited))
static int32_t count_list_kernel(const double *values, int32_t count, double low, double high) {
    int64_t found = 0;
    for (size_t i = 0; i < (size_t)count; i++) found += (values[i] >= low) & (values[i] <= high);
    return (int32_t)found;
}

HOT_IN(KERNEL_GROUP(edited))
static int32_t filter_list_kernel(const double *values, const int32_t *ids, int32_t count, band keep, double *kept,
                                  int32_t *kept_ids) {
    size_t i = 0, found = 0;
    /* Comparing comes first, for the reason that gather_many gives. */
    for (size_t vectors; (vectors = ((size_t)count - i) / LANES) > 0;) {
        unsigned bits[8];
        if (vectors > 8) vectors = 8;
        ROLLED
        for (size_t v = 0; v < vectors; v++) bits[v] = doubles_in_band(values + i + v * LANES, keep);
        ROLLED
        for (size_t v = 0; v < vectors; v++, i += LANES)
            found += v_compress_doubles(bits[v], values + i, ids + i, kept + found, kept_ids + found);
    }
    ROLLED
    for (; i < (size_t)count; i++) {
        double value = values[i];
        kept[found] = value, kept_ids[found] = ids[i];
        found += in_band(value, keep);
    }
    return (int32_t)found;
}

/* NaN, which only a row that changed during the call can bring, may hide other values. */
HOT_IN(KERNEL_GROUP(edited)) static extremes extremes_kernel(const double *values, int32_t count) {
    double lowest[LANES], highest[LANES];
    for (size_t lane = 0; lane < LANES; lane++) lowest[lane] = INFINITY, highest[lane] = -INFINITY;
    size_t i = 0;
    for (; i + LANES <= (size_t)count; i += LANES) {
        VECTORISED
        for (size_t lane = 0; lane < LANES; lane++) {
            lowest[lane] = min_double(lowest[lane], values[i + lane]);
            highest[lane] = max_double(highest[lane], values[i + lane]);
        }
    }
    extremes all = {INFINITY, -INFINITY};
    ROLLED
    for (; i < (size_t)count; i++) all = (extremes){min_double(all.low, values[i]), max_double(all.high, values[i])};
    for (size_t lane = 0; lane < LANES; lane++)
        all = (extremes){min_double(all.low, lowest[lane]), max_double(all.high, highest[lane])};
    return all;
}

HOT_IN(KERNEL_GROUP(edited))
static void widen_kernel(const float *restrict logits, int32_t count, double *restrict values) {
    for (size_t i = 0; i < (size_t)count; i++) values[i] = logits[i];
}

static void to_logits_kernel(double *values, int32_t count, double top, double temperature, double shift) {
    for (size_t i = 0; i < (size_t)count; i++)
        values[i] =
            max_double((temperature == 1 ? values[i] - top : (values[i] - top) / temperature) - shift, -DBL_MAX);
}
