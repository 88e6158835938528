/* shapes.h: how a block is laid out, and so what each pointer in it means. Shapes and texts are
 * numbered; 0 is a shape that is not known, and the empty text. */
#pragma once
#include "scan/graph/graph.h"
#include "symbols/types.h"

/* Past this size, memory of no known type is taken for an array, whose offsets mean nothing. */
enum { LARGEST_STRUCT_BYTES = 512 };

enum form {
    FORM_PLAIN,   /* one element or an array of them */
    FORM_ONE,     /* one element, whatever follows */
    FORM_ARRAY,   /* an array, whatever follows */
    FORM_NODE,    /* one element; the pointers round it link to nodes of this same shape */
    FORM_BUCKETS, /* only links to nodes, whose element and start it has */
};

struct shape {
    struct type *element; /* may be NULL */
    uint32_t start;       /* of the first element */
    uint32_t name;        /* of the element, if only that is known */
    enum form form;
    bool is_guess;
};

enum link_kind {
    LINK_OWNING,
    LINK_COUNTED, /* owning too */
    LINK_TABLE,   /* owning too, and to the end of an array */
    LINK_NODE,    /* within a container */
    LINK_PLAIN,   /* a pointer by its type */
    LINK_UNTYPED,
    LINK_DATA, /* by its type, no pointer */
    LINK_WEAK,
    LINK_IDLE, /* it holds nothing that another does not, as a vector's end */
};

struct link {
    uint32_t label; /* the fields that lead to it, but not the library's */
    uint32_t shape; /* of what it points to */
    enum link_kind kind;
    bool starts_vector;
    bool is_spare; /* by its name it is in a free list, whose unused slots keep their pointers */
    bool leads_to_stale; /* pointers, so any other holder is the better one */
};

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
