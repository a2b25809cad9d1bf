#include "candidates/list.h"

void list_copy(list *to, list from) {
    memmove(to->values, from.values, (size_t)from.count * sizeof *from.values);
    memmove(to->ids, from.ids, (size_t)from.count * sizeof *from.ids);
    to->count = from.count;
}

double list_highest(list tokens) {
    double even = -INFINITY, odd = tokens.count ? tokens.values[tokens.count - 1] : -INFINITY;
    for (int32_t i = 0; i + 1 < tokens.count; i += 2)
        even = max_double(even, tokens.values[i]), odd = max_double(odd, tokens.values[i + 1]);
    return max_double(even, odd);
}

double list_mass(list tokens, softmax how) {
    double weights[LIST_CHUNK], mass = 0;
    for (int32_t first = 0; first < tokens.count; first += LIST_CHUNK)
        mass += list_weights(list_part(tokens, first, LIST_CHUNK), how, weights);
    return mass;
}

place list_walk(list tokens, softmax how, double target) {
    double weights[LIST_CHUNK], running = 0;
    int32_t last_with_weight = 0;
    for (int32_t first = 0; first < tokens.count; first += LIST_CHUNK) {
        list chunk = list_part(tokens, first, LIST_CHUNK);
        list_weights(chunk, how, weights);
        for (int32_t i = 0; i < chunk.count; i++) {
            running += weights[i];
            if (running > target) return list_place(tokens, first + i);
            if (weights[i] > 0) last_with_weight = first + i;
        }
    }
    return list_place(tokens, last_with_weight);
}
