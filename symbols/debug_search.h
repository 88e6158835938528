/* debug_search.h: finds a module's files on this machine. Never uses the network, and never takes
 * a file of another build. */
#pragma once
#include "snapshot/snapshot.h"
#include "symbols/elf_file.h"

/* Zeroed, it means the usual places alone. */
struct debug_search {
    /* Unpacking glibc's DWARF takes longer than many programs run. Its functions are still named.
     */
    bool skips_glibc_lines;
    const char *sysroot;
    VEC(const char *) dirs; /* searched to any depth, by build-id */
};

/* The module itself. It needs a build-id, as nothing else shows that it is the same file. */
bool debug_search_module(const struct debug_search *search, const struct module *module,
                         struct elf_file *found);
/* Its separate debug file, by build-id or by the debuglink in `elf`, which may be NULL. */
bool debug_search_debug_file(const struct debug_search *search, const struct module *module,
                             Elf *elf, struct elf_file *found);
