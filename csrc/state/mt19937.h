/* MT19937 as a ring of its last 624 words. Each output makes one new word, so a draw can look ahead without
 * changing anything, and no draw pays for a whole refill. */
#ifndef PS_MT19937_H
#define PS_MT19937_H

#include "pysample.h"

typedef struct {
    int32_t oldest;
    uint32_t words[PS_GENERATOR_WORDS];
} mt19937;

/* One word seeds it as std::mt19937 does; more go through init_by_array. */
void mt19937_seed(mt19937 *generator, const uint32_t *seed, int32_t seed_words);
/* The output that comes `ahead` (0 or 1) after the next. */
uint32_t mt19937_peek(const mt19937 *generator, int32_t ahead);
void mt19937_prefetch(const mt19937 *generator);
void mt19937_advance(mt19937 *generator);
void mt19937_save(const mt19937 *generator, uint32_t *oldest_first);
void mt19937_load(mt19937 *generator, const uint32_t *oldest_first);

#endif
