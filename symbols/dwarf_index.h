/* dwarf_index.h: functions, lines and inline chains from DWARF. It builds its own indexes, since
 * clang writes no .debug_aranges and dwarf_getscopes finds nothing under gcc's -flto. */
#pragma once
#include "base/alloc.h"

#include <libelf.h>

struct dwarf_level {
    const char *name;     /* with its namespaces and classes; NULL if unknown */
    const char *own_name; /* without them */
    const char *mangled;  /* NULL unless it has a C++ or Rust linkage name */
    const char *file;
    uint32_t line;
};

struct dwarf_index;

/* NULL if `elf` has no readable DWARF. `supplement` is its dwz file, or NULL. libdw looks for .dwo
 * files beside `elf` only if that was opened by a descriptor. */
struct dwarf_index *dwarf_index_new(Elf *elf, Elf *supplement);
void dwarf_index_free(struct dwarf_index *index);
/* The inline chain at `address`, outermost first, valid until the next call. */
const struct dwarf_level *dwarf_index_find(struct dwarf_index *index, uint64_t address,
                                           size_t *count);
bool dwarf_index_has_split_units(const struct dwarf_index *index);
/* Whether a lookup met a unit whose .dwo file was not found. */
bool dwarf_index_misses_split_files(const struct dwarf_index *index);
