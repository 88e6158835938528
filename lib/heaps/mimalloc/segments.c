/* Version 2 has segments at multiples of 32 MiB. Each starts with a header, whose length varies and
 * which ends with a record for each slice of 64 KiB. A run of slices is a page, or is free:
 *
 *     …, slices, header's slices, kind, records, thread, record { slices, back, … }, record, …
 *
 * The runs add up to the segment, which proves the header and the layout of its records. */
#include "heaps/mimalloc/tables.h"

#include <sys/param.h>

enum {
    SEGMENT_BYTES = 32 << 20,
    RECORD_LIMIT = 1024, /* before 2.0.8, segments were twice as large */
    SHORTEST_HEADER_BYTES = 64,
    LONGEST_HEADER_BYTES = 640,
};

struct header {
    uint64_t slices, own_slices, record_count, thread;
};

static struct header header_before(struct peek *peek, uint64_t records) {
    uint64_t before_last = peek_word(peek, records - 16), last = peek_word(peek, records - 8);
    bool has_count_last = last && last <= RECORD_LIMIT; /* as up to 2.0.6 */
    return (struct header){.slices = peek_word(peek, records - 40),
                           .own_slices = peek_word(peek, records - 32),
                           .record_count = has_count_last ? last : before_last,
                           .thread = has_count_last ? before_last : last};
}

static const struct version {
    struct page_layout page;
    unsigned record_bytes, heap;
    unsigned start;        /* 0 if a record does not have it */
    unsigned delayed_free; /* in a heap, just before its thread */
} versions[] = {
    {.page = {16, 24, 56, 32, 10, 12, 40, 8},
     .record_bytes = 96,
     .heap = 64,
     .start = 48,
     .delayed_free = 8},
    /* up to 2.1.2 */
    {.page = {16, 32, 40, 24, 10, 12, 28, 4}, .record_bytes = 80, .heap = 48, .delayed_free = 2840},
    /* the copy of that in a free-threaded Python */
    {.page = {16, 32, 40, 24, 10, 12, 28, 4}, .record_bytes = 96, .heap = 48, .delayed_free = 2840},
};

struct page {
    const struct version *version;
    uint64_t record, thread, block_bytes;
    struct known_range slices;
};

struct page_list {
    struct page *items;
    size_t count, capacity;
};

/* Adds the pages in use. False, with nothing added, if the records are not of that version. */
static bool read_records(struct peek *peek, uint64_t segment, uint64_t records,
                         const struct version *version, struct page_list *pages) {
    size_t count_before = pages->count;
    struct header header = header_before(peek, records);
    uint64_t slice = header.own_slices;
    /* The header is the first run, and its record has its size. */
    if (peek_field(peek, records + version->page.block_size, version->page.block_size_bytes) !=
        slice * MIMALLOC_SLICE_BYTES)
        return false;
    while (slice < header.record_count) {
        struct page page = {.version = version,
                            .record = records + slice * version->record_bytes,
                            .thread = header.thread};
        uint64_t count = peek_field(peek, page.record, 4);
        if (!count || peek_field(peek, page.record + 4, 4))
            break;
        page.block_bytes = peek_field(peek, page.record + version->page.block_size,
                                      version->page.block_size_bytes);
        page.slices.start = segment + slice * MIMALLOC_SLICE_BYTES;
        page.slices.end = page.slices.start + count * MIMALLOC_SLICE_BYTES;
        if (page.block_bytes > 1) /* a run has 1 while it becomes a page */
            VEC_PUSH(*pages, page);
        slice += count;
    }
    if (slice >= header.record_count && slice <= header.slices)
        return true;
    pages->count = count_before;
    return false;
}

static bool is_end_of_header(struct peek *peek, uint64_t records) {
    struct header header = header_before(peek, records);
    uint64_t slices = header.slices, own = header.own_slices, count = header.record_count;
    return own && own < count && count <= RECORD_LIMIT &&
           (count == slices || (count < slices && count % (RECORD_LIMIT / 2) == 0)) &&
           slices < LARGEST_AREA_BYTES / MIMALLOC_SLICE_BYTES && peek_word(peek, records) == own;
}

/* Returns its bytes, or 0 if there is none. */
static uint64_t read_segment(struct slab_heap *heap, struct peek *peek, uint64_t segment,
                             struct page_list *pages) {
    uint64_t records = segment + SHORTEST_HEADER_BYTES;
    while (!is_end_of_header(peek, records))
        if ((records += 8) > segment + LONGEST_HEADER_BYTES)
            return 0;
    uint64_t bytes = header_before(peek, records).slices * MIMALLOC_SLICE_BYTES;
    uint64_t own_bytes = peek_word(peek, records) * MIMALLOC_SLICE_BYTES;
    slabs_add_pages(&heap->tables, segment, own_bytes);
    slabs_add_pages(&heap->data, segment + own_bytes, bytes - own_bytes);
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        if (read_records(peek, segment, records, &versions[i], pages))
            return bytes;
    slabs_add_flaw(heap, "a segment of an unknown version", segment);
    return bytes;
}

/* How far into its page the first block is, which each of these versions works out in its way. */
enum spacing { AS_IN_2_0_9, AS_IN_2_1, AS_IN_2_0_6, AS_IN_2_0_0, SPACINGS };

static uint64_t first_block(struct peek *peek, const struct page *page, enum spacing spacing) {
    if (page->version->start)
        return peek_word(peek, page->record + page->version->start);
    uint64_t size = page->block_bytes, gap = 0;
    if (spacing == AS_IN_2_1 && size <= 512)
        gap = size <= 64 ? 3 * size : size;
    else if (spacing == AS_IN_2_0_9 && size <= 1024)
        gap = 384;
    else if (spacing == AS_IN_2_0_6 && size <= 1024)
        gap = 128;
    return page->slices.start + gap;
}

static bool fits(struct peek *peek, const struct page *page, enum spacing spacing) {
    uint64_t start = first_block(peek, page, spacing);
    uint64_t next_free = peek_word(peek, page->record + page->version->page.free);
    return peek_field(peek, page->record + page->version->page.reserved, 2) ==
               (page->slices.end - start) / page->block_bytes &&
           (!next_free || (next_free - start) % page->block_bytes == 0);
}

static enum spacing choose_spacing(struct peek *peek, const struct page_list *pages) {
    size_t counts[SPACINGS] = {0};
    enum spacing best = 0;
    for (enum spacing spacing = 0; spacing < SPACINGS; spacing++) {
        VEC_EACH (page, *pages)
            counts[spacing] += fits(peek, page, spacing);
        if (counts[spacing] > counts[best])
            best = spacing;
    }
    return best;
}

static int by_value(const void *left, const void *right) {
    return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* The first block that another thread frees in a full page goes on a list of the page's heap. */
static void add_delayed_frees(struct slab_heap *heap, struct peek *peek,
                              const struct page_list *pages) {
    struct address_list heads = {0};
    VEC_EACH (page, *pages) {
        uint64_t owner = peek_word(peek, page->record + page->version->heap);
        uint64_t list = owner + page->version->delayed_free;
        if (owner && peek_word(peek, list + 8) == page->thread)
            VEC_PUSH(heads, peek_word(peek, list));
        else if (owner && page->thread)
            slabs_add_flaw(heap, "a heap of an unknown version", owner);
    }
    VEC_SORT(heads, by_value);
    for (size_t i = 0; i < heads.count; i++)
        if (!i || heads.items[i] != heads.items[i - 1])
            slabs_add_list(heap, (struct free_list){.head = heads.items[i], .is_cache = true});
    VEC_FREE(heads);
}

void mimalloc_read_segments(struct slab_heap *heap, struct peek *peek, struct known_range module) {
    (void)module;
    struct page_list pages = {0};
    for (uint64_t at = 1; (at = peek_next_boundary(peek, at, SEGMENT_BYTES));) {
        uint64_t bytes = read_segment(heap, peek, at, &pages);
        at += MAX(bytes, 1);
    }
    enum spacing spacing = choose_spacing(peek, &pages);
    VEC_EACH (page, pages) {
        struct slab slab = {.pages = page->slices,
                            .start = first_block(peek, page, spacing),
                            .block_bytes = page->block_bytes};
        if (page->block_bytes > SEGMENT_BYTES) /* the field may be too narrow */
            slab.block_bytes = slab.pages.end - slab.start;
        mimalloc_add_page(heap, peek, page->record, &page->version->page, slab);
    }
    add_delayed_frees(heap, peek, &pages);
    VEC_FREE(pages);
}
