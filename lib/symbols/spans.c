#include "symbols/spans.h"

#include <sys/param.h>

void spans_add(struct spans *spans, uint64_t start, uint64_t end, const void *item) {
    if (start && start < end) /* the linker leaves discarded code at address 0 */
        VEC_PUSH(*spans, (struct span){.start = start, .end = end, .reach = 0, .item = item});
}

static int by_start(const void *left, const void *right) {
    return ORDER(((const struct span *)left)->start, ((const struct span *)right)->start);
}

void spans_sort(struct spans *spans) {
    VEC_SORT(*spans, by_start);
    uint64_t reach = 0;
    VEC_EACH (span, *spans) {
        reach = MAX(reach, span->end);
        span->reach = reach;
    }
}

const struct span *spans_find(const struct spans *spans, uint64_t address,
                              const struct span *after) {
    size_t low = 0, high = after ? (size_t)(after - spans->items) : spans->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (spans->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low && spans->items[low - 1].reach > address; low--)
        if (spans->items[low - 1].end > address)
            return &spans->items[low - 1];
    return NULL;
}
