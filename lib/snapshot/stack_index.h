/* stack_index.h: finds a snapshot's stacks by their frames and heap. Empty when zeroed. It serves
 * one snapshot, whose stacks may be added to meanwhile, but not changed or removed. */
#pragma once
#include "snapshot/snapshot.h"

struct stack_index {
    struct index index;
};

/* The number of the stack with these frames in that named heap (NULL for malloc's). If there is
 * none, it is added with no figures. */
uint32_t stack_index_find_or_add(struct stack_index *index, struct snapshot *snapshot,
                                 const uint32_t *frames, size_t depth, const char *heap);
/* The same among the stacks of that holder. */
uint32_t stack_index_find_or_add_held(struct stack_index *index, struct snapshot *snapshot,
                                      const uint32_t *frames, size_t depth, const char *heap,
                                      uint32_t holder);
void stack_index_release(struct stack_index *index);
