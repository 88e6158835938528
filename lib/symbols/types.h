/* types.h: a program's types, from the DWARF of any of its modules. Typedefs and qualifiers are
 * seen through, and a declaration stands for its definition if there is one. A type's parts are
 * read when they are first asked for. NULL is void, or a type that is not known. */
#pragma once
#include "symbols/dwarf_index.h"

#define LAMBDA_NAME "{lambda}"

enum type_kind { TYPE_SCALAR, TYPE_POINTER, TYPE_ARRAY, TYPE_STRUCT, TYPE_UNION };

struct type_member {
    const char *name; /* NULL for a base class, an anonymous member and a variant of a Rust enum */
    uint64_t offset;
    struct type *type;
    bool is_base;
    bool is_virtual; /* its offset holds only where the type is the whole object's */
};
struct members {
    const struct type_member *items;
    size_t count;
};

struct type {
    enum type_kind kind;
    uint32_t number;      /* from 1, in the order first met */
    uint64_t size;        /* 0 if it is only declared, or an array with no bound */
    const char *name;     /* with its namespaces and classes; NULL for pointers and arrays */
    const char *own_name; /* without them; "" if it has none */
    bool is_library;      /* as name_is_of_library says */
    bool is_function;

    struct dwarf_index *dwarf; /* from here on, this module's own */
    Dwarf_Die die;
    bool has_members;
    struct members members;
};

struct types;

/* `next_dwarf` gives the modules in which a definition is looked for, for numbers from 0, and then
 * false. It sets `*dwarf` to NULL for one that has none. */
struct types *types_new(bool (*next_dwarf)(void *context, size_t number,
                                           struct dwarf_index **dwarf),
                        void *context);
void types_free(struct types *types);

/* The type of a variable or a parameter, or the one that a function returns. */
struct type *types_of(struct types *types, struct dwarf_index *dwarf, Dwarf_Die die);
/* The template argument of a function, counting only types, from 0. */
struct type *types_argument_of(struct types *types, struct dwarf_index *dwarf, Dwarf_Die function,
                               unsigned number);
/* The class of a member function. */
struct type *types_class_of(struct types *types, struct dwarf_index *dwarf, Dwarf_Die function);
/* The struct or class with exactly that full name. */
struct type *types_find(struct types *types, const char *name);

/* What a pointer points to, or an array's element. */
struct type *type_target(struct types *types, const struct type *type);
struct type *type_argument(struct types *types, const struct type *type, unsigned number);
/* The type that a class's typedef of that name stands for. */
struct type *type_inner(struct types *types, const struct type *type, const char *name);
/* The variants of a Rust enum overlap, as a union's members do. */
struct members type_members(struct types *types, struct type *type);

/* The catalogue of a module, which is made on first use. */
struct catalogue *types_catalogue(struct types *types, struct dwarf_index *dwarf);
