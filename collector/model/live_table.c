/* A plain hash table would take 24 bytes a block, and a cache miss for each. Allocators put blocks
 * close together, so this table follows the address space instead:
 *
 *     address = | zone: the rest | region: 6 bits | granule: 6 bits | 4 bits |
 *
 * A hash table, the directory, finds the zone (64 KiB). A zone has 64 regions (1 KiB). A region has
 * a bitmap of the granules (16 B) where a block starts, and an array of those blocks' 8-byte
 * entries in address order. So an entry needs no address: its index is the number of bits below its
 * own.
 *
 * A freed block leaves its bit set and its entry VACANT, as the allocator will soon hand out that
 * address again. Vacant entries are dropped only when the array is full.
 *
 * Invariants: a region's array has room for an entry for each bit; a zone counts its entries that
 * are not vacant; a zone with none is not in the directory. */
#include "collector/model/live_table.h"

#include "protocol/compiler.h"

#include <string.h>

enum {
    GRANULE_BITS = 4,
    REGION_BITS = 10,
    FIRST_DIRECTORY_SLOTS = 256,

    REGIONS = 1 << (ZONE_BITS - REGION_BITS),
    OFFSET_SHIFT = 40, /* in a zone's key */
    HEAP_SHIFT = OFFSET_SHIFT + GRANULE_BITS,
};
/* From the low bits up, an entry is a size, a site and a birth. If one of them does not fit, it is
 * LARGE and an index into `large`. */
enum { SIZE_BITS = 10, SITE_BITS = 20, BIRTH_BITS = 34, LARGE = (1 << SIZE_BITS) - 1 };

#define VACANT UINT64_MAX

static const uint8_t capacities[LIVE_SIZE_CLASSES] = {0, 2, 4, 6, 8, 12, 16, 20, 24, 32, 44, 64};

struct region {
    uint64_t bitmap;
    uint64_t *entries;
};

struct live_zone {
    uint32_t block_count;
    uint64_t used_regions; /* a bit for each that has an array */
    struct live_zone *next_spare;
    uint8_t classes[REGIONS];
    struct region regions[REGIONS];
};

struct live_directory_slot {
    uint64_t key;
    struct live_zone *zone;
};

/* Addresses between granules go to zones of their own. */
static INLINE uint64_t key_of(uint32_t heap, uint64_t address) {
    return address >> ZONE_BITS | (address % (1 << GRANULE_BITS)) << OFFSET_SHIFT |
           (uint64_t)heap << HEAP_SHIFT;
}

static INLINE uint32_t home_of(const struct live_table *table, uint64_t key) {
    return (uint32_t)(key * 0x9e3779b97f4a7c15ULL >> 32) & table->directory_mask;
}

static INLINE struct live_directory_slot *find_slot(const struct live_table *table, uint64_t key) {
    for (uint32_t at = home_of(table, key);; at = (at + 1) & table->directory_mask)
        if (LIKELY(table->directory[at].key == key) || !table->directory[at].zone)
            return &table->directory[at];
}

static INLINE struct live_zone *find_zone(const struct live_table *table, uint64_t key) {
    return LIKELY(table->directory) ? find_slot(table, key)->zone : NULL;
}

static NOINLINE struct live_zone *add_zone(struct live_table *table, uint64_t key) {
    if (table->zone_count++ >= table->directory_mask / 4) {
        struct live_directory_slot *old = table->directory;
        uint32_t old_mask = table->directory_mask;
        table->directory_mask = old ? old_mask * 2 + 1 : FIRST_DIRECTORY_SLOTS - 1;
        table->directory = must_calloc((size_t)table->directory_mask + 1, sizeof *old);
        for (size_t i = 0; old && i <= old_mask; i++)
            if (old[i].zone)
                *find_slot(table, old[i].key) = old[i];
        free(old);
    }
    struct live_zone *zone = table->spare_zones;
    if (!zone)
        zone = ARENA_NEW(&table->arena, struct live_zone, 1);
    table->spare_zones = zone->next_spare;
    table->offsets_seen |= 1U << (key >> OFFSET_SHIFT) % (1 << GRANULE_BITS);
    *find_slot(table, key) = (struct live_directory_slot){key, zone};
    return zone;
}

static NOINLINE void resize(struct live_table *table, struct live_zone *zone, unsigned number,
                            unsigned count, unsigned class) {
    struct region *region = &zone->regions[number];
    uint64_t *old = region->entries;
    uint64_t *entries = table->spare_arrays[class];
    if (entries)
        table->spare_arrays[class] = (uint64_t *)entries[0];
    else if (class)
        entries = ARENA_NEW(&table->arena, uint64_t, capacities[class]);
    if (old && entries)
        memcpy(entries, old, count * sizeof *old);
    if (old) {
        old[0] = (uintptr_t)table->spare_arrays[zone->classes[number]];
        table->spare_arrays[zone->classes[number]] = old;
    }
    zone->used_regions = (zone->used_regions & ~(1ULL << number)) | (uint64_t)(entries != NULL)
                                                                        << number;
    region->entries = entries;
    zone->classes[number] = (uint8_t) class;
}

static NOINLINE void drop_zone(struct live_table *table, uint64_t key) {
    struct live_directory_slot *slots = table->directory;
    uint32_t mask = table->directory_mask;
    uint32_t hole = (uint32_t)(find_slot(table, key) - slots);
    for (struct live_zone *zone = slots[hole].zone; zone->used_regions;) {
        unsigned number = (unsigned)__builtin_ctzll(zone->used_regions);
        zone->regions[number].bitmap = 0;
        resize(table, zone, number, 0, 0);
    }
    slots[hole].zone->next_spare = table->spare_zones;
    table->spare_zones = slots[hole].zone;
    table->zone_count--;
    /* Linear probing with no tombstones: later entries move back, if their probes pass the hole. */
    for (uint32_t at = (hole + 1) & mask; slots[at].zone; at = (at + 1) & mask) {
        if (((at - home_of(table, slots[at].key)) & mask) >= ((at - hole) & mask)) {
            slots[hole] = slots[at];
            hole = at;
        }
    }
    slots[hole] = (struct live_directory_slot){0};
}

static NOINLINE uint64_t pack_large(struct live_table *table, struct block block) {
    size_t place;
    if (table->spare_large.count)
        place = table->spare_large.items[--table->spare_large.count];
    else
        place = table->large.count++;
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
    return (struct block){.size = entry & LARGE,
                          .birth_ms = (int64_t)(entry >> (SIZE_BITS + SITE_BITS)),
                          .site = entry >> SIZE_BITS & ((1 << SITE_BITS) - 1)};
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
static INLINE unsigned next_class(const struct live_zone *zone, unsigned number) {
    unsigned class = zone->classes[number];
    if (!class && number && zone->classes[number - 1] > 1)
        return zone->classes[number - 1] - 1U;
    return class + 1;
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

static NOINLINE void make_room(struct live_table *table, struct live_zone *zone, unsigned number) {
    unsigned count = drop_vacant(&zone->regions[number]);
    /* If it is still nearly full, it would be swept again and again. */
    if (count + count / 4 >= capacities[zone->classes[number]] &&
        zone->classes[number] < LIVE_SIZE_CLASSES - 1)
        resize(table, zone, number, count, next_class(zone, number));
}

bool live_table_add(struct live_table *table, uint32_t heap, uint64_t address, struct block block,
                    struct block *replaced) {
    struct live_zone *zone = find_zone(table, key_of(heap, address));
    if (UNLIKELY(!zone))
        zone = add_zone(table, key_of(heap, address));
    unsigned number = (address >> REGION_BITS) % REGIONS;
    struct region *region = &zone->regions[number];
    uint64_t bit = 1ULL << (address >> GRANULE_BITS) % 64;
    bool is_new = !(region->bitmap & bit);
    if (is_new && UNLIKELY(bits_in(region->bitmap) == capacities[zone->classes[number]]))
        make_room(table, zone, number);
    uint64_t *entry = region->entries + bits_in(region->bitmap & (bit - 1));
    bool was_there = !is_new && UNLIKELY(*entry != VACANT);
    if (was_there)
        *replaced = take(table, *entry);
    if (is_new && region->bitmap > bit)
        memmove(entry + 1, entry, bits_in(region->bitmap & -bit) * sizeof *entry);
    region->bitmap |= bit;
    zone->block_count += !was_there;
    *entry = pack(table, block);
    return was_there;
}

/* NULL unless a block is there. */
static INLINE uint64_t *entry_in(const struct live_zone *zone, uint64_t address) {
    unsigned number = (address >> REGION_BITS) % REGIONS;
    uint64_t bit = 1ULL << (address >> GRANULE_BITS) % 64;
    if (UNLIKELY(!zone || !(zone->regions[number].bitmap & bit)))
        return NULL;
    uint64_t *entry =
        zone->regions[number].entries + bits_in(zone->regions[number].bitmap & (bit - 1));
    return UNLIKELY(*entry == VACANT) ? NULL : entry;
}

bool live_table_find(const struct live_table *table, uint64_t address, struct block *found) {
    const uint64_t *entry = entry_in(find_zone(table, key_of(0, address)), address);
    if (entry)
        *found = unpack(table, *entry);
    return entry;
}

bool live_table_remove(struct live_table *table, uint32_t heap, uint64_t address,
                       struct block *removed) {
    struct live_zone *zone = find_zone(table, key_of(heap, address));
    uint64_t *entry = entry_in(zone, address);
    if (UNLIKELY(!entry))
        return false;
    *removed = take(table, *entry);
    *entry = VACANT;
    if (UNLIKELY(!--zone->block_count))
        drop_zone(table, key_of(heap, address));
    return true;
}

static int by_value(const void *left, const void *right) {
    return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

struct address_list live_table_zones(const struct live_table *table) {
    struct address_list zones = {0};
    for (size_t i = 0; table->directory && i <= table->directory_mask; i++)
        if (table->directory[i].zone && !(table->directory[i].key >> HEAP_SHIFT))
            VEC_PUSH(zones, table->directory[i].key % (1ULL << OFFSET_SHIFT) << ZONE_BITS);
    VEC_SORT(zones, by_value);
    size_t kept = 0;
    VEC_EACH (start, zones)
        if (!kept || *start != zones.items[kept - 1])
            zones.items[kept++] = *start;
    zones.count = kept;
    return zones;
}

static void prefetch(const void *start, size_t bytes) {
    for (size_t offset = 0; offset < bytes; offset += 64)
        __builtin_prefetch((const void *)((uintptr_t)start + offset));
}

static void list_zone(const struct live_table *table, const struct live_zone *zone, uint64_t start,
                      struct block_list *blocks) {
    enum { REGIONS_AHEAD = 8, USUAL_REGION_BYTES = 256 };
    prefetch(find_zone(table, key_of(0, start + ZONE_BYTES)), sizeof *zone); /* it comes next */
    VEC_RESERVE(*blocks, blocks->count + (ZONE_BYTES >> GRANULE_BITS));
    struct placed_block *to = blocks->items + blocks->count;
    for (uint64_t number = 0; number < REGIONS; number++) {
        const uint64_t *entry = zone->regions[number].entries;
        prefetch(zone->regions[(number + REGIONS_AHEAD) % REGIONS].entries, USUAL_REGION_BYTES);
        for (uint64_t left = zone->regions[number].bitmap; left; left &= left - 1) {
            if (*entry++ == VACANT)
                continue;
            struct block block = unpack(table, entry[-1]);
            *to++ =
                (struct placed_block){.address = start + (number << REGION_BITS) +
                                                 ((uint64_t)__builtin_ctzll(left) << GRANULE_BITS),
                                      .size = block.size,
                                      .origin = block.site,
                                      .is_inherited = block.birth_ms < table->first_own_ms};
        }
    }
    blocks->count = (size_t)(to - blocks->items);
}

void live_table_list(const struct live_table *table, uint64_t zone_start,
                     struct block_list *blocks) {
    unsigned found = 0;
    blocks->count = 0;
    for (uint32_t left = table->offsets_seen; left; left &= left - 1) {
        uint64_t start = zone_start + (uint64_t)__builtin_ctz(left);
        const struct live_zone *zone = find_zone(table, key_of(0, start));
        if (zone)
            list_zone(table, zone, start, blocks);
        found += zone != NULL;
    }
    if (found > 1)
        VEC_SORT(*blocks, by_value);
}

static bool zone_is_valid(const struct live_table *table, const struct live_zone *zone) {
    uint32_t blocks = 0;
    for (unsigned number = 0; number < REGIONS; number++) {
        const struct region *region = &zone->regions[number];
        if (bits_in(region->bitmap) > capacities[zone->classes[number]] ||
            (zone->used_regions >> number & 1) != (region->entries != NULL))
            return false;
        for (unsigned i = 0; region->entries && i < bits_in(region->bitmap); i++) {
            uint64_t entry = region->entries[i];
            if (entry != VACANT && (entry & LARGE) == LARGE &&
                entry >> SIZE_BITS >= table->large.count)
                return false;
            blocks += entry != VACANT;
        }
    }
    return blocks && blocks == zone->block_count;
}

bool live_table_is_valid(const struct live_table *table) {
    uint32_t zones = 0;
    for (size_t i = 0; table->directory && i <= table->directory_mask; i++) {
        const struct live_directory_slot *slot = &table->directory[i];
        if (slot->zone &&
            (find_slot(table, slot->key) != slot || !zone_is_valid(table, slot->zone)))
            return false;
        zones += slot->zone != NULL;
    }
    return zones == table->zone_count;
}

void live_table_release(struct live_table *table) {
    free(table->directory);
    VEC_FREE(table->large);
    VEC_FREE(table->spare_large);
    arena_release(&table->arena);
    *table = (struct live_table){0};
}
