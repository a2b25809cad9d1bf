/* A chain's life, and its state between draws. */
#include "chain/chain.h"

#include <stdlib.h>

static bool has_stage(const ps_settings *settings, ps_stage stage) {
    for (int32_t i = 0; i < settings->stage_count; i++)
        if (settings->stages[i] == stage) return true;
    return false;
}

static history_needs needs_of(const ps_settings *settings) {
    return (history_needs){.penalty_window = has_stage(settings, PS_PENALTIES) ? settings->repeat_last_n : 0,
                           .dry_window = has_stage(settings, PS_DRY) ? settings->dry_penalty_last_n : 0,
                           .ngram_size = settings->no_repeat_ngram_size,
                           .has_picker = kind_of(last_stage(settings)) == PICKS};
}

static bool start_history(history *h, const ps_settings *settings, const ps_state *state) {
    return history_init(h, needs_of(settings), state, picker_fresh(settings, last_stage(settings)));
}

ps_chain *ps_chain_new(const ps_settings *settings, void *user_context, const ps_state *state) {
    static const ps_state EMPTY = {.length = 0};
    if (!state) state = &EMPTY;
    ps_chain *chain = malloc(sizeof *chain);
    if (!chain || !start_history(&chain->history, settings, state)) {
        free(chain);
        return NULL;
    }
    chain->settings = settings, chain->user_context = user_context;
    mt19937_load(&chain->draws, state->draw_words);
    mt19937_load(&chain->coins, state->coin_words);
    return chain;
}

ps_status ps_chain_update(ps_chain *chain, const ps_settings *settings, bool restart_picker) {
    history_needs old = chain->history.needs, needs = needs_of(settings);
    /* A schedule may change the temperature at every token, and that need not cost a pass over the history. */
    if (restart_picker || needs.has_picker != old.has_picker || needs.penalty_window != old.penalty_window ||
        needs.dry_window != old.dry_window || needs.ngram_size != old.ngram_size) {
        ps_state state;
        ps_chain_state(chain, &state);
        if (restart_picker) state.learned = NULL;
        history rebuilt;
        if (!start_history(&rebuilt, settings, &state)) return PS_NO_MEMORY;
        history_free(&chain->history);
        chain->history = rebuilt;
    }
    chain->settings = settings;
    return PS_OK;
}

void ps_chain_free(ps_chain *chain) {
    if (chain) history_free(&chain->history);
    free(chain);
}

void ps_chain_state(const ps_chain *chain, ps_state *state) {
    const history *h = &chain->history;
    mt19937_save(&chain->draws, state->draw_words);
    mt19937_save(&chain->coins, state->coin_words);
    state->length = h->length, state->tokens = h->tokens, state->generated = h->generated, state->learned = h->learned;
}

void ps_chain_seed(ps_chain *chain, const uint32_t *seed, int32_t seed_words) {
    mt19937_seed(&chain->draws, seed, seed_words);
    chain->coins = chain->draws;
}

int32_t ps_chain_length(const ps_chain *chain) { return chain->history.length; }

ps_status ps_chain_accept(ps_chain *chain, const int32_t *tokens, int32_t count, bool generated) {
    return history_append(&chain->history, tokens, count, generated) ? PS_OK : PS_NO_MEMORY;
}

void ps_chain_rewind(ps_chain *chain, int32_t count) { history_rewind(&chain->history, count); }

void ps_chain_undo(ps_chain *chain, const ps_state *earlier) {
    history_rewind(&chain->history, chain->history.length - earlier->length);
    mt19937_load(&chain->draws, earlier->draw_words);
    mt19937_load(&chain->coins, earlier->coin_words);
}

HOT ps_status ps_chain_reserve(ps_chain *chain) { return history_reserve(&chain->history) ? PS_OK : PS_NO_MEMORY; }

bool ps_chain_ends_at(const ps_chain *chain, int32_t token) { return has_id(chain->settings->eos_token_ids, token); }
