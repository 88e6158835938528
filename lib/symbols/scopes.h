/* scopes.h: the local variables of a function. */
#pragma once
#include <elfutils/libdw.h>

struct die_list {
    Dwarf_Die *items;
    size_t count, capacity;
};

/* Those in scope at `pc`, with the parameters, but not those of inlined calls. The caller frees
 * them.
 */
struct die_list scopes_list_variables(Dwarf_Die function, uint64_t pc);
