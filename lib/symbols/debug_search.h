/* debug_search.h: finds a module's files on this machine, and on servers only if it is given
 * some. It never takes a file of another build. */
#pragma once
#include "base/confined.h"
#include "snapshot/snapshot.h"
#include "symbols/debuginfod.h"
#include "symbols/elf_file.h"

/* Zeroed, it means the usual places alone. */
struct debug_search {
    /* Unpacking glibc's DWARF takes longer than many programs run. Its functions are still named.
     */
    bool skips_glibc_lines;
    const char *sysroot;
    bool sysroot_is_chosen; /* by our own user; otherwise it is the process's root */
    VEC(const char *) dirs;
    VEC(const char *) files;    /* all below `dirs`, to be tried by build-id */
    struct debuginfod *servers; /* or NULL */
};

/* Adds a folder to search to any depth. It borrows `dir`, and its list lives in `home`. */
void debug_search_add_dir(struct debug_search *search, struct arena *home, const char *dir);
/* For a job that searches with those rights. It can also read the places that our own user chose.
 * It borrows `search`. */
struct confinement debug_search_confinement(const struct debug_search *search,
                                            struct rights rights);

/* The module itself. It needs a build-id, as nothing else shows that it is the same file. */
bool debug_search_module(const struct debug_search *search, const struct module *module,
                         struct elf_file *found);
/* Its separate debug file, by build-id or by the debuglink in `elf`, which may be NULL. */
bool debug_search_debug_file(const struct debug_search *search, const struct module *module,
                             Elf *elf, struct elf_file *found);

/* The file to which dwz moved what several debug files have in common. */
struct supplement {
    const char *path; /* NULL if there is none */
    char id[BUILD_ID_TEXT_BYTES];
};
struct supplement debug_search_supplement_of(Elf *elf);
/* `beside` is the path of the file that names it. */
bool debug_search_supplement(const struct debug_search *search, const struct supplement *supplement,
                             const char *beside, struct elf_file *found);
