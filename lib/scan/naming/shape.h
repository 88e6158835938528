/* shape.h: the values that say how a block is laid out, and what a pointer in it means. The shapes
 * and texts that they refer to by number are kept by shapes.h. */
#pragma once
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

/* The owning kinds come first: see link_is_owning. */
enum link_kind {
    LINK_OWNING,
    LINK_COUNTED,   /* owning, with a reference count */
    LINK_REFERENCE, /* owning, from one of an interpreter's objects or variables */
    LINK_TABLE,     /* owning, and to the end of an array */
    LINK_NODE,      /* owning, within a container */
    LINK_PLAIN,     /* a pointer by its type */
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
    bool is_to_code; /* a pointer to a function */
    bool is_spare;   /* by its name it is in a free list, whose unused slots keep their pointers */
    bool leads_to_stale; /* its target may keep stale pointers, so any other holder is better */
};

static inline bool link_is_owning(struct link link) {
    return link.kind <= LINK_NODE;
}
