/* library_types.h: all that is known of how libstdc++, libc++ and Rust's library build their types,
 * beyond what DWARF says. */
#pragma once
#include "symbols/types.h"

enum library_role {
    OWNS,         /* what its pointers point to */
    OWNS_TEXT,    /* what its pointers point to; its other bytes are no pointers */
    OWNS_QUEUE,   /* what its pointers point to, where slots that it has let go of keep theirs */
    OWNS_COUNTED, /* shared_ptr, whose object may be inside its control block */
    OWNS_VECTOR,  /* its first pointer is the start of its array, and the second the end */
    OWNS_ARRAY,   /* of its argument, whatever type its pointer has */
    OWNS_TABLE,   /* an array of its argument, to whose end its pointer is */
    OWNS_SLOTS,   /* an array of its slot_type, to which it has a void pointer */
    OWNS_NODES,   /* each with links, and then its argument */
    WEAK,
    STORAGE, /* bytes that hold its argument */
    NODE,    /* more links may follow it in its block */
};

struct library_rule {
    const char *prefix; /* of the type's own name */
    enum library_role role;
    uint8_t argument; /* among its template's types */
    uint8_t link_bytes;
};

/* NULL for a type that needs none. */
const struct library_rule *library_rule_for(const struct type *type);
/* If that is the demangled name of a control block with an object inside: where the object's name
 * starts, and its usual offset. Else NULL. */
const char *library_object_inside(const char *name, uint32_t *offset);
/* The type of which that level of a stack allocates one or several, if it is a function of the
 * library that is known to. `is_first` says that it called the allocator itself. */
struct type *library_type_made_by(struct types *types, struct dwarf_index *dwarf,
                                  const struct dwarf_level *level, bool is_first);
/* Where a function's demangled name has the name of the type that it allocates, or NULL. */
const char *library_name_made_by(const char *function);
/* What `type` stands for, if it is only room for another; else `type`, which may be NULL. */
struct type *library_unwrap(struct types *types, struct type *type);
