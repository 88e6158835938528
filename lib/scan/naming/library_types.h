/* library_types.h: all that is known of how libstdc++, libc++ and Rust's library build their types,
 * beyond what DWARF says. */
#pragma once
#include "symbols/types.h"

enum library_role {
    OWNS,         /* what its pointers point to */
    OWNS_TEXT,    /* the same, and its other bytes are no pointers */
    OWNS_QUEUE,   /* the same, but the slots that it has let go of keep their pointers */
    OWNS_COUNTED, /* shared_ptr, whose object may be inside its control block */
    OWNS_VECTOR,  /* its first pointer is the start of its array, and the second the end */
    OWNS_ARRAY,   /* of its argument, whatever type its pointer has */
    OWNS_TABLE,   /* the same, but its pointer is to the array's end */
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
/* The same from a demangled name alone: where the type's name starts in it, or NULL. */
const char *library_name_made_by(const char *function);
