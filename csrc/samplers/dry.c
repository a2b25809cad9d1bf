/* DRY: penalises the token that would extend a repeat. Positions here count back from the newest token, which is 0. */
#include "samplers/samplers.h"

static int32_t first_breaker_from(ps_sequences breakers, int32_t id) {
    int32_t first = 0;
    for (int32_t span = breakers.count; span > 0; span /= 2)
        first += breakers.ids[breakers.starts[first + span / 2]] < id ? span - span / 2 : 0;
    return first;
}

/* The length of the longest breaker that `tokens` begins with, or 0. */
static int32_t breaker_length(ps_sequences breakers, const int32_t *tokens, int32_t count) {
    int32_t longest = 0;
    for (int32_t b = first_breaker_from(breakers, tokens[0]); b < breakers.count; b++) {
        const int32_t *breaker = breakers.ids + breakers.starts[b];
        int32_t length = breakers.starts[b + 1] - breakers.starts[b];
        if (breaker[0] != tokens[0]) break;
        if (length <= count && memcmp(breaker, tokens, (size_t)length * sizeof *tokens) == 0) longest = length;
    }
    return longest;
}

/* How many tokens follow the latest breaker. One that starts too far back to cut a match of `reach` is not sought. */
static int32_t tokens_since_breaker(ps_sequences breakers, const int32_t *newest, int32_t window, int32_t reach) {
    for (int32_t back = 0; breakers.count && back < min_int(window, reach + breakers.longest); back++) {
        int32_t length = breaker_length(breakers, newest - back, back + 1);
        if (length) return back + 1 - length;
    }
    return window;
}

/* The Z algorithm, backwards: matches[back] is how far the text that ends there matches the text's end. Lists the
 * positions that match at least `shortest` in `found`. Only positions that hold the newest token are visited. */
static int32_t find_repeats(const int32_t *newest, int32_t window, int32_t shortest, int32_t *matches, int32_t *found) {
    int32_t visits = 0, count = 0;
    for (int32_t first = 1, last = *newest; first < window; first += 32) {
        int32_t end = min_int(first + 32, window), any = shortest == 0;
        for (const int32_t *token = newest - end + 1; token <= newest - first; token++) any |= *token == last;
        for (int32_t back = first; any && back < end; back++)
            if (newest[-back] == last || shortest == 0) found[visits++] = back;
    }
    for (int32_t i = 0, box_start = 0, box_end = 0; i < visits; i++) {
        int32_t back = found[i], length = back < box_end ? min_int(matches[back - box_start], box_end - back) : 0;
        while (back + length < window && newest[-back - length] == newest[-length]) length++;
        if (back + length > box_end) box_start = back, box_end = back + length;
        matches[back] = length;
        if (length >= shortest) found[count++] = back;
    }
    return count;
}

static double power(double base, int32_t exponent) {
    double result = 1;
    for (; exponent; exponent /= 2, base *= base) result *= exponent % 2 ? base : 1;
    return result;
}

HOT_IN(edits) void dry(candidates *c, step *s) {
    const ps_settings *settings = s->settings;
    int32_t window = min_int(settings->dry_penalty_last_n, s->history->length), allowed = settings->dry_allowed_length;
    if (window <= allowed) return;
    const int32_t *newest = s->history->tokens + s->history->length - 1;
    int32_t nearest = min_int(window, 4096);
    prefetch(newest + 1 - nearest, (size_t)nearest * sizeof *newest);
    int32_t *matches = s->history->dry_work, *found = matches + window, *longest = candidates_notes(c);
    int32_t all = find_repeats(newest, window, allowed, matches, found), count = 0, reach = 0;

    /* Each token is penalised once, for its longest match. */
    for (int32_t i = 0; i < all; i++)
        if (newest[1 - found[i]] < c->input.width) longest[newest[1 - found[i]]] = 0, found[count++] = found[i];
    for (int32_t i = 0; i < count; i++) {
        int32_t *length = &longest[newest[1 - found[i]]];
        *length = max_int(*length, matches[found[i]]), reach = max_int(reach, *length);
    }
    int32_t limit = tokens_since_breaker(settings->dry_sequence_breakers, newest, window, reach);
    for (int32_t i = 0; i < count; i++) {
        int32_t token = newest[1 - found[i]], length = min_int(longest[token], limit);
        longest[token] = -1;
        if (length < allowed || breaker_length(settings->dry_sequence_breakers, &token, 1)) continue;
        double *value = candidates_edit_one(c, token);
        if (value)
            *value +=
                limited_change(c->softmax, -settings->dry_multiplier * power(settings->dry_base, length - allowed));
    }
}
