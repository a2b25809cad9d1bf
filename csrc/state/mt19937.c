#include "state/mt19937.h"

#include <string.h>

#include "base/hot.h"

enum { WORDS = PS_GENERATOR_WORDS, MIDDLE = 397 };

static uint32_t folded(uint32_t word) { return word ^ word >> 30; }

void mt19937_seed(mt19937 *generator, const uint32_t *seed, int32_t seed_words) {
    uint32_t *words = generator->words;
    generator->oldest = 0;
    words[0] = seed_words == 1 ? seed[0] : 19650218u;
    for (uint32_t i = 1; i < WORDS; i++) words[i] = 1812433253u * folded(words[i - 1]) + i;
    if (seed_words == 1) return;

    int32_t mixing_steps = seed_words > WORDS ? seed_words : WORDS;
    for (int32_t step = 0; step < mixing_steps + WORDS - 1; step++) {
        int32_t i = 1 + step % (WORDS - 1), j = step % seed_words;
        uint32_t previous = folded(words[i > 1 ? i - 1 : step ? WORDS - 1 : 0]);
        words[i] = step < mixing_steps ? (words[i] ^ previous * 1664525u) + seed[j] + (uint32_t)j
                                       : (words[i] ^ previous * 1566083941u) - (uint32_t)i;
    }
    words[0] = 0x80000000u;
}

static int32_t index_of(const mt19937 *generator, int32_t offset) {
    int32_t i = generator->oldest + offset;
    return i < WORDS ? i : i - WORDS;
}

static uint32_t word_at(const mt19937 *generator, int32_t offset) {
    return generator->words[index_of(generator, offset)];
}

HOT void mt19937_prefetch(const mt19937 *generator) {
    prefetch(generator->words + generator->oldest, 1);
    prefetch(generator->words + index_of(generator, MIDDLE), 1);
}

static uint32_t coming_word(const mt19937 *generator, int32_t ahead) {
    uint32_t joined = (word_at(generator, ahead) & 0x80000000u) | (word_at(generator, ahead + 1) & 0x7fffffffu);
    return word_at(generator, ahead + MIDDLE) ^ joined >> 1 ^ (joined & 1) * 0x9908b0dfu;
}

HOT uint32_t mt19937_peek(const mt19937 *generator, int32_t ahead) {
    uint32_t output = coming_word(generator, ahead);
    output ^= output >> 11;
    output ^= output << 7 & 0x9d2c5680u;
    output ^= output << 15 & 0xefc60000u;
    return output ^ output >> 18;
}

HOT void mt19937_advance(mt19937 *generator) {
    generator->words[generator->oldest] = coming_word(generator, 0);
    generator->oldest = generator->oldest + 1 < WORDS ? generator->oldest + 1 : 0;
}

void mt19937_save(const mt19937 *generator, uint32_t *oldest_first) {
    size_t older = (size_t)(WORDS - generator->oldest);
    memcpy(oldest_first, generator->words + generator->oldest, older * sizeof(uint32_t));
    memcpy(oldest_first + older, generator->words, (WORDS - older) * sizeof(uint32_t));
}

void mt19937_load(mt19937 *generator, const uint32_t *oldest_first) {
    memcpy(generator->words, oldest_first, sizeof generator->words);
    generator->oldest = 0;
}
