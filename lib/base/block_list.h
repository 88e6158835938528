/* block_list.h: heap blocks by address, as the heap model lists them and a scan takes them. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Blocks are listed one zone of the address space at a time. */
enum { ZONE_BITS = 16, ZONE_BYTES = 1 << ZONE_BITS };

struct placed_block {
    uint64_t address, size;
    uint32_t origin;   /* where it was allocated, as whoever lists it numbers that */
    bool is_inherited; /* from before its process was forked */
};
struct block_list {
    struct placed_block *items;
    size_t count, capacity;
};
struct address_list {
    uint64_t *items;
    size_t count, capacity;
};
