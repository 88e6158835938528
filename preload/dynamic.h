/* dynamic.h: reads the dynamic sections of loaded modules, in place and without allocating. */
#pragma once
#include "preload/glibc.h"

#include <stdbool.h>

struct dynamic_tables {
    const ElfW(Dyn) * dynamic;
    ElfW(Sym) * symbols;
    const char *names;
};

/* The segment of this type that holds `address`; with NULL, the first of the type. */
const ElfW(Phdr) *
    dynamic_segment_at(const struct dl_phdr_info *module, uint32_t type, const void *address);
/* False for a module that the loader has not finished with. */
bool dynamic_find_tables(const struct dl_phdr_info *module, struct dynamic_tables *tables);
/* 0 if no entry has the tag. */
uintptr_t dynamic_value(const struct dl_phdr_info *module, const ElfW(Dyn) * entry, long tag);
size_t dynamic_symbol_count(const struct dl_phdr_info *module, const struct dynamic_tables *tables);
bool dynamic_module_defines(const void *address, const char *name);
/* False only if no module after ours defines `name`. It takes no lock, so only for start-up. */
bool dynamic_later_module_may_define(const char *name);
