/* Every distinct n-gram of the history, so that a ban on repeats costs the same however long the history is.
 *
 * A position is a length of the history, and its context is the n - 1 tokens that end there. Equal contexts share a
 * name: the position where they first ended. An n-gram is then a name and a token, which compare in one step for any n.
 * Tokens are compared one by one only where a new n-gram ends in an old context. */
#ifndef PS_NGRAMS_H
#define PS_NGRAMS_H

#include "pysample.h"

/* Hash chains of n-grams, newest first. A link is the position where the n-gram first ended; 0 ends a chain. */
typedef struct {
    int32_t *heads, *next;
} ngram_table;

typedef struct {
    int32_t n;
    uint32_t buckets;
    uint32_t leaving_factor; /* what the hash has multiplied a token by when it leaves the context */
    uint32_t *hashes;        /* of each position's context */
    int32_t *names;
    ngram_table whole, by_context;
} ngram_index;

size_t ngrams_bytes(int32_t capacity);
void ngrams_init(ngram_index *index, int32_t n, int32_t capacity, void *memory);
/* Adds or forgets the n-gram that ends tokens[0 .. length). They come in order, and are forgotten newest first. */
void ngrams_push(ngram_index *index, const int32_t *tokens, int32_t length);
void ngrams_pop(ngram_index *index, const int32_t *tokens, int32_t length);
/* Steps through the n-grams that the next token could repeat: from link 0 to the next, until 0 comes back.
 * tokens[link - 1] is the token that would complete it. */
int32_t ngrams_next_repeat(const ngram_index *index, int32_t length, int32_t link);

#endif
