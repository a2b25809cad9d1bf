#include <float.h>
#include <math.h>

#include "inputs.h"

static size_t size_of(ps_dtype dtype) { return dtype == PS_FLOAT32 ? 4 : 2; }

static float float_of(uint32_t bits) {
    float x;
    return memcpy(&x, &bits, sizeof x), x;
}

/* Written apart from the core's conversions, so that it checks them. */
float logit_of(const ps_row *row, int32_t id) {
    uint32_t bits = 0;
    memcpy(&bits, (const char *)row->logits + (size_t)id * size_of(row->dtype), size_of(row->dtype));
    if (row->dtype != PS_FLOAT16) return float_of(row->dtype == PS_FLOAT32 ? bits : bits << 16);
    uint32_t exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                 : exponent     ? (float)(1024 + fraction) * (float)(1u << exponent) * 0x1p-25f
                                : (float)fraction * 0x1p-24f;
    return bits >> 15 ? -size : size;
}

/* Rounds toward zero; too large becomes the largest. */
static uint32_t half_of(float x, uint32_t bits) {
    float size = fabsf(x);
    uint32_t sign = bits >> 16 & 0x8000;
    if (!isfinite(x)) return sign | 0x7c00 | (isnan(x) ? 1 : 0);
    if (size >= 65504) return sign | 0x7bff;
    return sign | (size < 0x1p-14f ? (uint32_t)(size * 0x1p24f) : ((bits & 0x7fffffff) >> 13) - (112 << 10));
}

static void set_logit(test_row *r, int32_t id, float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    if (r->row.dtype != PS_FLOAT32) bits = r->row.dtype == PS_BFLOAT16 ? bits >> 16 : half_of(x, bits);
    memcpy((char *)r->row.logits + (size_t)id * size_of(r->row.dtype), &bits, size_of(r->row.dtype));
}

static test_row *new_row(int32_t width, ps_dtype dtype, int32_t misalignment) {
    test_row *r = allocate(1, sizeof *r);
    char *memory = allocate(1, (size_t)misalignment + (size_t)width * size_of(dtype));
    *r = (test_row){{memory + misalignment, width, dtype, &r->mask}, {.stop = PS_MAX_WIDTH}, memory, NULL, NULL};
    return r;
}

void free_row(test_row *r) { free(r->memory), free(r->bits), free(r->ids), free(r); }

static void add_bits(test_row *r, int64_t count) {
    r->mask.bits = r->bits = memset(allocate(count, 1), 0, (size_t)count), r->mask.byte_count = count;
}

static void add_ids(test_row *r, int64_t count) {
    r->mask.ids = r->ids = allocate(count, sizeof *r->ids), r->mask.id_count = count;
}

/* The core changes form at 128 and at 8192 tokens, reads blocks of 256, and marks 64 blocks in a word. */
int32_t pick_width(choices *c) {
    static const int32_t FROM[] = {1, 1, 120, 250, 500, 8185, 8193, 16380},
                         SPAN[] = {8, 128, 16, 16, 3000, 16, 4000, 600};
    int32_t kind = pick(c, COUNT_OF(FROM));
    return FROM[kind] + pick(c, SPAN[kind]);
}

enum { BELL, HEAVY_TAIL, FEW_VALUES, RISING, FALLING, NEIGHBOURS, ANY_FINITE_BITS, SHAPES };

static float shaped(int32_t shape, noise *n, float position, int32_t levels) {
    uint32_t bits = noise_bits(n);
    float bell = (float)((bits & 1023) + (bits >> 10 & 1023) + (bits >> 20 & 1023)) / 512 - 3 + (float)bits * 0x1p-41f;
    switch (shape) {
    case BELL:
        return bell;
    case HEAVY_TAIL:
        return bell * bell * bell / 4;
    case FEW_VALUES:
        return (float)(bits % (uint32_t)levels);
    case RISING:
        return position;
    case FALLING:
        return -position;
    case NEIGHBOURS:
        return float_of(0x3f800000 + bits % (uint32_t)(16 * levels));
    default:
        return isfinite(float_of(bits)) ? float_of(bits) : 0;
    }
}

static void pick_logits(choices *c, test_row *r) {
    static const float SCALES[] = {1, 1, 2, 3, 5, 0.25f, 0.01f, 40, 1e-40f, 1e30f};
    static const float OFFSETS[] = {0, 0, 0, -250, 170, 20, -65500, 1e7f};
    static const float SPECIAL[] = {0, -0.0f, 12, 30, -INFINITY, -65504, -65503.996f, FLT_MAX, -FLT_MAX, FLT_TRUE_MIN};
    static const float INVALID[] = {NAN, -NAN, INFINITY};
    int32_t width = r->row.width, shape = pick(c, SHAPES), levels = 1 + pick(c, 8);
    int32_t holes_in_64 = one_in(c, 4) ? pick(c, 64) : 0;
    float scale = ONE_OF(c, SCALES), offset = ONE_OF(c, OFFSETS);
    noise n = pick_noise(c);
    for (int32_t id = 0; id < width; id++) {
        float x = shaped(shape, &n, (float)id / (float)width, levels);
        if (shape != ANY_FINITE_BITS) x = x * scale + offset;
        set_logit(r, id, holes_in_64 && noise_below(&n, 64) < holes_in_64 ? -INFINITY : x);
    }
    for (int32_t left = one_in(c, 3) ? pick(c, 9) : 0; left > 0; left--) {
        int32_t id = pick(c, width);
        float x = one_in(c, 32)  ? ONE_OF(c, INVALID)
                  : one_in(c, 3) ? float_of((uint32_t)pick_bytes(c, 4))
                                 : ONE_OF(c, SPECIAL);
        set_logit(r, id, x);
    }
}

static void pick_mask(choices *c, test_row *r) {
    int32_t width = r->row.width;
    noise n = pick_noise(c);
    if (one_in(c, 5)) {
        r->mask.start = pick(c, one_in(c, 8) ? 2 * width : width / 4 + 1);
        r->mask.stop = width + 1 - pick(c, width / (one_in(c, 8) ? 1 : 4) + 1);
    }
    if (one_in(c, 5)) {
        add_bits(r, one_in(c, 4) ? pick(c, width / 4 + 2) : (width + 7) / 8);
        int32_t set_in_256 = 1 + pick(c, 256);
        for (int64_t i = 0; i < 8 * r->mask.byte_count; i++)
            r->bits[i / 8] |= (uint8_t)((noise_below(&n, 256) < set_in_256) << i % 8);
    }
    if (one_in(c, 5)) {
        add_ids(r, pick(c, width + 1));
        int32_t count = (int32_t)r->mask.id_count, order = pick(c, 3), first = pick(c, width - count + 1);
        for (int64_t i = 0; i < count; i++)
            r->ids[i] = order == 0 ? first + i : order == 1 ? i * width / count : noise_below(&n, width);
        static const int64_t OUTSIDE[] = {-1, PS_MAX_WIDTH, INT64_C(1) << 32, INT64_MAX, INT64_MIN};
        if (count && one_in(c, 16)) {
            int64_t id = one_in(c, 2) ? width : ONE_OF(c, OUTSIDE);
            r->ids[pick(c, count)] = id;
        }
    }
    if (!r->bits && !r->ids && r->mask.stop == PS_MAX_WIDTH) r->row.mask = NULL;
}

test_row *pick_row(choices *c, int32_t width, ps_dtype dtype) {
    test_row *r = new_row(width, dtype, pick(c, 4));
    pick_logits(c, r);
    pick_mask(c, r);
    return r;
}

bool *allowed_ids(const ps_row *row) {
    ps_mask mask = row->mask ? *row->mask : (ps_mask){.stop = row->width};
    for (int64_t i = 0; i < mask.id_count; i++)
        if (mask.ids[i] < 0 || mask.ids[i] >= row->width) return NULL;
    bool *allowed = memset(allocate(row->width, sizeof(bool)), !mask.ids, (size_t)row->width);
    for (int64_t i = 0; i < mask.id_count; i++) allowed[mask.ids[i]] = true;
    for (int32_t id = 0; id < row->width; id++)
        allowed[id] &= id >= mask.start && id < mask.stop &&
                       (!mask.bits || (id / 8 < mask.byte_count && mask.bits[id / 8] >> id % 8 & 1));
    return allowed;
}

test_row *restate_row(choices *c, const ps_row *row, const bool *allowed) {
    enum { AS_BITS, AS_RISING_IDS, AS_FALLING_IDS, AS_INFINITY, AS_STAND_IN, FORMS };
    int32_t form = pick(c, FORMS), count = 0;
    test_row *r = new_row(row->width, PS_FLOAT32, 0);
    for (int32_t id = 0; id < row->width; id++) {
        set_logit(r, id,
                  allowed[id] || form < AS_INFINITY ? logit_of(row, id)
                  : form == AS_INFINITY             ? -INFINITY
                                                    : -65504);
        count += allowed[id];
    }
    if (form >= AS_INFINITY)
        r->row.mask = NULL;
    else if (form == AS_BITS)
        add_bits(r, (row->width + 7) / 8);
    else
        add_ids(r, count);
    for (int32_t id = 0, i = 0; id < row->width; id++) {
        if (allowed[id] && r->bits) r->bits[id / 8] |= (uint8_t)(1 << id % 8);
        if (allowed[id] && r->ids) r->ids[form == AS_RISING_IDS ? i : count - 1 - i] = id, i++;
    }
    return r;
}

static void swap_bytes(void *a, void *b, int64_t a_count, int64_t b_count, size_t size) {
    char *left = a, *right = b;
    for (size_t i = 0, end = (size_t)(a_count < b_count ? a_count : b_count) * size; i < end; i++) {
        char held = left[i];
        left[i] = right[i], right[i] = held;
    }
}

void swap_contents(test_row *a, test_row *b) {
    swap_bytes((void *)a->row.logits, (void *)b->row.logits, a->row.width, b->row.width, size_of(a->row.dtype));
    swap_bytes(a->bits, b->bits, a->mask.byte_count, b->mask.byte_count, 1);
    swap_bytes(a->ids, b->ids, a->mask.id_count, b->mask.id_count, sizeof *a->ids);
}
