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

struct placed_block {
    uint64_t address, size;
    uint32_t site;
};

struct block_list {
    struct placed_block *items;
    size_t count, capacity;
};

struct address_list {
    uint64_t *items;
    size_t count, capacity;
};

enum { LIVE_SIZE_CLASSES = 12, LIVE_CHUNK_BYTES = 1 << 16 };

/* Empty when zeroed. The fields are this module's own. */
struct live_table {
    struct live_directory_slot *directory;
    uint32_t directory_mask, chunk_count;
    uint32_t offsets_seen; /* a bit for each address modulo 16 */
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
/* These two are for malloc's heap. The chunks that blocks start in, in order; the caller frees
 * them. */
struct address_list live_table_chunks(const struct live_table *table);
/* Replaces `*blocks` with those that start in that chunk, in order. */
void live_table_list(const struct live_table *table, uint64_t chunk_start,
                     struct block_list *blocks);
void live_table_release(struct live_table *table);
