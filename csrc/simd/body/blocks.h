/* Reading a row a block at a time, whatever its type and mask. */

#if defined(__GNUC__) && !defined(KEEP_LOOPS_ROLLED)
#define UNROLLED _Pragma("GCC unroll 16")
#else
#define UNROLLED
#endif

typedef struct {
    ps_dtype dtype;
    bool masked;
} format;

typedef struct {
    format format;
    const char *logits;
    const uint16_t *mask;
} block;

ALWAYS_INLINE block block_at(format f, const row *r, int32_t b) {
    return (block){f, b < r->full_blocks ? r->logits + (size_t)b * BLOCK * logit_size(f.dtype) : r->tail,
                   f.masked ? r->mask + b * BLOCK_VECTORS : NULL};
}

ALWAYS_INLINE block unmasked(block from) { return (block){{from.format.dtype, false}, from.logits, NULL}; }

ALWAYS_INLINE vec load(block from, int vector) {
    ps_dtype dtype = from.format.dtype;
    const char *at = from.logits + (size_t)vector * LANES * logit_size(dtype);
    vec x = dtype == PS_FLOAT32 ? v_load(at) : dtype == PS_FLOAT16 ? v_load_float16(at) : v_load_bfloat16(at);
    return from.format.masked ? v_select_bits(from.mask + vector, x, v_splat(-INFINITY)) : x;
}

ALWAYS_INLINE lanes within(vec x, float low, float high) {
    return v_both(v_at_least(x, v_splat(low)), v_at_least(v_splat(high), x));
}

/* A block whose 16 peaks are all below `low` holds nothing that reaches it. */
ALWAYS_INLINE bool may_reach(const row *r, int32_t b, float low) {
    return !r->peaks || v_any(v_at_least(v_load(r->peaks + b * LANES), v_splat(low)));
}

ALWAYS_INLINE float highest_lane(vec x) {
    float lane[LANES];
    v_store(lane, x);
    for (int half = LANES / 2; half; half /= 2)
        for (int i = 0; i < half; i++) lane[i] = lane[i] > lane[i + half] ? lane[i] : lane[i + half];
    return lane[0];
}

ALWAYS_INLINE float lowest_lane(vec x) { return -highest_lane(v_sub(v_splat(0), x)); }
