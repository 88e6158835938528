/* live_table.h: every live block, by address. A small block takes 8 bytes and a share of the
 * header of its kilobyte; neighbours in the program are neighbours here. Draining thread only. */
#pragma once
#include "base/alloc.h"
#include "base/arena.h"

struct block {
    uint64_t size;
    int64_t birth_ms;
    uint32_t site;
};

enum { LIVE_SIZE_CLASSES = 12 };

/* Empty when zeroed. The fields are this module's own. */
struct live_table {
    struct live_directory_slot *directory;
    uint32_t directory_mask, chunk_count;
    struct live_chunk *spare_chunks;
    uint64_t *spare_arrays[LIVE_SIZE_CLASSES];
    VEC(struct block) large; /* blocks that do not fit an entry */
    VEC(uint32_t) spare_large;
    struct arena arena;
};

/* `heap` keeps apart address spaces that overlap; 0 is malloc's.
 * True if a block was there already, which `*replaced` then describes. */
bool live_table_add(struct live_table *table, uint32_t heap, uint64_t address, struct block block,
                    struct block *replaced);
bool live_table_remove(struct live_table *table, uint32_t heap, uint64_t address,
                       struct block *removed);
size_t live_table_bytes(const struct live_table *table);
void live_table_release(struct live_table *table);
