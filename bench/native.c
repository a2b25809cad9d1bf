/* The parts of the benchmark that would be unfair to time in Python. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The least that any sampler must do: load every logit once. The compiler makes this loop vector loads and ORs. */
uint32_t read_once(const void *row, size_t count) {
    enum { LINE = 64, LANES = 64 };
    const uint32_t *word = row, *end = word + count;
    uint32_t lanes[LANES] = {0}, bits = 0;
    while (word < end && (uintptr_t)word % LINE) bits |= *word++; /* so that no load straddles two cache lines */
    for (; end - word >= LANES; word += LANES)
        for (int lane = 0; lane < LANES; lane++) lanes[lane] |= word[lane];
    while (word < end) bits |= *word++;
    for (int lane = 0; lane < LANES; lane++) bits |= lanes[lane];
    return bits;
}

/* These have the layouts of llama_token_data, llama_token_data_array and llama_sampler in llama.h. */
struct candidate { int32_t id; float logit, probability; };
struct candidates { struct candidate *items; size_t count; int64_t chosen; bool sorted; };
struct sampler { const void *interface; void *context; };

/* What llama_sampler_sample does once it has the logits. That function itself needs a loaded model. */
int32_t llama_draw(void *const functions[2], struct sampler *chain, void *room, const void *row, int32_t width) {
    void (*apply)(struct sampler *, struct candidates *) = functions[0];
    void (*accept)(struct sampler *, int32_t) = functions[1];
    struct candidate *restrict items = room;
    const float *restrict logits = row;
    for (int32_t id = 0; id < width; id++) items[id] = (struct candidate){.id = id, .logit = logits[id]};
    struct candidates all = {.items = items, .count = width, .chosen = -1};
    apply(chain, &all);
    int32_t token = all.items[all.chosen].id;
    accept(chain, token);
    return token;
}

/* An older release's llama_sample_tail_free, as the `apply` of a sampler in today's chain. */
struct older_candidates { struct candidate *items; size_t count; bool sorted; };
struct tail_free { void (*cut)(void *, struct older_candidates *, float, size_t); float z; size_t min_keep; };

void apply_tail_free(struct sampler *sampler, struct candidates *all) {
    const struct tail_free *settings = sampler->context;
    struct older_candidates older = {all->items, all->count, all->sorted};
    settings->cut(NULL, &older, settings->z, settings->min_keep);
    all->count = older.count;
    all->sorted = older.sorted;
}
