/* live_table.h: every live block, by address. A small block takes 8 bytes and a share of the
 * header of its kilobyte; neighbours in the program are neighbours here. */
#pragma once
#include "base/alloc.h"
#include "base/arena.h"
#include "base/block_list.h"

struct block {
    uint64_t size;
    int64_t birth_ms;
    uint32_t site;
};

enum { LIVE_SIZE_CLASSES = 12 };

/* Empty when zeroed. All fields but the first are this module's own. */
struct live_table {
    int64_t first_own_ms; /* in a forked process, earlier blocks are inherited */
    struct live_directory_slot *directory;
    uint32_t directory_mask, zone_count;
    uint32_t offsets_seen; /* a bit for each address modulo 16 */
    struct live_zone *spare_zones;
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
/* In malloc's heap. */
bool live_table_find(const struct live_table *table, uint64_t address, struct block *found);
/* The zones that blocks of malloc's heap start in, in order. The caller frees them. */
struct address_list live_table_zones(const struct live_table *table);
/* Replaces `*blocks` with those of malloc's heap that start in that zone, in order. Their origins
 * are their sites. */
void live_table_list(const struct live_table *table, uint64_t zone_start,
                     struct block_list *blocks);
void live_table_release(struct live_table *table);
/* For tests: checks the invariants at the top of live_table.c. */
bool live_table_is_valid(const struct live_table *table);
