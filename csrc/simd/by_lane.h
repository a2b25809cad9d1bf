/* The operations that take a lane at a time, on instruction sets without the shuffles for them. */

/* Writes the lanes of x whose bit is set, and their ids: from `ids`, or counted from `first_id` if that is NULL.
 * Returns how many. Other versions may write a whole vector. */
ALWAYS_INLINE int32_t v_compress(unsigned bits, vec x, const int32_t *ids, int32_t first_id, float *kept,
                                 int32_t *kept_ids) {
    float lane[LANES];
    v_store(lane, x);
    int32_t count = 0;
    for (; bits; bits &= bits - 1, count++) {
        int i = lowest_set_bit(bits);
        kept[count] = lane[i];
        kept_ids[count] = ids ? ids[i] : first_id + i;
    }
    return count;
}

/* The same for 16 doubles. The output may be the input, or start before it. */
ALWAYS_INLINE size_t v_compress_doubles(unsigned bits, const double *values, const int32_t *ids, double *kept,
                                        int32_t *kept_ids) {
    size_t count = 0;
    for (; bits; bits &= bits - 1, count++) {
        int i = lowest_set_bit(bits);
        kept[count] = values[i], kept_ids[count] = ids[i];
    }
    return count;
}

/* Deals the numbers out to the lanes whose bit is set, as floats. The others are 0. Other versions may read 16. */
ALWAYS_INLINE vec v_expand(unsigned bits, const int32_t *numbers) {
    float lane[LANES] = {0};
    for (; bits; bits &= bits - 1) lane[lowest_set_bit(bits)] = (float)*numbers++;
    return v_load(lane);
}

/* A bit for each of 16 doubles that is in [low, high]. */
ALWAYS_INLINE unsigned v_doubles_within(const double *values, double low, double high) {
    unsigned bits = 0;
    for (size_t i = 0; i < LANES; i++) bits |= ((values[i] >= low) & (values[i] <= high)) ? LANE_BITS[i] : 0;
    return bits;
}
