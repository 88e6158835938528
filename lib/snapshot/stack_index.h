/* stack_index.h: finds a snapshot's stacks by their frames and heap. Empty when zeroed. It serves
 * one snapshot, whose stacks may be added to meanwhile, but not changed or removed. */
#pragma once
#include "snapshot/snapshot.h"

struct stack_index {
    struct index index;
    VEC(uint32_t) tags; /* by stack, as far as the last that has one */
};

/* The number of the stack with these frames in that named heap (NULL for malloc's). If there is
 * none, it is added with no figures. */
uint32_t stack_index_find_or_add(struct stack_index *index, struct snapshot *snapshot,
                                 const uint32_t *frames, size_t depth, const char *heap);
/* As stack_index_find_or_add, among the stacks that were added under that tag, which is the
 * caller's own. */
uint32_t stack_index_find_or_add_tagged(struct stack_index *index, struct snapshot *snapshot,
                                        const uint32_t *frames, size_t depth, const char *heap,
                                        uint32_t tag);
void stack_index_release(struct stack_index *index);
