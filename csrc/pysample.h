/* The C core's one public header. cffi reads its declarations from here too, minus the preprocessor lines.
 *
 * Nothing here aborts or prints, and a call that fails leaves its chains as they were.
 * A chain or a scratch serves one call at a time; the caller does the locking. */
#ifndef PYSAMPLE_H
#define PYSAMPLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PS_MAX_WIDTH = 16777216, PS_MAX_HISTORY = 268435456, PS_GENERATOR_WORDS = 624 };

typedef enum {
    PS_OK = 0,
    PS_NO_MEMORY = -1,
    PS_BAD_LOGIT = -2, /* NaN or +inf in an unmasked place */
    PS_NOTHING_LEFT = -3,
    PS_BAD_BIAS_ID = -4,
    PS_BAD_ALLOW_ID = -5,
    PS_BAD_TOKEN_ID = -6,
    PS_USER_STAGE_FAILED = -7
} ps_status;

/* ---- Settings ---- */

/* Each has a line in EACH_STAGE, in samplers/samplers.h. Their order here means nothing. */
typedef enum {
    PS_LOGIT_BIAS,
    PS_PENALTIES,
    PS_DRY,
    PS_BANS,
    PS_TOP_N_SIGMA,
    PS_TOP_H,
    PS_TOP_K,
    PS_TAIL_FREE,
    PS_TYPICAL,
    PS_TOP_P,
    PS_MIN_P,
    PS_TOP_A,
    PS_EPSILON,
    PS_ETA,
    PS_XTC,
    PS_INFILL,
    PS_TEMPERATURE,
    PS_SMOOTHING,
    PS_USER_STAGE,
    PS_MIROSTAT,
    PS_ADAPTIVE_P,
    PS_STAGE_COUNT
} ps_stage;

/* Ids in ascending order, each once. */
typedef struct {
    const int32_t *ids;
    int32_t count;
} ps_ids;

/* Sequence i, never empty, is ids[starts[i] .. starts[i + 1]). They are in lexicographic order. */
typedef struct {
    const int32_t *ids, *starts;
    int32_t count, longest;
} ps_sequences;

/* Rewrites `logits` to finite values, or -inf to remove. `position` is its place in `stages`. False for failure. */
typedef bool (*ps_user_stage)(void *context, int32_t position, const int32_t *ids, double *logits, int32_t count);

/* The caller checks the ranges in docs/samplers.md, and lists only the stages that are on, with at most one picker,
 * which comes last. Windows are lengths, so "all" is PS_MAX_HISTORY; no other count is above that either.
 * Python fills each field from the setting of the same name. */
typedef struct {
    const ps_stage *stages;
    int32_t stage_count, vocab_size, min_keep;
    int32_t infill_end; /* the token with which infill ends the text, or -1 */
    ps_ids bias_ids;
    const double *biases;
    double repeat_penalty, frequency_penalty, presence_penalty;
    int32_t repeat_last_n;
    bool count_output_only;
    ps_ids penalty_exempt;
    double dry_multiplier, dry_base;
    int32_t dry_allowed_length, dry_penalty_last_n;
    ps_sequences dry_sequence_breakers;
    int32_t no_repeat_ngram_size, min_tokens, min_length;
    ps_sequences bad_words_ids;
    ps_ids begin_suppress_tokens, eos_token_ids;
    int32_t top_k;
    double top_n_sigma, top_h, tfs_z, typical_p, top_p, min_p, top_a, epsilon_cutoff, eta_cutoff;
    double xtc_probability, xtc_threshold;
    ps_ids xtc_exempt;
    double temperature, dynatemp_range, dynatemp_exponent, smoothing_factor, smoothing_curve;
    int32_t mirostat;
    double mirostat_tau, mirostat_eta, adaptive_target, adaptive_decay;
    ps_user_stage user_stage;
} ps_settings;

/* ---- Chains ---- */

typedef struct ps_chain ps_chain;

/* What a picker has learned: mirostat's mu and 0, or adaptive-p's S and W. */
typedef struct {
    double first, second;
} ps_learned;

/* All that a chain remembers. Each generator is its last 624 words, oldest first. */
typedef struct {
    uint32_t draw_words[PS_GENERATOR_WORDS], coin_words[PS_GENERATOR_WORDS];
    int32_t length;
    const int32_t *tokens;
    const uint8_t *generated;  /* 0 for a prompt token, else 1 */
    const ps_learned *learned; /* before each token and after the last; NULL for a fresh picker, or none */
} ps_state;

/* A chain borrows its settings, which stay as they are while it has them. `user_context` goes to the user's stages.
 * With no state, the history is empty and ps_chain_seed must follow. NULL is "out of memory". */
ps_chain *ps_chain_new(const ps_settings *settings, void *user_context, const ps_state *state);
ps_status ps_chain_update(ps_chain *chain, const ps_settings *settings, bool restart_picker);
void ps_chain_free(ps_chain *chain);
/* The state's pointers hold until the chain next changes. */
void ps_chain_state(const ps_chain *chain, ps_state *state);
/* The seed is little-endian 32-bit words. */
void ps_chain_seed(ps_chain *chain, const uint32_t *seed, int32_t seed_words);
int32_t ps_chain_length(const ps_chain *chain);
/* Ids are not negative. */
ps_status ps_chain_accept(ps_chain *chain, const int32_t *tokens, int32_t count, bool generated);
/* `count` is at most the chain's length. */
void ps_chain_rewind(ps_chain *chain, int32_t count);
/* Returns to an earlier state's generators and length. Since then the history may only have grown. */
void ps_chain_undo(ps_chain *chain, const ps_state *earlier);
/* Asks for the code and data that a draw starts with. The sooner before ps_decide, the less that has to wait. */
void ps_chain_prefetch(const ps_chain *chain);
/* Makes room for one more token. After it, deciding a draw writes nothing that the chain remembers. */
ps_status ps_chain_reserve(ps_chain *chain);
bool ps_chain_ends_at(const ps_chain *chain, int32_t token);

/* ---- Reading logits ---- */

/* Working memory for one thread. It grows to the widest row it has met. */
typedef struct ps_scratch ps_scratch;

typedef struct {
    ps_status status;
    int32_t row;
    int64_t id; /* the offending token, where there is one */
} ps_fault;

ps_scratch *ps_scratch_new(void);
void ps_scratch_free(ps_scratch *scratch);
/* Why the last call with this scratch failed. */
ps_fault ps_scratch_fault(const ps_scratch *scratch);

typedef enum { PS_FLOAT32, PS_FLOAT16, PS_BFLOAT16 } ps_dtype;

/* A token is allowed if all three parts allow it. */
typedef struct {
    int32_t start, stop; /* not negative */
    const uint8_t *bits; /* bit t % 8 of byte t / 8; NULL for no limit */
    int64_t byte_count;
    const int64_t *ids; /* in any order; NULL for no limit */
    int64_t id_count;
    bool overrides; /* no stage runs but the picker, so that none can remove a forced token */
} ps_mask;

/* 1 to PS_MAX_WIDTH adjacent logits, at any alignment. */
typedef struct {
    const void *logits;
    int32_t width;
    ps_dtype dtype;
    const ps_mask *mask; /* or NULL */
} ps_row;

/* Room for the `count` likeliest tokens. A call lowers `count` to the number it wrote. */
typedef struct {
    int32_t count;
    int32_t *ids;
    double *logprobs;
} ps_leaders;

typedef struct {
    bool wanted;
    double logprob; /* of the token drawn; -inf for a given one that is no candidate */
    ps_leaders leaders;
} ps_logprobs;

/* One draw, in two steps so that a batch can move all of its chains or none. All zeros asks for a plain draw. */
typedef struct {
    const ps_mask *mask;
    bool has_u, has_coin, has_token; /* a given token is treated as the one drawn */
    double u, coin;
    int32_t token;
    ps_logprobs final, raw;
    bool used_u, used_coin;
    ps_learned learned;
} ps_draw;

/* Decides the draws from *next_row up to `end`, row r being `stride` x r bytes past `logits`. No chain moves.
 * Threads may make the same call at once, each with its own scratch: they share out the rows through *next_row. */
ps_status ps_decide(ps_chain *const *chains, ps_scratch *scratch, const void *logits, int64_t stride, int32_t width,
                    ps_dtype dtype, ps_draw *draws, int32_t *next_row, int32_t end);
/* Moves each chain past its decided draw, and writes the tokens. */
void ps_commit(ps_chain *const *chains, const ps_draw *draws, int32_t count, bool accept, int64_t *tokens);

/* What the next draw chooses from, in the scratch until its next use. A logit is (value - top) / temperature. */
typedef struct {
    int32_t count;
    const int32_t *ids;
    const double *values;
    double top, temperature, mass; /* the mass is the sum of the logits' exponentials */
} ps_survivors;

ps_status ps_survive(const ps_chain *chain, ps_scratch *scratch, const ps_row *input, ps_survivors *out);
/* These two work on a copy of the survivors. Ranking puts the highest value first, and equal ones by id. */
ps_status ps_rank(ps_scratch *scratch, int32_t *ids, double *values, int32_t count);
void ps_to_logits(double *values, int32_t count, double top, double temperature);

typedef struct {
    int32_t tokens_left;
    double entropy, mass_kept; /* in nats; as a share of the input's */
    ps_leaders leaders;
} ps_report;

/* Fills one report for the input, and one after each stage. */
ps_status ps_explain(const ps_chain *chain, ps_scratch *scratch, const ps_row *input, ps_report *reports);

/* ---- Instruction sets ---- */

/* The names of those that this CPU runs, fastest first; NULL past the last. */
const char *ps_isa_available(int32_t index);
/* Call before any row is read, and never during. False if the name is not available. */
bool ps_isa_use(const char *name);
const char *ps_isa(void);

#endif
