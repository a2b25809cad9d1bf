#include <float.h>
#include <math.h>

#include "chain/chain.h"
#include "inputs.h"

#define ABOVE_0 DBL_TRUE_MIN
#define BELOW_1 (1 - DBL_EPSILON / 2)

/* Mostly a usual value; otherwise an end of the permitted range, or any bits within it. */
static double pick_real(choices *c, double usual_low, double usual_high, double low, double high) {
    if (!one_in(c, 12)) return usual_low + (usual_high - usual_low) * (pick(c, 255) + 1) / 256;
    if (one_in(c, 2)) return one_in(c, 2) ? low : high;
    uint64_t bits = pick_bytes(c, 8);
    double any;
    memcpy(&any, &bits, sizeof any);
    if (low >= 0) any = fabs(any);
    return any > high ? high : any >= low ? any : low;
}

static int32_t pick_count(choices *c, int32_t usual, int32_t width) {
    if (!one_in(c, 3)) return 1 + pick(c, usual);
    return one_in(c, 4) ? PS_MAX_HISTORY : 1 + pick(c, width + 2);
}

int32_t *pick_tokens(choices *c, int32_t width, int32_t *count) {
    *count = pick(c, one_in(c, 3) ? 2 * width + 100 : 40);
    int32_t kinds = 1 + pick(c, one_in(c, 2) ? width + 2 : 6), period = 1 + pick(c, one_in(c, 2) ? 65536 : 16);
    /* A penalty is estimated only on thousands of distinct ids. */
    if (width > WIDE && one_in(c, 2)) *count = kinds = period = width;
    int32_t *tokens = allocate(*count, sizeof *tokens);
    noise n = pick_noise(c);
    for (int32_t i = 0; i < *count; i++)
        tokens[i] = i >= period && noise_below(&n, 32) ? tokens[i - period] : noise_below(&n, kinds);
    if (*count && one_in(c, 8)) tokens[pick(c, *count)] = INT32_MAX;
    return tokens;
}

static ps_ids pick_ids(choices *c, int32_t width) {
    int32_t most = pick(c, one_in(c, 4) ? width + 1 : 8), count = 0, *ids = allocate(most + 1, sizeof *ids);
    noise n = pick_noise(c);
    for (int32_t id = 0, gap = 1 + pick(c, 1 + width / (most + 1)); count < most && id < width;)
        ids[count++] = id, id += 1 + noise_below(&n, gap);
    if (one_in(c, 64)) ids[count++] = one_in(c, 2) ? width : INT32_MAX;
    return (ps_ids){ids, count};
}

/* Each is its predecessor with a token added, or else has a higher first id: that keeps them in order. */
static ps_sequences pick_sequences(choices *c) {
    enum { MOST = 5 };
    int32_t *ids = allocate(MOST * MOST, sizeof *ids), *starts = allocate(MOST + 1, sizeof *starts);
    int32_t count = pick(c, MOST + 1), sequence[MOST] = {-1}, length = 0, longest = 0;
    starts[0] = 0;
    for (int32_t i = 0; i < count; i++) {
        if (length == 0 || one_in(c, 2))
            sequence[0] += 1 + pick(c, 3), length = 1;
        else
            sequence[length++] = pick(c, 6);
        memcpy(ids + starts[i], sequence, (size_t)length * sizeof *ids);
        starts[i + 1] = starts[i] + length;
        if (length > longest) longest = length;
    }
    return (ps_sequences){ids, starts, count, longest};
}

static void pick_biases(choices *c, ps_settings *s, int32_t width) {
    s->bias_ids = pick_ids(c, width);
    double *biases = allocate(s->bias_ids.count, sizeof *biases), size = pick_real(c, -8, 8, -DBL_MAX, DBL_MAX);
    int32_t banned_in_8 = pick(c, 8), levels = 1 + pick(c, 256);
    noise n = pick_noise(c);
    for (int32_t i = 0; i < s->bias_ids.count; i++)
        biases[i] = noise_below(&n, 8) < banned_in_8 ? -INFINITY : size / (1 + noise_below(&n, levels));
    s->biases = biases;
}

/* What it does depends on its place in the chain. */
static bool rewrite(void *context, int32_t position, const int32_t *ids, double *logits, int32_t count) {
    (void)context;
    CHECK(count > 0);
    for (int32_t i = 0; i < count; i++) {
        CHECK(isfinite(logits[i]));
        double rewritten[] = {-logits[i],
                              ids[i] % 3 ? logits[i] : -INFINITY,
                              ids[i] % 5,
                              logits[i] / 2 + i % 2,
                              ids[i] % 2 ? DBL_MAX : -DBL_MAX,
                              -INFINITY};
        logits[i] = rewritten[position % COUNT_OF(rewritten)];
    }
    return count % 64 != 63;
}

static void pick_edits(choices *c, ps_settings *s, int32_t width) {
    s->repeat_penalty = one_in(c, 4) ? 1 : pick_real(c, 0.5, 2, ABOVE_0, DBL_MAX);
    s->frequency_penalty = pick_real(c, -1, 1, -DBL_MAX, DBL_MAX);
    s->presence_penalty = pick_real(c, -2, 2, -DBL_MAX, DBL_MAX);
    s->repeat_last_n = one_in(c, 3) ? PS_MAX_HISTORY : pick_count(c, 64, width);
    s->count_output_only = one_in(c, 4);
    s->penalty_exempt = pick_ids(c, width);
    s->dry_multiplier = pick_real(c, 0, 2, ABOVE_0, DBL_MAX);
    s->dry_base = pick_real(c, 1, 3, 1, DBL_MAX);
    s->dry_allowed_length = one_in(c, 32) ? PS_MAX_HISTORY : pick(c, 4);
    s->dry_penalty_last_n = one_in(c, 3) ? PS_MAX_HISTORY : pick_count(c, 64, width);
    s->dry_sequence_breakers = pick_sequences(c);
    s->no_repeat_ngram_size = pick_count(c, 4, width) - 1;
    s->min_tokens = pick_count(c, 8, width) - 1;
    s->min_length = one_in(c, 2) ? 0 : pick_count(c, 64, width);
    s->begin_suppress_tokens = pick_ids(c, width);
    s->bad_words_ids = pick_sequences(c);
    s->eos_token_ids = pick_ids(c, width);
}

static void pick_shaping(choices *c, ps_settings *s, int32_t width) {
    s->min_keep = one_in(c, 4) ? pick_count(c, 8, width) : 1;
    s->top_k = pick_count(c, 200, width);
    s->top_n_sigma = pick_real(c, 0, 6, ABOVE_0, DBL_MAX);
    s->top_h = pick_real(c, 0, 1, ABOVE_0, 1);
    s->tfs_z = pick_real(c, 0.5, 1, 0, BELOW_1);
    s->typical_p = pick_real(c, 0, 1, 0, BELOW_1);
    s->top_p = pick_real(c, 0, 1, 0, BELOW_1);
    s->min_p = pick_real(c, 0, 0.1, ABOVE_0, 1);
    s->top_a = pick_real(c, 0, 1, ABOVE_0, 1);
    s->epsilon_cutoff = pick_real(c, 0, 0.002, ABOVE_0, 1);
    s->eta_cutoff = pick_real(c, 0, 0.002, ABOVE_0, 1);
    s->xtc_probability = pick_real(c, 0.5, 1, ABOVE_0, 1);
    s->xtc_threshold = pick_real(c, 0, 0.1, 0, 1);
    s->xtc_exempt = pick_ids(c, width);
    s->infill_end = one_in(c, 16) ? INT32_MAX : pick(c, width + 2) - 1;
    s->temperature = pick_real(c, 0, 3, 0, DBL_MAX);
    s->dynatemp_range = one_in(c, 3) ? pick_real(c, 0, 2, 0, DBL_MAX) : 0;
    s->dynatemp_exponent = pick_real(c, 0, 3, 0, DBL_MAX);
    s->smoothing_factor = pick_real(c, 0, 2, ABOVE_0, DBL_MAX);
    s->smoothing_curve = pick_real(c, 1, 3, 1, 3);
    s->mirostat = 1 + pick(c, 2);
    s->mirostat_tau = pick_real(c, 0, 10, 0, DBL_MAX);
    s->mirostat_eta = pick_real(c, 0, 1, 0, DBL_MAX);
    s->adaptive_target = pick_real(c, 0, 1, 0, 1);
    s->adaptive_decay = pick_real(c, 0, 0.99, 0, 0.99);
}

/* A picker, or else a stage that may stand anywhere in the order. */
static ps_stage pick_stage(choices *c, bool picker) {
    ps_stage fitting[PS_STAGE_COUNT];
    int32_t count = 0;
    for (ps_stage stage = 0; stage < PS_STAGE_COUNT; stage++)
        if (stage != PS_LOGIT_BIAS && (kind_of(stage) == PICKS) == picker) fitting[count++] = stage;
    return fitting[pick(c, count)];
}

/* A penalty stays deferred only before certain stages, and is estimated only before top-p or the draw. */
static void pick_deferring_stages(choices *c, ps_stage *stages, int32_t *count, bool estimates) {
    static const ps_stage NEXT[] = {PS_TEMPERATURE, PS_DRY, PS_BANS, PS_TOP_K, PS_MIN_P},
                          TRIMMING[] = {PS_TOP_K, PS_MIN_P};
    stages[(*count)++] = PS_PENALTIES;
    stages[(*count)++] = NEXT[pick(c, estimates ? 3 : COUNT_OF(NEXT))];
    if (!estimates || one_in(c, 2)) stages[(*count)++] = estimates ? PS_TOP_P : ONE_OF(c, TRIMMING);
}

ps_settings *pick_settings(choices *c, int32_t width) {
    enum { MOST_STAGES = 10 };
    ps_settings *s = allocate(1, sizeof *s);
    ps_stage *stages = allocate(MOST_STAGES + 5, sizeof *stages);
    *s = (ps_settings){.stages = stages, .user_stage = rewrite};
    if (one_in(c, 3)) stages[s->stage_count++] = PS_LOGIT_BIAS;
    bool estimates = width > WIDE && one_in(c, 3), defers = estimates || one_in(c, 4);
    if (defers) pick_deferring_stages(c, stages, &s->stage_count, estimates);
    for (int32_t left = estimates ? pick(c, 2) : pick(c, one_in(c, 3) ? MOST_STAGES + 1 : 4); left > 0; left--)
        stages[s->stage_count++] = pick_stage(c, false);
    if (one_in(c, estimates ? 16 : 4)) stages[s->stage_count++] = pick_stage(c, true);
    s->vocab_size = one_in(c, 8) ? 1 + pick(c, width) : PS_MAX_WIDTH;
    pick_shaping(c, s, width);
    pick_edits(c, s, width);
    pick_biases(c, s, width);
    if (estimates) s->repeat_last_n = PS_MAX_HISTORY;
    /* Only a penalty that lowers is deferred. */
    if (defers) {
        s->repeat_penalty = s->repeat_penalty < 1 ? 2 - s->repeat_penalty : s->repeat_penalty;
        s->frequency_penalty = one_in(c, 4) ? 0 : fabs(s->frequency_penalty);
        s->presence_penalty = fabs(s->presence_penalty);
    }
    return s;
}

void free_settings(ps_settings *s) {
    const void *owned[] = {s->stages,
                           s->bias_ids.ids,
                           s->biases,
                           s->penalty_exempt.ids,
                           s->eos_token_ids.ids,
                           s->begin_suppress_tokens.ids,
                           s->xtc_exempt.ids,
                           s->dry_sequence_breakers.ids,
                           s->dry_sequence_breakers.starts,
                           s->bad_words_ids.ids,
                           s->bad_words_ids.starts,
                           s};
    for (int32_t i = 0; i < COUNT_OF(owned); i++) free((void *)owned[i]);
}
