/* allocators.h: what a module's file shows of an allocator in it. */
#pragma once
#include "base/text.h"

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

struct code_range {
    uint64_t start, end;
};

struct allocator_names {
    const char *items[4];
    size_t count;
};

/* "jemalloc", "tcmalloc" and "mimalloc", by the messages that they keep even when stripped. A
 * language runtime's private copy does not count. */
struct allocator_names allocators_find_built_in(Elf *elf);
bool allocators_include(const struct allocator_names *names, const char *name);
/* What stands before MALLOC_CONF in the name of a variable that the module reads; often nothing. */
struct short_text allocators_find_prefix(Elf *elf);
/* allocators_find_built_in's name for another design than the tcmalloc of gperftools. */
#define ALLOCATORS_GOOGLE_TCMALLOC "per-CPU tcmalloc"
