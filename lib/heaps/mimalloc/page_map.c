/* Version 3 has a map of two levels from each slice of 64 KiB to the record of its page. A variable
 * of the module points to the map. A record says where its blocks start, which must be in a slice
 * that leads to it; that proves the map and the layout of the record.
 *
 *     map[address >> 29] -> part[address >> 16 & 0x1fff] -> record */
#include "heaps/mimalloc/tables.h"

#include <sys/param.h>

enum {
    PART_SLICES = 1 << 13,
    MAP_BYTES = (8 << (48 - 29)) + 4096, /* with a header, in some versions */
    ALIGNMENT = 4096,                    /* of the map and its parts */
    IDLE_WORD_LIMIT = 16,                /* in a map, that lead to no page */
};

static const struct version {
    struct page_layout page;
    unsigned start, start_bytes;
    unsigned start_unit; /* of an offset from the record; 0 for an address */
} versions[] = {
    {.page = {8, 24, 32, 16, 18, 20, 40, 8}, .start = 48, .start_bytes = 8},
    /* from 3.4 */
    {.page = {8, 24, 32, 16, 18, 20, 40, 8}, .start = 48, .start_bytes = 4, .start_unit = 8},
    /* from 3.6 */
    {.page = {16, 24, 64, 40, 56, 58, 32, 8}, .start = 48, .start_bytes = 8, .start_unit = 1},
};

/* False unless, in that version, the record is of a page that starts in that slice of its part. */
static bool read_page(struct peek *peek, uint64_t record, const struct version *version,
                      uint64_t slice, struct slab *slab) {
    slab->start = peek_field(peek, record + version->start, version->start_bytes);
    if (version->start_unit)
        slab->start = record + slab->start * version->start_unit;
    slab->block_bytes = peek_word(peek, record + version->page.block_size);
    uint64_t reserved = peek_field(peek, record + version->page.reserved, 2);
    slab->pages.start = slab->start & -(uint64_t)MIMALLOC_SLICE_BYTES;
    slab->pages.end = roundup(slab->start + reserved * slab->block_bytes, ALIGNMENT);
    return slab->start / MIMALLOC_SLICE_BYTES % PART_SLICES == slice && slab->block_bytes &&
           slab->block_bytes <= LARGEST_AREA_BYTES && reserved &&
           peek_field(peek, record + version->page.capacity, 2) <= reserved &&
           peek_may_be_heap(peek, slab->start);
}

struct map_reader {
    struct slab_heap *heap;
    struct peek *peek;
    const struct version *version; /* NULL until a page has shown it */
    uint64_t last_record;          /* that was read */
};

static bool add_page(struct map_reader *reader, uint64_t record, uint64_t slice) {
    for (const struct version *version = versions; version < versions + COUNT_OF(versions);
         version++) {
        struct slab slab = {0};
        if ((reader->version && version != reader->version) ||
            !read_page(reader->peek, record, version, slice, &slab))
            continue;
        reader->version = version;
        mimalloc_add_page(reader->heap, reader->peek, record, &version->page, slab);
        slabs_add_pages(&reader->heap->data, slab.pages.start, slab.pages.end - slab.pages.start);
        slabs_add_pages(&reader->heap->tables, record, 1);
        return true;
    }
    return false;
}

/* Returns whether it leads to any page. */
static bool read_part(struct map_reader *reader, uint64_t part) {
    struct peek *peek = reader->peek;
    if (part % ALIGNMENT || !peek_may_be_heap(peek, part))
        return false;
    bool has_pages = false;
    unsigned failures = 0;
    PEEK_EACH(at, peek, part, part + 8ULL * PART_SLICES) {
        uint64_t record = peek_word(peek, at);
        if (record == reader->last_record || !peek_may_be_heap(peek, record))
            continue;
        if (add_page(reader, record, (at - part) / 8)) {
            reader->last_record = record;
            has_pages = true;
        } else if (reader->version && peek_word(peek, at + 8) != record) {
            slabs_add_flaw(reader->heap, "a record of no page", record);
        } else if (!reader->version && ++failures == IDLE_WORD_LIMIT) {
            break;
        }
    }
    if (has_pages)
        slabs_add_pages(&reader->heap->tables, part, 8ULL * PART_SLICES);
    return has_pages;
}

static bool read_map(struct slab_heap *heap, struct peek *peek, uint64_t map) {
    struct map_reader reader = {.heap = heap, .peek = peek};
    uint64_t end = map + MAP_BYTES;
    unsigned idle_words = 0;
    for (uint64_t at = map; (at = peek_next(peek, at, end)) < end; at += 8) {
        uint64_t part = peek_word(peek, at);
        if (part > at && part < end) /* the first part follows the map */
            end = part;
        if (!read_part(&reader, part) && !reader.version && ++idle_words == IDLE_WORD_LIMIT)
            break;
    }
    return reader.version;
}

/* Free pages are in no map, but in an arena, which starts with the range that was mapped for it. */
static void add_arena(struct slab_heap *heap, struct peek *peek, uint64_t arena) {
    enum { LARGEST_ALIGNMENT = 256 << 20 };
    uint64_t start = peek_word(peek, arena), bytes = peek_word(peek, arena + 8);
    if (arena - start < MIN(bytes, LARGEST_ALIGNMENT) && (start | bytes) % ALIGNMENT == 0 &&
        layout_find(peek->layout, start + bytes - 1))
        slabs_add_pages(&heap->data, arena, start + bytes - arena);
}

void mimalloc_read_page_map(struct slab_heap *heap, struct peek *peek, struct known_range module) {
    bool is_found = false;
    struct address_list candidates = {0};
    PEEK_EACH(at, peek, module.start, module.end) {
        uint64_t target = peek_word(peek, at);
        if (target % ALIGNMENT == 0 && peek_may_be_heap(peek, target))
            VEC_PUSH(candidates, target);
    }
    VEC_EACH (map, candidates)
        is_found = is_found || read_map(heap, peek, *map);
    VEC_EACH (arena, candidates)
        if (is_found && *arena % MIMALLOC_SLICE_BYTES == 0)
            add_arena(heap, peek, *arena);
    VEC_FREE(candidates);
}
