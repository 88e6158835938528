/* block_types.h: what a block's vtable, and the stack that made it, say of its type. */
#pragma once
#include "scan/naming/images.h"
#include "scan/naming/shapes.h"

struct block_types;

/* Borrows all. */
struct block_types *block_types_new(struct images *images, struct shapes *shapes,
                                    const struct graph *graph, const struct objects *objects,
                                    const struct snapshot *snapshot);
void block_types_free(struct block_types *types);

/* Whether its stack is a call path, and not just a class of sizes. */
bool block_types_is_recorded(const struct block_types *types, uint32_t block);
/* The block's size as far as that shape can use it. That differs from its size only if it was not
 * recorded, since malloc has then rounded it up. */
uint64_t block_types_size(const struct block_types *types, uint32_t block, uint32_t shape);
/* The block's best shape. `suggested` is what a pointer to it says, or 0. */
uint32_t block_types_shape(struct block_types *types, uint32_t block, uint32_t suggested);
/* Whether a pointer that suggests that shape cannot really be to the block, and so is stale. */
bool block_types_contradict(struct block_types *types, uint32_t block, uint32_t suggested);
/* The text for the program's function that made that stack's blocks, such as "make_session()". */
uint32_t block_types_maker(struct block_types *types, uint32_t stack);
/* By stack: a number below `*count` that those share whose blocks are likely laid out alike. The
 * caller frees them. */
uint32_t *block_types_kinds(struct block_types *types, uint32_t *count);
/* As shapes_looks. The step of a block whose type is not known is its maker, or else its size. */
struct looks block_types_looks(struct block_types *types, uint32_t block, uint32_t shape);
/* The text that has the same words as one of the objects'. */
uint32_t block_types_text(struct block_types *types, uint32_t text);
