/* The kernels for lists: plain loops, which the compiler vectorises for the including file's target. */

static double exponentials_kernel(const double *values, int32_t count, double top, double scale, double *weights) {
    for (int32_t i = 0; i < count; i++) weights[i] = exact_exp((values[i] - top) * scale);
    double sums[4] = {0};
    int32_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int lane = 0; lane < 4; lane++) sums[lane] += weights[i + lane];
    for (; i < count; i++) sums[0] += weights[i];
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

static uint64_t values_within_kernel(const double *values, int32_t count, double low, double high) {
    uint64_t bits = 0;
    for (uint64_t i = 0; i < (uint64_t)count; i++) bits |= (uint64_t)((values[i] >= low) & (values[i] <= high)) << i;
    return bits;
}

static void count_below_kernel(const int32_t *restrict keys, int32_t count, int32_t *restrict below) {
    for (int32_t i = 0; i < count; i++) {
        int32_t lower = 0, padded = (count + LANES - 1) / LANES * LANES;
        for (int32_t j = 0; j < padded; j++) lower += keys[j] < keys[i];
        below[i] = lower;
    }
}
