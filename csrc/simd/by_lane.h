/* v_compress for instruction sets without a shuffle that does it. */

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
