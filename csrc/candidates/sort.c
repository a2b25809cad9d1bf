/* Sorts a list by a 32-bit rounding of its key, which takes no branches, and merges whatever that leaves out of order.
 */
#include "base/radix.h"
#include "candidates/list.h"

ALWAYS_INLINE bool comes_before(ordering order, double value, int32_t id, double other_value, int32_t other_id) {
    if (order.kind == BY_DISTANCE && fabs(value - order.center) != fabs(other_value - order.center))
        return fabs(value - order.center) < fabs(other_value - order.center);
    return order.kind == BY_ID ? id < other_id : value > other_value || (value == other_value && id < other_id);
}

HOT static bool is_sorted(list tokens, ordering order) {
    for (int32_t i = 1; i < tokens.count; i++)
        if (!comes_before(order, tokens.values[i - 1], tokens.ids[i - 1], tokens.values[i], tokens.ids[i]))
            return false;
    return true;
}

/* An integer that never falls as the order goes on: rounding to float can make two keys equal, but cannot swap them,
 * even beyond float's range. Sign and magnitude become two's complement, in which -0 and 0 are one. */
ALWAYS_INLINE int32_t rough_key(list tokens, ordering order, int32_t i) {
    if (order.kind == BY_ID) return tokens.ids[i];
    uint32_t bits =
        float_bits((float)(order.kind == BY_RANK ? -tokens.values[i] : fabs(tokens.values[i] - order.center)));
    int32_t magnitude = (int32_t)(bits & INT32_MAX), negative = (int32_t)(bits >> 31);
    return (magnitude ^ -negative) + negative;
}

/* Each token goes to the place that the number of lower keys gives it. An insertion sort then mends the order among
 * equal keys, which are rare or already in order. */
HOT void list_sort_short(list tokens, ordering order) {
    ASSERT(tokens.count <= SHORT_LIST);
    if (is_sorted(tokens, order)) return;
    int32_t keys[SHORT_LIST + LANES], below[SHORT_LIST];
    uint8_t from[SHORT_LIST], ties_placed[SHORT_LIST] = {0};
    for (int32_t i = 0; i < tokens.count; i++) keys[i] = rough_key(tokens, order, i);
    memset(keys + tokens.count, 0, LANES * sizeof *keys);
    kernels->count_below(keys, tokens.count, below);

    double values[SHORT_LIST];
    int32_t *ids = keys;
    for (int32_t i = 0; i < tokens.count; i++) {
        from[below[i] + ties_placed[below[i]]++] = (uint8_t)i;
        values[i] = tokens.values[i], ids[i] = tokens.ids[i];
    }
    for (int32_t i = 0; i < tokens.count; i++) {
        double value = values[from[i]];
        int32_t id = ids[from[i]], at = i;
        for (; at > below[from[i]] && comes_before(order, value, id, tokens.values[at - 1], tokens.ids[at - 1]); at--)
            tokens.values[at] = tokens.values[at - 1], tokens.ids[at] = tokens.ids[at - 1];
        tokens.values[at] = value, tokens.ids[at] = id;
    }
}

static void roughly_sort_long(list tokens, ordering order, uint64_t *spare) {
    uint64_t *other = spare + tokens.count;
    for (int32_t i = 0; i < tokens.count; i++)
        spare[i] = (uint64_t)((uint32_t)rough_key(tokens, order, i) ^ 0x80000000u) << 32 | (uint32_t)i;
    uint64_t *sorted = radix_sort(spare, other, tokens.count);
    if (sorted == other) other = spare;
    for (int32_t i = 0; i < tokens.count; i++) {
        uint32_t from = (uint32_t)sorted[i];
        other[i] = double_bits(tokens.values[from]), sorted[i] = (uint64_t)tokens.ids[from];
    }
    for (int32_t i = 0; i < tokens.count; i++)
        tokens.values[i] = double_from_bits(other[i]), tokens.ids[i] = (int32_t)sorted[i];
}

static void merge_halves(list tokens, int32_t half, ordering order, double *spare) {
    list left = {spare, (int32_t *)(spare + half), 0};
    list_copy(&left, list_part(tokens, 0, half));
    for (int32_t l = 0, r = half, out = 0; l < half; out++) {
        if (r < tokens.count && comes_before(order, tokens.values[r], tokens.ids[r], left.values[l], left.ids[l]))
            tokens.values[out] = tokens.values[r], tokens.ids[out] = tokens.ids[r++];
        else
            tokens.values[out] = left.values[l], tokens.ids[out] = left.ids[l++];
    }
}

/* Long lists are often in id order already, and a test without a branch vectorises. */
static bool ids_ascend(list tokens) {
    int32_t descents = 0;
    for (size_t i = 1; i < (size_t)tokens.count; i++) descents += tokens.ids[i] <= tokens.ids[i - 1];
    return descents == 0;
}

/* Where a good part of all ids are present, each token can go straight to its id's place. False if they are not. */
static bool sort_dense_ids(list tokens, sort_space spare) {
    int32_t highest = 0;
    for (size_t i = 0; i < (size_t)tokens.count; i++) highest = max_int(highest, tokens.ids[i]);
    size_t words = (size_t)highest / 64 + 1;
    if (highest / 8 > tokens.count || words * 65 * sizeof(uint64_t) > spare.size) return false;
    uint64_t *present = memset(spare.memory, 0, words * sizeof *present);
    double *by_id = (double *)(present + words);
    for (int32_t i = 0; i < tokens.count; i++) {
        uint32_t id = (uint32_t)tokens.ids[i];
        by_id[id] = tokens.values[i], present[id / 64] |= UINT64_C(1) << id % 64;
    }
    list sorted = list_part(tokens, 0, 0);
    for (size_t w = 0; w < words; w++)
        for (uint64_t word = present[w]; word; word &= word - 1) {
            int32_t id = 64 * (int32_t)w + lowest_set_bit(word);
            list_append(&sorted, by_id[id], id);
        }
    return true;
}

static void sort(list tokens, ordering order, sort_space spare, bool roughly_sorted) {
    if (tokens.count <= SHORT_LIST) {
        list_sort_short(tokens, order);
        return;
    }
    if (order.kind == BY_ID ? ids_ascend(tokens) || sort_dense_ids(tokens, spare) : is_sorted(tokens, order)) return;
    if (!roughly_sorted && (size_t)tokens.count * 2 * sizeof(uint64_t) <= spare.size) {
        roughly_sort_long(tokens, order, spare.memory);
        sort(tokens, order, spare, true);
        return;
    }
    int32_t half = tokens.count / 2;
    sort(list_part(tokens, 0, half), order, spare, roughly_sorted);
    sort(list_part(tokens, half, tokens.count), order, spare, roughly_sorted);
    merge_halves(tokens, half, order, spare.memory);
}

void list_sort(list tokens, ordering order, sort_space spare) {
    ASSERT((size_t)tokens.count * sizeof(double) <= spare.size);
    sort(tokens, order, spare, false);
}
