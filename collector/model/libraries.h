/* libraries.h: who loaded each library. The loader allocates a link_map for it, inside the call of
 * dlopen, and frees that when it goes. Empty when zeroed. */
#pragma once
#include "base/block_list.h"
#include "collector/model/heap.h"
#include "collector/model/paths.h"

struct libraries {
    VEC(struct library) list;
};

/* It is ignored if its link_map is no recorded block, as is so of those loaded at the start. */
void libraries_add(struct libraries *libraries, struct heap *heap, const struct paths *paths,
                   uint64_t link_map, uint64_t start, uint64_t end);
/* Appends those that are still loaded. Their origins are stacks. */
void libraries_list(const struct libraries *libraries, const struct heap *heap,
                    struct block_list *ranges);
