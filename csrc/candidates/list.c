#include "candidates/list.h"

void list_copy(list *to, list from) {
    memmove(to->values, from.values, (size_t)from.count * sizeof *from.values);
    memmove(to->ids, from.ids, (size_t)from.count * sizeof *from.ids);
    to->count = from.count;
}

double list_highest(list tokens) {
    double highest[4] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
    int32_t i = 0;
    for (; i + 4 <= tokens.count; i += 4)
        for (int lane = 0; lane < 4; lane++) highest[lane] = max_double(highest[lane], tokens.values[i + lane]);
    for (; i < tokens.count; i++) highest[0] = max_double(highest[0], tokens.values[i]);
    return max_double(max_double(highest[0], highest[1]), max_double(highest[2], highest[3]));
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
