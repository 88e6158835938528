/* allocators.h: what a module's file shows of an allocator in it. */
#pragma once
#include <libelf.h>
#include <stdint.h>

struct code_range {
    uint64_t start, end;
};

/* "jemalloc", "tcmalloc" or "mimalloc", by the messages that it keeps even when stripped; or NULL.
 * A language runtime's private copy does not count. */
const char *allocators_find_built_in(Elf *elf);
/* allocators_find_built_in's name for another design than the tcmalloc of gperftools. */
#define ALLOCATORS_GOOGLE_TCMALLOC "per-CPU tcmalloc"
