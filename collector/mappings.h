/* mappings.h: the memory that the program has mapped for itself, by stack. Draining thread only. */
#pragma once
#include "base/alloc.h"

struct piece {
    uint64_t start, end;
    uint32_t stack;
};

struct piece_list {
    struct piece *items;
    size_t count, capacity;
};

/* Replaces whatever was mapped there. */
void mappings_add(struct piece piece);
/* Appends what was there to `removed`, unless that is NULL. */
void mappings_remove(uint64_t start, uint64_t end, struct piece_list *removed);
/* In order. The caller frees them. */
struct piece_list mappings_list(void);
