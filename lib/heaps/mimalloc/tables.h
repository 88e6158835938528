/* tables.h: reads the tables of mimalloc. What it calls a page is a slab here. Each has three lists
 * of free blocks; that of blocks which other threads have freed counts as a cache. */
#pragma once
#include "heaps/slabs/slabs.h"

enum { MIMALLOC_SLICE_BYTES = 64 << 10 };

/* The offsets of the fields in the record of a page. */
struct page_layout {
    unsigned free, local_free, thread_free, used, capacity, reserved, block_size;
    unsigned block_size_bytes; /* the width of that field */
};

/* `slab` has its pages, its start and its size. */
void mimalloc_add_page(struct slab_heap *heap, struct peek *peek, uint64_t record,
                       const struct page_layout *layout, struct slab slab);

table_reader mimalloc_read_segments; /* of version 2 */
table_reader mimalloc_read_page_map; /* of version 3 */
table_reader mimalloc_read_tables;   /* of either */
