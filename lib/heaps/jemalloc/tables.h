/* tables.h: reads the tables of jemalloc 5.2 and 5.3. */
#pragma once
#include "heaps/slabs/slabs.h"

table_reader jemalloc_read_tables;
/* Marks the blocks in threads' caches. The slabs must be in order. */
void jemalloc_read_caches(struct slab_heap *heap, struct peek *peek);
