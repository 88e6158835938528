/* catalogue.h: what takes a walk over a module's DWARF to find: its static variables by address,
 * its structs by name, and the scope of a type. Each walk is made when it is first needed. */
#pragma once
#include "symbols/dwarf_index.h"
#include "symbols/locations.h"

struct static_variable {
    Dwarf_Die die;
    struct piece piece; /* at an address */
};

struct catalogue;

struct catalogue *catalogue_new(struct dwarf_index *dwarf);
void catalogue_free(struct catalogue *catalogue);

/* The last that starts at or before `address`, or NULL. */
const struct static_variable *catalogue_variable_before(struct catalogue *catalogue,
                                                        uint64_t address);
/* False too if several of different sizes have that full name. */
bool catalogue_find_definition(struct catalogue *catalogue, const char *name, Dwarf_Die *die);
/* Such as "std::__detail::", or "". Functions are left out of it. */
const char *catalogue_scope_of(struct catalogue *catalogue, Dwarf_Die type);
