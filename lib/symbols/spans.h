/* spans.h: address ranges, searched by address once sorted. They may nest. */
#pragma once
#include "base/alloc.h"

struct span {
    uint64_t start, end;
    uint64_t reach; /* the highest end up to here */
    const void *item;
};

struct spans {
    struct span *items;
    size_t count, capacity;
};

void spans_add(struct spans *spans, uint64_t start, uint64_t end, const void *item);
void spans_sort(struct spans *spans);
/* The last span, before `after` unless that is NULL, that holds `address`; or NULL. */
const struct span *spans_find(const struct spans *spans, uint64_t address,
                              const struct span *after);
