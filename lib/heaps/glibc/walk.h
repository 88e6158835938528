/* walk.h: the blocks that glibc's malloc has handed out, from a copy of a process that
 * was made with its reader's filters. It trusts nothing that it reads, and its time is linear in
 * the copy's size. */
#pragma once
#include "base/buffer.h"
#include "heaps/glibc/arenas.h"
#include "heaps/reader.h"

/* Chunks that lie end to end; or one with a mapping of its own. */
struct chunk_run {
    uint64_t start, end;
    bool is_mapped, is_of_main_arena;
    bool has_fence; /* its last chunk is only there to end it */
};

struct glibc_heap {
    struct glibc_arenas arenas;
    VEC(struct chunk_run) runs; /* in order; only as far as they could be read */
    struct address_list cached;
    uint64_t block_count, free_bytes;
    struct buffer flaws; /* what could not be read, and why; empty if all could */
};

/* It has no arenas if malloc is not glibc's, or was never called. In the process's layout, the
 * allocator's memory is then what could be read. */
struct glibc_heap glibc_heap_read(struct stopped_process *process);
/* In order of address, each with its usable size. */
void glibc_heap_list(const struct glibc_heap *heap, const struct pointer_map *memory,
                     block_visitor *visit, void *context);
void glibc_heap_release(struct glibc_heap *heap);
