/* free_pages.h: what glibc's malloc could do about the free pages that it keeps resident: how many
 * `malloc_trim(0)` would give back, and how they are spread over its arenas. It is told of the
 * pages of its heaps in order of address. */
#pragma once
#include "remote/layout.h"
#include "snapshot/snapshot.h"

struct heap_page {
    uint64_t address;
    bool is_resident;
    uint64_t end_of_last_block; /* that started before it */
    int64_t live_bytes, new_blocks;
};

struct free_pages;

/* NULL unless the allocator is glibc's, and the process's memory may be read. */
struct free_pages *free_pages_new(const struct remote *remote, const struct layout *layout);
void free_pages_add(struct free_pages *pages, struct heap_page page);
/* After the last page: sets the facts. */
void free_pages_fill(const struct free_pages *pages, struct snapshot *snapshot);
void free_pages_free(struct free_pages *pages);
