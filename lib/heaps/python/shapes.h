/* shapes.h: puts together the shapes of objects and of their parts, one at a time. */
#pragma once
#include "heaps/python/types.h"

/* Starts with no words. */
void python_begin_shape(struct python_heap *heap);
/* Starts with all that an object's type says of it: slots and members hold, under their names; the
 * header and weak links hold nothing; and any other word may hold. */
void python_begin_object(struct python_heap *heap, const struct python_type *type);
/* `offset` is in bytes from the block's start. Words before it that were not set hold nothing. */
void python_set_word(struct python_heap *heap, uint64_t offset, enum word_meaning meaning,
                     uint32_t label);
/* Sets all the words from `offset` up to `end`. */
void python_set_words(struct python_heap *heap, uint64_t offset, uint64_t end,
                      enum word_meaning meaning);
/* The last `period` words repeat. */
uint32_t python_end_object(struct python_heap *heap, const struct python_type *type, uint32_t step,
                           unsigned period);
uint32_t python_end_part(struct python_heap *heap, const char *type, uint32_t skipped,
                         unsigned period);

/* A shape that was put here under that key; 0 at first. It may move with the next call. */
uint32_t *python_known_shape(struct python_heap *heap, uint64_t first, uint64_t second);
/* The text for an attribute of that name, as ".name"; 0 for 0. */
uint32_t python_attribute(struct python_heap *heap, uint32_t name);

/* The block's words from `end` on hold nothing. */
void python_give_shape(struct python_heap *heap, uint32_t block, uint32_t shape, uint64_t end);
/* The block that holds `address`, if that may be a part; else NOT_A_BLOCK. */
uint32_t python_part_at(const struct python_heap *heap, uint64_t address);

static inline uint64_t python_block_start(const struct python_heap *heap, uint32_t block) {
    return heap->python.source->addresses[block];
}
