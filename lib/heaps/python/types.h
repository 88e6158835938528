/* types.h: CPython's types, and which blocks are their objects. */
#pragma once
#include "heaps/python/interpreter.h"

/* What a type is, or derives from. */
enum python_role {
    ROLE_OF_ANY,
    ROLE_SCALAR, /* it has no pointer */
    ROLE_STRING,
    ROLE_TUPLE,
    ROLE_LIST,
    ROLE_DICT,
    ROLE_SET,
    ROLE_DEQUE,
    ROLE_TYPE,
    ROLE_MODULE,
    ROLE_FUNCTION,
    ROLE_CODE,
    ROLE_DESCRIPTOR, /* or a function in C */
    ROLE_CELL,
    ROLE_FRAME,
    ROLE_GENERATOR, /* or a coroutine */
    ROLE_TASK,
    ROLE_WEAK,
    ROLE_THREAD_LOCAL,
};

enum {
    TYPE_HAS_INLINE_VALUES = 1 << 2,
    TYPE_HAS_MANAGED_DICT = 1 << 4,
    TYPE_IS_ON_HEAP = 1 << 9,
    TYPE_IS_A_CLASS = 1 << 10, /* others may derive from it */
};

struct python_type {
    uint64_t address, flags, bytes, item_bytes, keys;
    int64_t dict_offset; /* from an object's start; 0 if it has no pointer to a dict */
    enum python_role role;
    bool is_derived;                  /* from the type that has its role */
    bool is_at_home;                  /* its module has it under its own name */
    uint32_t name, module, full_name; /* texts: "Row", "svc" and "svc.Row" */
    uint32_t start;                   /* of an object in its block */
    uint32_t
        shapes[2]; /* of its objects, once they are known. Each role has its use of the second */
};

/* All that describing objects works on. */
struct python_heap {
    struct interpreter python;
    struct python_type **type_of; /* by block; NULL if it is no object */
    VEC(uint32_t) modules, tasks; /* their blocks */
    bool *is_imported;            /* by block: a module or a class whose variables are roots */
    bool *is_in_code; /* by block: a string that some code has as a name or a constant */
    VEC(struct python_type *) types;
    struct index type_index;
    VEC(struct object_word) words; /* of the shape that is being put together */
    VEC(struct known_shape {
        uint64_t key[2];
        uint32_t shape;
    })
    known_shapes;
    struct index known_shape_index;
};

/* An object in a block. `type` is NULL for anything else. */
struct python_object {
    uint64_t address;
    uint32_t block;
    struct python_type *type;
};

/* Sets `type_of`, and the blocks' counts of references. */
void python_find_types(struct python_heap *heap);
/* NULL if no type is there. */
struct python_type *python_type_at(struct python_heap *heap, uint64_t address);
struct python_object python_object_in(const struct python_heap *heap, uint32_t block);
/* The low bits of `pointer` may be a tag. */
struct python_object python_object_at(const struct python_heap *heap, uint64_t pointer);
/* The object to which the word at `place` points, if it has that role. */
struct python_object python_field(struct python_heap *heap, uint64_t place, enum python_role role);
