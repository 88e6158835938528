/* mappings.h: the memory that the program has mapped for itself, by stack. Empty when zeroed. */
#pragma once
#include "collector/model/heap.h"

struct direct_mapping {
    uint64_t start, end;
    uint32_t stack;
    int64_t birth_ms;
};
struct mapping_list {
    struct direct_mapping *items;
    size_t count, capacity;
};

struct mappings {
    void *tree;
};

/* Replaces whatever was mapped there, and keeps the figures in `heap`. */
void mappings_add(struct mappings *mappings, struct heap *heap, struct direct_mapping mapping);
/* Keeps the figures in `heap`. Appends what was there to `removed`, unless that is NULL. */
void mappings_remove(struct mappings *mappings, struct heap *heap, uint64_t start, uint64_t end,
                     struct mapping_list *removed);
/* Where the mapping that holds `address` ends; or `address`, if there is none. */
uint64_t mappings_end_of(const struct mappings *mappings, uint64_t address);
/* In order. The caller frees them. */
struct mapping_list mappings_list(const struct mappings *mappings);
void mappings_release(struct mappings *mappings);
