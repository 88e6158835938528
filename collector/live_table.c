#include "collector/live_table.h"

#include "protocol/compiler.h"

#include <string.h>

/* An address is: which chunk, which region of it, which granule of that. A region's bitmap says
 * which granules start a block, and its array has their entries in address order. A freed
 * block leaves its entry VACANT, as the allocator will soon hand out that address again. */
enum {
    GRANULE_BITS = 4,
    REGION_BITS = 10,
    CHUNK_BITS = 16,
    REGIONS = 1 << (CHUNK_BITS - REGION_BITS),
    OFFSET_SHIFT = 40, /* in a chunk's key */
    HEAP_SHIFT = OFFSET_SHIFT + GRANULE_BITS,
};
/* An entry is a size, a site and a birth; or LARGE and a place in `large`. */
enum { SIZE_BITS = 10, SITE_BITS = 20, BIRTH_BITS = 34, LARGE = (1 << SIZE_BITS) - 1 };

#define VACANT UINT64_MAX

static const uint8_t capacities[LIVE_SIZE_CLASSES] = {0, 2, 4, 6, 8, 12, 16, 20, 24, 32, 44, 64};

struct region {
    uint64_t bitmap;
    uint64_t *entries;
};

struct live_chunk {
    uint32_t block_count;
    uint64_t used_regions; /* a bit for each that has an array */
    struct live_chunk *next_spare;
    uint8_t classes[REGIONS];
    struct region regions[REGIONS];
};

struct live_directory_slot {
    uint64_t key;
    struct live_chunk *chunk;
};

/* Addresses between granules go to chunks of their own. */
static INLINE uint64_t key_of(uint32_t heap, uint64_t address) {
    return address >> CHUNK_BITS | (address % (1 << GRANULE_BITS)) << OFFSET_SHIFT |
           (uint64_t)heap << HEAP_SHIFT;
}

static INLINE uint32_t home_of(const struct live_table *table, uint64_t key) {
    return (uint32_t)(key * 0x9e3779b97f4a7c15ULL >> 32) & table->directory_mask;
}

static INLINE struct live_directory_slot *find_slot(const struct live_table *table, uint64_t key) {
    for (uint32_t at = home_of(table, key);; at = (at + 1) & table->directory_mask)
        if (LIKELY(table->directory[at].key == key) || !table->directory[at].chunk)
            return &table->directory[at];
}

static INLINE struct live_chunk *find_chunk(const struct live_table *table, uint64_t key) {
    return LIKELY(table->directory) ? find_slot(table, key)->chunk : NULL;
}

static NOINLINE struct live_chunk *add_chunk(struct live_table *table, uint64_t key) {
    if (table->chunk_count++ >= table->directory_mask / 4) {
        struct live_directory_slot *old = table->directory;
        uint32_t old_mask = table->directory_mask;
        table->directory_mask = old ? old_mask * 2 + 1 : 255;
        table->directory = must_calloc((size_t)table->directory_mask + 1, sizeof *old);
        for (size_t i = 0; old && i <= old_mask; i++)
            if (old[i].chunk)
                *find_slot(table, old[i].key) = old[i];
        free(old);
    }
    struct live_chunk *chunk =
        table->spare_chunks ? table->spare_chunks : ARENA_NEW(&table->arena, struct live_chunk, 1);
    table->spare_chunks = chunk->next_spare;
    table->offsets_seen |= 1U << (key >> OFFSET_SHIFT) % (1 << GRANULE_BITS);
    *find_slot(table, key) = (struct live_directory_slot){key, chunk};
    return chunk;
}

static NOINLINE void resize(struct live_table *table, struct live_chunk *chunk, unsigned number,
                            unsigned count, unsigned class) {
    struct region *region = &chunk->regions[number];
    uint64_t *old = region->entries, *entries = table->spare_arrays[class];
    if (entries)
        table->spare_arrays[class] = (uint64_t *)entries[0];
    else if (class)
        entries = ARENA_NEW(&table->arena, uint64_t, capacities[class]);
    if (old && entries)
        memcpy(entries, old, count * sizeof *old);
    if (old) {
        old[0] = (uintptr_t)table->spare_arrays[chunk->classes[number]];
        table->spare_arrays[chunk->classes[number]] = old;
    }
    chunk->used_regions = (chunk->used_regions & ~(1ULL << number)) | (uint64_t)(entries != NULL)
                                                                          << number;
    region->entries = entries;
    chunk->classes[number] = (uint8_t) class;
}

static NOINLINE void drop_chunk(struct live_table *table, uint64_t key) {
    struct live_directory_slot *slots = table->directory;
    uint32_t mask = table->directory_mask, hole = (uint32_t)(find_slot(table, key) - slots);
    for (struct live_chunk *chunk = slots[hole].chunk; chunk->used_regions;) {
        unsigned number = (unsigned)__builtin_ctzll(chunk->used_regions);
        chunk->regions[number].bitmap = 0;
        resize(table, chunk, number, 0, 0);
    }
    slots[hole].chunk->next_spare = table->spare_chunks;
    table->spare_chunks = slots[hole].chunk;
    table->chunk_count--;
    for (uint32_t at = (hole + 1) & mask; slots[at].chunk; at = (at + 1) & mask) {
        if (((at - home_of(table, slots[at].key)) & mask) >= ((at - hole) & mask)) {
            slots[hole] = slots[at];
            hole = at;
        }
    }
    slots[hole] = (struct live_directory_slot){0};
}

static NOINLINE uint64_t pack_large(struct live_table *table, struct block block) {
    size_t place = table->spare_large.count ? table->spare_large.items[--table->spare_large.count]
                                            : table->large.count++;
    VEC_RESERVE(table->large, table->large.count);
    table->large.items[place] = block;
    return place << SIZE_BITS | LARGE;
}

static INLINE uint64_t pack(struct live_table *table, struct block block) {
    if (UNLIKELY(block.size >= LARGE || block.site >> SITE_BITS ||
                 (uint64_t)block.birth_ms >> BIRTH_BITS))
        return pack_large(table, block);
    return ((uint64_t)block.birth_ms << SITE_BITS | block.site) << SIZE_BITS | block.size;
}

static INLINE struct block unpack(const struct live_table *table, uint64_t entry) {
    if (UNLIKELY((entry & LARGE) == LARGE))
        return table->large.items[entry >> SIZE_BITS];
    return (struct block){entry & LARGE, (int64_t)(entry >> (SIZE_BITS + SITE_BITS)),
                          entry >> SIZE_BITS & ((1 << SITE_BITS) - 1)};
}

static INLINE struct block take(struct live_table *table, uint64_t entry) {
    if (UNLIKELY((entry & LARGE) == LARGE))
        VEC_PUSH(table->spare_large, (uint32_t)(entry >> SIZE_BITS));
    return unpack(table, entry);
}

static INLINE unsigned bits_in(uint64_t bitmap) {
    return (unsigned)__builtin_popcountll(bitmap);
}

/* A heap fills in address order, so a new region is likely to end up as full as the one before. */
static INLINE unsigned next_class(const struct live_chunk *chunk, unsigned number) {
    unsigned class = chunk->classes[number];
    return !class && number && chunk->classes[number - 1] > 1 ? chunk->classes[number - 1] - 1U
                                                              : class + 1;
}

/* Returns the entries that are left. */
static unsigned drop_vacant(struct region *region) {
    unsigned kept = 0, at = 0;
    for (uint64_t left = region->bitmap; left; left &= left - 1) {
        uint64_t entry = region->entries[kept] = region->entries[at++];
        region->bitmap ^= entry == VACANT ? left & -left : 0;
        kept += entry != VACANT;
    }
    return kept;
}

static NOINLINE void make_room(struct live_table *table, struct live_chunk *chunk,
                               unsigned number) {
    unsigned count = drop_vacant(&chunk->regions[number]);
    /* If it is still nearly full, it would be swept again and again. */
    if (count + count / 4 >= capacities[chunk->classes[number]] &&
        chunk->classes[number] < LIVE_SIZE_CLASSES - 1)
        resize(table, chunk, number, count, next_class(chunk, number));
}

bool live_table_add(struct live_table *table, uint32_t heap, uint64_t address, struct block block,
                    struct block *replaced) {
    struct live_chunk *chunk = find_chunk(table, key_of(heap, address));
    if (UNLIKELY(!chunk))
        chunk = add_chunk(table, key_of(heap, address));
    unsigned number = (address >> REGION_BITS) % REGIONS;
    struct region *region = &chunk->regions[number];
    uint64_t bit = 1ULL << (address >> GRANULE_BITS) % 64;
    bool is_new = !(region->bitmap & bit);
    if (is_new && UNLIKELY(bits_in(region->bitmap) == capacities[chunk->classes[number]]))
        make_room(table, chunk, number);
    uint64_t *entry = region->entries + bits_in(region->bitmap & (bit - 1));
    bool was_there = !is_new && UNLIKELY(*entry != VACANT);
    if (was_there)
        *replaced = take(table, *entry);
    if (is_new && region->bitmap > bit)
        memmove(entry + 1, entry, bits_in(region->bitmap & -bit) * sizeof *entry);
    region->bitmap |= bit;
    chunk->block_count += !was_there;
    *entry = pack(table, block);
    return was_there;
}

bool live_table_remove(struct live_table *table, uint32_t heap, uint64_t address,
                       struct block *removed) {
    struct live_chunk *chunk = find_chunk(table, key_of(heap, address));
    unsigned number = (address >> REGION_BITS) % REGIONS;
    uint64_t bit = 1ULL << (address >> GRANULE_BITS) % 64;
    if (UNLIKELY(!chunk || !(chunk->regions[number].bitmap & bit)))
        return false;
    uint64_t *entry =
        chunk->regions[number].entries + bits_in(chunk->regions[number].bitmap & (bit - 1));
    if (UNLIKELY(*entry == VACANT))
        return false;
    *removed = take(table, *entry);
    *entry = VACANT;
    if (UNLIKELY(!--chunk->block_count))
        drop_chunk(table, key_of(heap, address));
    return true;
}

static int by_value(const void *left, const void *right) {
    return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

struct address_list live_table_chunks(const struct live_table *table) {
    struct address_list chunks = {0};
    for (size_t i = 0; table->directory && i <= table->directory_mask; i++)
        if (table->directory[i].chunk && !(table->directory[i].key >> HEAP_SHIFT))
            VEC_PUSH(chunks, table->directory[i].key % (1ULL << OFFSET_SHIFT) << CHUNK_BITS);
    VEC_SORT(chunks, by_value);
    size_t kept = 0;
    VEC_EACH (start, chunks)
        if (!kept || *start != chunks.items[kept - 1])
            chunks.items[kept++] = *start;
    chunks.count = kept;
    return chunks;
}

static void list_chunk(const struct live_table *table, const struct live_chunk *chunk,
                       uint64_t start, struct block_list *blocks) {
    VEC_RESERVE(*blocks, blocks->count + (LIVE_CHUNK_BYTES >> GRANULE_BITS));
    struct placed_block *to = blocks->items + blocks->count;
    for (uint64_t number = 0; number < REGIONS; number++) {
        const uint64_t *entry = chunk->regions[number].entries;
        for (uint64_t left = chunk->regions[number].bitmap; left; left &= left - 1) {
            if (*entry++ == VACANT)
                continue;
            struct block block = unpack(table, entry[-1]);
            *to++ = (struct placed_block){start + (number << REGION_BITS) +
                                              ((uint64_t)__builtin_ctzll(left) << GRANULE_BITS),
                                          block.size, block.site};
        }
    }
    blocks->count = (size_t)(to - blocks->items);
}

void live_table_list(const struct live_table *table, uint64_t chunk_start,
                     struct block_list *blocks) {
    unsigned found = 0;
    blocks->count = 0;
    for (uint32_t left = table->offsets_seen; left; left &= left - 1) {
        uint64_t start = chunk_start + (uint64_t)__builtin_ctz(left);
        const struct live_chunk *chunk = find_chunk(table, key_of(0, start));
        if (chunk)
            list_chunk(table, chunk, start, blocks);
        found += chunk != NULL;
    }
    if (found > 1)
        VEC_SORT(*blocks, by_value);
}

void live_table_release(struct live_table *table) {
    free(table->directory);
    VEC_FREE(table->large);
    VEC_FREE(table->spare_large);
    arena_release(&table->arena);
    *table = (struct live_table){0};
}
