/* planner.h: finds an allocator that is linked into a module, and plans how to hook it. */
#pragma once
#include "protocol/patch_plan.h"
#include "snapshot/snapshot.h"
#include "symbols/elf_file.h"

struct linked_allocator {
    const char *name;     /* such as "jemalloc"; NULL if the module's symbols show none */
    const char *obstacle; /* why it cannot be hooked; NULL if it can */
};

#define PLANNER_UNKNOWN_ALLOCATOR "it is not jemalloc, gperftools' tcmalloc or mimalloc"

/* It is quick where there is none. The plan has its ranges even if there is an obstacle, and hooks
 * the module's other allocators. */
struct linked_allocator planner_run(const struct module *module, const struct elf_file *file,
                                    struct patch_plan *plan);
/* The slower search, for one that has no symbols. */
struct linked_allocator planner_find_stripped(const struct elf_file *file);
