/* Every distinct n-gram of the history, so that a ban on repeats costs the same however long the history is. */
#ifndef PS_NGRAMS_H
#define PS_NGRAMS_H

#include "pysample.h"

/* Hash chains of n-grams, newest first. A link is the length of the history that ends with the n-gram; 0 ends a chain.
 */
typedef struct {
    int32_t *heads, *next;
} ngram_table;

typedef struct {
    int32_t n;
    uint32_t buckets;
    ngram_table whole, by_prefix;
} ngram_index;

size_t ngrams_bytes(int32_t capacity);
void ngrams_init(ngram_index *index, int32_t n, int32_t capacity, void *memory);
/* Adds or forgets the n-gram that ends tokens[0 .. length). They are forgotten newest first. */
void ngrams_push(ngram_index *index, const int32_t *tokens, int32_t length);
void ngrams_pop(ngram_index *index, const int32_t *tokens, int32_t length);
/* Steps through the n-grams that the next token could repeat: from link 0 to the next, until 0 comes back.
 * tokens[link - 1] is the token that would complete it. */
int32_t ngrams_next_repeat(const ngram_index *index, const int32_t *tokens, int32_t length, int32_t link);

#endif
