#include "scenario.h"

#include <float.h>
#include <math.h>

enum { MOST_STEPS = 12 };

typedef struct {
    choices choices;
    int32_t width;
    ps_settings *settings;
    ps_chain *chain;
    ps_scratch *tight, *roomy; /* laid out differently, so that a part which overruns spoils the answer of only one */
    const char *twin_isa;
    outcome outcome;
} scenario;

static void absorb(uint64_t *digest, const void *data, int64_t count, size_t size) {
    for (size_t i = 0; i < (size_t)count * size; i += 4) {
        uint32_t word;
        memcpy(&word, (const char *)data + i, sizeof word);
        *digest = (*digest ^ *digest >> 32 ^ word) * 0x9e3779b97f4a7c15u + 1;
    }
}
#define ABSORB(digest, array, count) absorb(digest, array, count, sizeof *(array))

static uint64_t state_digest(const ps_chain *chain) {
    ps_state state;
    ps_chain_state(chain, &state);
    uint64_t digest = 0;
    ABSORB(&digest, state.draw_words, PS_GENERATOR_WORDS), ABSORB(&digest, state.coin_words, PS_GENERATOR_WORDS);
    ABSORB(&digest, state.tokens, state.length);
    if (state.learned) ABSORB(&digest, state.learned, state.length + 1);
    return digest;
}

static ps_leaders new_leaders(int32_t count) {
    return (ps_leaders){count, allocate(count, sizeof(int32_t)), allocate(count, sizeof(double))};
}

static void free_leaders(ps_leaders leaders) { free(leaders.ids), free(leaders.logprobs); }

static int32_t pick_top(scenario *s) { return pick(&s->choices, one_in(&s->choices, 8) ? s->width + 1 : 6); }

/* The token, or else a status. A negative `u` asks for the chain's own random number. */
static int32_t sample(ps_chain *chain, ps_scratch *scratch, const ps_row *row, double u, bool accept) {
    ps_draw d = {.mask = row->mask, .has_u = u >= 0, .u = u};
    int64_t token = ps_decide(&chain, scratch, row->logits, 0, row->width, row->dtype, &d, &(int32_t){0}, 1);
    if (token == PS_OK) ps_commit(&chain, &d, 1, accept, &token);
    return (int32_t)token;
}

/* ---- What must hold of an answer ---- */

static bool is_live(const scenario *s, const ps_row *row, const bool *allowed, int32_t id) {
    return id >= 0 && id < row->width && id < s->settings->vocab_size && allowed[id] && !(logit_of(row, id) <= -65504);
}

static void check_status(const scenario *s, const ps_row *row, const bool *allowed, int32_t status) {
    CHECK(status != PS_NO_MEMORY && (status == PS_BAD_ALLOW_ID) == !allowed);
    if (!allowed || status == PS_BAD_BIAS_ID) return;
    int32_t live = 0, invalid = 0;
    for (int32_t id = 0; id < row->width; id++)
        if (is_live(s, row, allowed, id)) live++, invalid += !isfinite(logit_of(row, id));
    CHECK((status == PS_BAD_LOGIT) == (invalid > 0));
    bool may_remove_all = false;
    for (int32_t i = 0; i < s->settings->stage_count; i++) {
        ps_stage stage = s->settings->stages[i];
        may_remove_all |= stage == PS_LOGIT_BIAS || stage == PS_BANS || stage == PS_USER_STAGE;
    }
    CHECK(status == PS_NOTHING_LEFT ? live == 0 || may_remove_all : live > 0);
}

/* Live, each once, and likeliest first. */
static void check_ranking(const scenario *s, const ps_row *row, const bool *allowed, ps_leaders tokens) {
    bool *seen = memset(allocate(row->width, sizeof *seen), 0, (size_t)row->width);
    for (int32_t i = 0; i < tokens.count; i++) {
        CHECK(is_live(s, row, allowed, tokens.ids[i]) && !seen[tokens.ids[i]]);
        CHECK(isfinite(tokens.logprobs[i]) && tokens.logprobs[i] <= (i ? tokens.logprobs[i - 1] : 1e-6));
        seen[tokens.ids[i]] = true;
    }
    free(seen);
}

static void absorb_leaders(uint64_t *digest, ps_leaders leaders) {
    ABSORB(digest, leaders.ids, leaders.count), ABSORB(digest, leaders.logprobs, leaders.count);
}

/* ---- Steps ---- */

/* Bisects to where the token changes. There, the last bit of a sum decides the draw. */
static double u_at_boundary(scenario *s, const ps_row *row) {
    double low = pick(&s->choices, 255) / 256.0, high = 1 - DBL_EPSILON / 2;
    int32_t token = sample(s->chain, s->tight, row, low, false);
    for (int step = 0; step < 56 && token >= 0; step++) {
        double u = low + (high - low) / 2;
        if (sample(s->chain, s->tight, row, u, false) == token)
            low = u;
        else
            high = u;
    }
    ABSORB(&s->outcome.digest, &low, 1);
    return one_in(&s->choices, 2) ? low : high;
}

static double pick_u(scenario *s, const ps_row *row) {
    static const double CHOSEN[] = {-1, -1, -1, -1, 0, 0.5, 1 - DBL_EPSILON / 2, 0.999999};
    return one_in(&s->choices, 16) ? u_at_boundary(s, row) : ONE_OF(&s->choices, CHOSEN);
}

/* The chain draws with log probabilities. Its twin is rebuilt from the state, has the mask in another form, runs on
 * another instruction set and makes a plain draw. */
static void draw(scenario *s, const ps_row *row, const bool *allowed) {
    double u = pick_u(s, row);
    bool accept = !one_in(&s->choices, 8);
    ps_state state;
    ps_chain_state(s->chain, &state);
    ps_chain *twin = ps_chain_new(s->settings, NULL, &state);
    ps_draw d = {.mask = row->mask, .has_u = u >= 0, .u = u, .final = {true, 0, new_leaders(pick_top(s))}};
    int32_t status = ps_decide(&s->chain, s->tight, row->logits, 0, row->width, row->dtype, &d, &(int32_t){0}, 1);
    check_status(s, row, allowed, status);
    int64_t token = status;
    if (status == PS_OK) {
        ps_leaders best = d.final.leaders;
        CHECK(is_live(s, row, allowed, d.token) && isfinite(d.final.logprob) && d.final.logprob <= 1e-6);
        check_ranking(s, row, allowed, best);
        ABSORB(&s->outcome.digest, &d.final.logprob, 1), absorb_leaders(&s->outcome.digest, best);
        ps_commit(&s->chain, &d, 1, accept, &token);
        s->outcome.draws++, s->outcome.wide_draws += row->width > WIDE;
    }
    ABSORB(&s->outcome.digest, &token, 1);

    if (allowed) {
        test_row *same = restate_row(&s->choices, row, allowed);
        const char *isa = ps_isa();
        CHECK(ps_isa_use(s->twin_isa));
        CHECK(sample(twin, s->roomy, &same->row, u, accept) == token);
        ps_isa_use(isa);
        free_row(same);
    }
    CHECK(state_digest(twin) == state_digest(s->chain));
    ps_chain_free(twin), free_leaders(d.final.leaders);
}

/* Raw log probabilities, or a token chosen elsewhere. */
static void draw_unusually(scenario *s, const ps_row *row) {
    ps_draw d = {.mask = row->mask, .has_token = one_in(&s->choices, 2)};
    if (d.has_token)
        d.token = pick(&s->choices, row->width + 1);
    else
        d.raw = (ps_logprobs){true, 0, new_leaders(pick_top(s))};
    int64_t token = ps_decide(&s->chain, s->tight, row->logits, 0, row->width, row->dtype, &d, &(int32_t){0}, 1);
    if (token == PS_OK) {
        CHECK(isfinite(d.raw.logprob) && isfinite(d.learned.first) && isfinite(d.learned.second));
        ABSORB(&s->outcome.digest, &d.raw.logprob, 1), absorb_leaders(&s->outcome.digest, d.raw.leaders);
        ps_commit(&s->chain, &d, 1, true, &token);
    }
    ABSORB(&s->outcome.digest, &token, 1);
    free_leaders(d.raw.leaders);
}

static ps_report *new_reports(scenario *s) {
    ps_report *reports = allocate(s->settings->stage_count + 1, sizeof *reports);
    for (int32_t i = 0, top = pick_top(s); i <= s->settings->stage_count; i++) reports[i].leaders = new_leaders(top);
    return reports;
}

static void free_reports(scenario *s, ps_report *reports) {
    for (int32_t i = 0; i <= s->settings->stage_count; i++) free_leaders(reports[i].leaders);
    free(reports);
}

/* The survivors, the reports and the next token must tell one story. */
static void inspect(scenario *s, const ps_row *row, const bool *allowed) {
    uint64_t *digest = &s->outcome.digest;
    ps_survivors left;
    ps_status status = ps_survive(s->chain, s->tight, row, &left);
    check_status(s, row, allowed, status);
    if (status) return;
    CHECK(ps_rank(s->roomy, (int32_t *)left.ids, (double *)left.values, left.count) == PS_OK);
    ps_to_logits((double *)left.values, left.count, left.top, left.temperature);
    CHECK(left.count > 0 && left.values[0] == 0 && left.mass >= 1 - 1e-6);
    check_ranking(s, row, allowed, (ps_leaders){left.count, (int32_t *)left.ids, (double *)left.values});
    ABSORB(digest, left.ids, left.count), ABSORB(digest, left.values, left.count), ABSORB(digest, &left.mass, 1);

    int32_t token = sample(s->chain, s->roomy, row, 0.5, false), at = 0;
    while (at < left.count && left.ids[at] != token) at++;
    CHECK(at < left.count);

    ps_report *reports = new_reports(s);
    status = ps_explain(s->chain, s->tight, row, reports);
    CHECK(status == PS_OK && reports[s->settings->stage_count].tokens_left == left.count);
    for (const ps_report *r = reports; r <= reports + s->settings->stage_count; r++) {
        CHECK(r->entropy >= -1e-6 && r->entropy <= log(r->tokens_left) + 1e-4 && r->mass_kept >= 0 &&
              r->mass_kept <= 1);
        check_ranking(s, row, allowed, r->leaders);
        ABSORB(digest, &r->tokens_left, 1), ABSORB(digest, &r->entropy, 1), ABSORB(digest, &r->mass_kept, 1);
        absorb_leaders(digest, r->leaders);
    }
    free_reports(s, reports);
}

/* Any answer will do, as long as its ids are in the row. */
static void read_while_rewritten(scenario *s, test_row *r) {
    choices *c = &s->choices;
    test_row *other = pick_row(c, r->row.width, r->row.dtype);
    ps_report *reports = new_reports(s);
    ps_draw d = {.mask = r->row.mask, .final = {true, 0, new_leaders(pick_top(s))}};
    ps_survivors left;
    int32_t first = 1 + pick(c, 60), period = one_in(c, 2) ? INT32_MAX : 1 + pick(c, 30);

    start_rewriting(r, other, first, period);
    if (!ps_decide(&s->chain, s->tight, r->row.logits, 0, r->row.width, r->row.dtype, &d, &(int32_t){0}, 1))
        CHECK(d.token >= 0 && d.token < r->row.width && isfinite(d.learned.first) && isfinite(d.learned.second));
    start_rewriting(r, other, first, period);
    if (!ps_survive(s->chain, s->tight, &r->row, &left))
        for (int32_t i = 0; i < left.count; i++) CHECK(left.ids[i] >= 0 && left.ids[i] < r->row.width);
    start_rewriting(r, other, first, period);
    ps_explain(s->chain, s->tight, &r->row, reports);
    stop_rewriting();
    free_row(other), free_reports(s, reports), free_leaders(d.final.leaders);
}

static void use_row(scenario *s) {
    int32_t kind = pick(&s->choices, 8), width = one_in(&s->choices, 16) ? 1 + pick(&s->choices, s->width) : s->width;
    test_row *r = pick_row(&s->choices, width, (ps_dtype)pick(&s->choices, 3));
    bool *allowed = allowed_ids(&r->row);
    if (kind < 4)
        draw(s, &r->row, allowed);
    else if (kind < 6)
        inspect(s, &r->row, allowed);
    else if (kind < 7)
        draw_unusually(s, &r->row);
    else
        read_while_rewritten(s, r);
    free(allowed), free_row(r);
}

static void accept_tokens(scenario *s) {
    int32_t count, *tokens = pick_tokens(&s->choices, s->width, &count);
    CHECK(ps_chain_accept(s->chain, tokens, count, one_in(&s->choices, 2)) == PS_OK);
    free(tokens);
}

static void update(scenario *s) {
    ps_settings *old = s->settings, *new = pick_settings(&s->choices, s->width);
    bool same_last_stage =
        old->stage_count && new->stage_count && old->stages[old->stage_count - 1] == new->stages[new->stage_count - 1];
    CHECK(ps_chain_update(s->chain, s->settings = new, !same_last_stage) == PS_OK);
    free_settings(old);
}

outcome run_scenario(const uint8_t *bytes, size_t size, const char *twin_isa) {
    scenario s = {.choices = {bytes, bytes + size}, .twin_isa = twin_isa};
    choices *c = &s.choices;
    s.width = pick_width(c);
    s.settings = pick_settings(c, s.width);
    s.chain = ps_chain_new(s.settings, NULL, NULL);
    uint32_t seed[] = {(uint32_t)pick(c, 256), 1};
    ps_chain_seed(s.chain, seed, 1 + pick(c, 2));
    split_scratch tight = split_scratch_new(s.width), roomy = split_scratch_new(s.width + s.width / 2 + 1024);
    s.tight = tight.scratch, s.roomy = roomy.scratch;

    accept_tokens(&s);
    for (int step = 0; step < MOST_STEPS && (step == 0 || c->next < c->end); step++) {
        int32_t kind = pick(c, 12);
        if (kind < 9)
            use_row(&s);
        else if (kind == 9)
            accept_tokens(&s);
        else if (kind == 10)
            ps_chain_rewind(s.chain, pick(c, ps_chain_length(s.chain) + 1));
        else
            update(&s);
    }
    s.outcome.digest ^= state_digest(s.chain);
    ps_chain_free(s.chain), free_settings(s.settings), split_scratch_free(&tight), split_scratch_free(&roomy);
    return s.outcome;
}
