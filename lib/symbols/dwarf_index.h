/* dwarf_index.h: functions, lines and inline chains from DWARF. It builds its own indexes, since
 * clang writes no .debug_aranges and dwarf_getscopes finds nothing under gcc's -flto. */
#pragma once
#include "base/alloc.h"

#include <elfutils/libdw.h>

struct dwarf_level {
    const char *name;     /* with its namespaces and classes; NULL if unknown */
    const char *own_name; /* without them */
    const char *mangled;  /* NULL unless it has a C++ or Rust linkage name */
    const char *file;
    uint32_t line;
    Dwarf_Die die; /* the function or the inlined call; zeroed if there is none */
};

struct dwarf_index;

/* NULL if `elf` has no readable DWARF. `supplement` is its dwz file, or NULL. libdw looks for .dwo
 * files beside `elf` only if that was opened by a descriptor. */
struct dwarf_index *dwarf_index_new(Elf *elf, Elf *supplement);
void dwarf_index_free(struct dwarf_index *index);
/* The inline chain at `address`, outermost first, valid until the next call. */
const struct dwarf_level *dwarf_index_find(struct dwarf_index *index, uint64_t address,
                                           size_t *count);
Dwarf *dwarf_index_dwarf(const struct dwarf_index *index);
/* An attribute of `die`, or else of the nearest entry that it is an instance or a definition of. */
bool dwarf_index_attribute(const struct dwarf_index *index, Dwarf_Die die, unsigned name,
                           Dwarf_Attribute *attribute);
const char *dwarf_index_text(const struct dwarf_index *index, Dwarf_Die die, unsigned name);
/* The file in which `die` is declared, or NULL. */
const char *dwarf_index_declaring_file(Dwarf_Die die);
/* The entry that an attribute refers to. */
bool dwarf_index_follow(const struct dwarf_index *index, Dwarf_Attribute link, Dwarf_Die *to);
/* Moves to the entry that `die` is an instance or a definition of. */
bool dwarf_index_go_to_origin(const struct dwarf_index *index, Dwarf_Die *die);

bool dwarf_index_has_split_units(const struct dwarf_index *index);
/* Whether a lookup met a unit whose .dwo file was not found. */
bool dwarf_index_misses_split_files(const struct dwarf_index *index);
