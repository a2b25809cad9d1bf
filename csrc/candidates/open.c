/* From a row and its masks to candidates. The caller's arrays may change meanwhile, so an id is checked as it is used.
 */
#include "candidates/internal.h"

static bool bit_is_set(const uint8_t *bits, int64_t id) { return bits[id / 8] >> id % 8 & 1; }

/* Consecutive ids are a range, and need not be looked at again. */
static bool take_as_range(ps_mask *mask, int32_t width) {
    uint64_t first = mask->id_count ? (uint64_t)mask->ids[0] : 0, strays = 0;
    if (first >= (uint64_t)width || (uint64_t)mask->id_count > (uint64_t)width - first) return false;
    if (mask->id_count && (uint64_t)mask->ids[mask->id_count - 1] != first + (uint64_t)mask->id_count - 1) return false;
    for (int64_t i = 0; i < mask->id_count; i++) strays |= ((uint64_t)mask->ids[i] - (uint64_t)i) ^ first;
    if (strays) return false;
    mask->start = max_int(mask->start, (int32_t)first);
    mask->stop = min_int(mask->stop, (int32_t)first + (int32_t)mask->id_count);
    mask->ids = NULL;
    return true;
}

/* A few ascending ids cost only their own logits. */
static bool take_few_ids(candidates *c, ps_mask mask) {
    if (mask.id_count > SPARSE_BULK) return false;
    pool_storage into = c->scratch->candidates;
    ps_row input = c->input;
    int32_t count = 0;
    for (int64_t i = 0, previous = -1; i < mask.id_count; i++) {
        int64_t id = mask.ids[i];
        if (id <= previous || id >= input.width) return false;
        previous = id;
        if (id < mask.start || id >= mask.stop || (mask.bits && !bit_is_set(mask.bits, id))) continue;
        into.logits[count] = logit_at(input.logits, input.dtype, (int32_t)id);
        into.ids[count++] = (int32_t)id;
    }
    pool_set_bulk(&c->pool, into, count);
    return true;
}

/* Turns the ids into bits in the scratch, and narrows the range to them. */
static void take_as_bits(candidates *c, ps_mask *mask) {
    uint8_t *bits = c->scratch->mask;
    int32_t lowest = INT32_MAX, highest = -1, width = c->input.width;
    memset(bits, 0, ((size_t)width + 7) / 8);
    for (int64_t i = 0; i < mask->id_count; i++) {
        int64_t id = mask->ids[i];
        if (id < 0 || id >= width) {
            candidates_fail(c, PS_BAD_ALLOW_ID, id);
            break;
        }
        bits[id / 8] |= (uint8_t)(1 << id % 8);
        lowest = min_int(lowest, (int32_t)id), highest = max_int(highest, (int32_t)id);
    }
    mask->start = max_int(mask->start, lowest), mask->stop = min_int(mask->stop, highest + 1);
    for (int32_t i = 0; mask->bits && i < (mask->stop + 7) / 8; i++) bits[i] &= mask->bits[i];
    mask->bits = bits;
}

/* Kernels read whole blocks, so the last part of one is copied and padded. */
static void write_tail(candidates *c, int32_t first, int32_t count) {
    ps_dtype dtype = c->input.dtype;
    uint32_t minus_infinity = dtype == PS_FLOAT32 ? 0xff800000 : dtype == PS_FLOAT16 ? 0xfc00fc00 : 0xff80ff80;
    size_t size = logit_size(dtype), used = (size_t)count * size;
    for (size_t i = used / 16 * 16; i < BLOCK * size; i += 16) {
        uint32_t padding[] = {minus_infinity, minus_infinity, minus_infinity, minus_infinity};
        memcpy(c->tail + i, padding, sizeof padding);
    }
    memcpy(c->tail, (const char *)c->input.logits + (size_t)first * size, used);
}

HOT static void read_in_place(candidates *c, int32_t start, int32_t stop) {
    c->pool.bulk = (row){.logits = c->input.logits,
                         .tail = c->tail,
                         .dtype = c->input.dtype,
                         .first_block = start / BLOCK,
                         .full_blocks = stop / BLOCK,
                         .end_block = (stop + BLOCK - 1) / BLOCK};
    c->pool.bulk_length = stop;
    if (stop % BLOCK) write_tail(c, stop / BLOCK * BLOCK, stop % BLOCK);
}

/* Edits clear bits, so they are copied. The range is folded into them. */
static void copy_bits(candidates *c, ps_mask mask) {
    row *bulk = &c->pool.bulk;
    uint8_t *bits = c->scratch->mask;
    size_t first = (size_t)bulk->first_block * BLOCK / 8, start = (size_t)mask.start / 8,
           end = ((size_t)mask.stop + 7) / 8;
    prefetch(bits + start, end - start);
    if (mask.bits)
        memmove(bits + start, mask.bits + start, end - start);
    else
        memset(bits + start, 0xff, end - start);
    memset(bits + first, 0, start - first);
    memset(bits + end, 0, (size_t)bulk->end_block * BLOCK / 8 - end);
    bits[start] &= (uint8_t)(0xff << mask.start % 8);
    bits[end - 1] &= (uint8_t)(0xff >> (7 - (mask.stop - 1) % 8));
    bulk->mask = (const uint16_t *)bits;
}

/* A grammar often allows few tokens, and then fetching them beats a pass over the row. Gives up where they are dense.
 */
static void take_few_bits(candidates *c) {
    const row bulk = c->pool.bulk;
    const uint64_t *words = (const uint64_t *)bulk.mask;
    pool_storage into = c->scratch->candidates;
    int32_t count = 0, end = bulk.end_block * BLOCK_WORDS,
            most = min_int(SPARSE_BULK, (bulk.end_block - bulk.first_block) * BLOCK_WORDS);
    for (int32_t first = bulk.first_block * BLOCK_WORDS; first < end; first += 64) {
        uint64_t in_use = 0;
        for (int32_t w = min_int(first + 64, end) - 1; w >= first; w--) in_use = 2 * in_use + (words[w] != 0);
        if (in_use == UINT64_MAX) return;
        for (; in_use; in_use &= in_use - 1) {
            int32_t w = first + lowest_set_bit(in_use);
            for (uint64_t word = words[w]; word; word &= word - 1) into.ids[count++] = 64 * w + lowest_set_bit(word);
            if (count > most) return;
        }
    }
    for (int32_t i = 0; i < count; i++) into.logits[i] = logit_at(bulk.logits, bulk.dtype, into.ids[i]);
    pool_set_bulk(&c->pool, into, count);
}

HOT_IN(requests) OUT_OF_LINE void open_masked(candidates *c, int32_t stop) {
    ps_mask mask = *c->input.mask;
    mask.stop = min_int(mask.stop, stop);
    if (mask.bits && mask.byte_count < (mask.stop + 7) / 8) mask.stop = (int32_t)mask.byte_count * 8;
    if (mask.ids && !take_as_range(&mask, c->input.width)) {
        if (take_few_ids(c, mask)) return;
        take_as_bits(c, &mask);
    }
    if (mask.start >= mask.stop) return;
    read_in_place(c, mask.start, mask.stop);
    if (mask.bits || mask.start % BLOCK) copy_bits(c, mask);
    if (mask.bits) take_few_bits(c);
}

HOT void candidates_open(candidates *c, ps_scratch *scratch, const ps_row *input, int32_t vocab_size) {
    ASSERT(input->width >= 1 && input->width <= PS_MAX_WIDTH && vocab_size >= 1);
    bool has_room = input->width <= scratch->capacity || scratch_reserve(scratch, input->width);
    scratch->fault.status = has_room ? PS_OK : PS_NO_MEMORY;
    c->softmax = (softmax){.temperature = 1}, c->input = *input, c->scratch = scratch;
    c->form = AS_GIVEN, c->phase = EDITING, c->order = (ordering){BY_ID, 0}, c->mapped = 0;
    c->pool.extras = scratch->candidates.extras, c->pool.bulk_top = 0;
    pool_drop_bulk(&c->pool);
    forget_sums(c);
    if (!has_room) return;

    enum { USUALLY_LEFT = 56 };
    prefetch(scratch->short_ids, USUALLY_LEFT * sizeof(int32_t));
    prefetch(scratch->short_values, USUALLY_LEFT * sizeof(double));
    prefetch(scratch->short_weights, USUALLY_LEFT * sizeof(double));
    int32_t stop = min_int(input->width, vocab_size);
    if (input->mask)
        open_masked(c, stop);
    else
        read_in_place(c, 0, stop);
}
