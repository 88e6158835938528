/* shapes.h: how a block is laid out, and so what each pointer in it means. Shapes and texts are
 * numbered; 0 is a shape that is not known, and the empty text. */
#pragma once
#include "scan/graph/graph.h"
#include "scan/naming/shape.h"

/* What a path says of a block. */
struct looks {
    uint32_t type;
    uint32_t step; /* empty for the library's blocks, and for arrays of scalars or pointers */
};

struct shapes;

struct shapes *shapes_new(struct types *types);
void shapes_free(struct shapes *shapes);

uint32_t shapes_add(struct shapes *shapes, struct shape shape);
const struct shape *shapes_at(const struct shapes *shapes, uint32_t shape);
uint32_t shapes_add_text(struct shapes *shapes, const char *text);
const char *shapes_text(const struct shapes *shapes, uint32_t text);

/* The pointer at `offset` in a block or variable of that shape and size. Among the members of a
 * union, it goes by the size of the block that is pointed to. */
struct link shapes_link(struct shapes *shapes, uint32_t shape, uint64_t size, uint64_t offset,
                        uint64_t target_size);
/* The link's shape as it lies in a block of that size, `into` which it points; 0 if it cannot. */
uint32_t shapes_fit(struct shapes *shapes, struct link link, uint64_t size, uint64_t into);
/* Whether the shape's element only links the block into a list or a tree, as a list_head does. */
bool shapes_is_embedded(struct shapes *shapes, uint32_t shape, uint64_t size);
struct looks shapes_looks(struct shapes *shapes, uint32_t shape, uint64_t size);
