/* confined_names.h: names the addresses of a module that is not trusted, in a confined child. */
#pragma once
#include "symbols/resolver.h"

struct confined_names_order {
    const struct module *module;
    const struct elf_file *file;
    const struct debug_search *search;
    const struct rights *rights;
    int root_fd; /* that the search's sysroot leads through, or -1 */
    VEC(uint64_t) offsets;
};

/* A snapshot with one stack for each offset: its frames, as resolver_add_frames gives them. NULL on
 * failure. The caller needs a stack of RESOLVER_STACK_BYTES. */
struct snapshot *confined_names_find(const struct confined_names_order *order, struct error *err);
