/* named_heaps.h: the blocks that the program reports through mtrace.h. Empty when zeroed. */
#pragma once
#include "base/names.h"
#include "collector/model/heap.h"

struct named_heaps {
    struct names names;
    struct arena arena;
    struct live_table table; /* in place of a site, a block has its stack */
    int64_t live_bytes;
};

/* Keeps the figures in `heap`. `name` need not end with a NUL. It is false, and does nothing, if
 * the size is past all reason. */
bool named_heaps_alloc(struct named_heaps *named, struct heap *heap, const char *name,
                       uint64_t address, uint64_t size, uint32_t path);
/* Keeps the figures in `heap`. `name` need not end with a NUL. */
void named_heaps_free(struct named_heaps *named, struct heap *heap, const char *name,
                      uint64_t address);
/* By a stack's `named_heap`; NULL for 0. */
const char *named_heaps_name(const struct named_heaps *named, uint16_t number);
void named_heaps_release(struct named_heaps *named);
