/* dynamic.h: reads the dynamic sections of loaded modules, in place and without allocating. */
#pragma once
#include "preload/code_range.h"
#include "preload/libc/libc.h"

#include <stdbool.h>

struct dynamic_tables {
    uintptr_t bias;
    const ElfW(Dyn) * dynamic;
    ElfW(Sym) * symbols;
    const char *names;
};

/* Of the module that holds `address`. False for one that the loader has not finished with. */
bool dynamic_tables_at(const void *address, struct dynamic_tables *tables);
/* 0 if no entry has the tag. */
uintptr_t dynamic_value(const struct dynamic_tables *tables, long tag);
size_t dynamic_symbol_count(const struct dynamic_tables *tables);
/* NULL if it has no plain function of that name. Unlike dlsym, it leaves dlerror's text alone. */
void *dynamic_function(const struct dynamic_tables *tables, const char *name);
struct code_range dynamic_function_range(const struct dynamic_tables *tables, const char *name);
/* The copy that the module's own code uses, which may be in the program; or NULL. */
void *dynamic_variable(const struct dynamic_tables *tables, const char *name);
bool dynamic_module_defines(const void *address, const char *name);
bool dynamic_module_imports(const void *address, const char *name);
/* Whether it imports what jemalloc, tcmalloc and mimalloc all need. Few modules do. */
bool dynamic_module_may_be_allocator(const void *address);
/* False only if no module after ours defines `name`. It takes no lock, so only for start-up. */
bool dynamic_later_module_may_define(const char *name);
