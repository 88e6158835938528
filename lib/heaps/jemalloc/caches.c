/* A thread's cache is a row of bins in its thread-local storage, one for each size. Their stacks of
 * free blocks lie end to end, in one block that jemalloc made for itself:
 *
 *     5.3    { top, requests, low 16 bits of: low water, start, end }
 *     5.2    { low water and count, requests, end }
 *
 * The row is found by that shape. */
#include "heaps/jemalloc/tables.h"

#include <sys/param.h>

enum {
    BIN_BYTES = 24,
    PROVING_BINS = 8,
    ROW_BYTES = 4096, /* in 5.2, other fields part the small bins from the large */
    STACK_LIMIT_BYTES = 1 << 16,
    SEARCHED_BYTES = 256 << 10, /* on each side of a thread pointer */
    MODULE_LIMIT = 512,
};

/* The part of a stack that is in use. */
typedef struct known_range bin_reader(struct peek *peek, uint64_t bin);

static struct known_range read_bin_of_5_3(struct peek *peek, uint64_t bin) {
    uint64_t top = peek_word(peek, bin), low_bits = peek_word(peek, bin + 16);
    uint16_t start = (uint16_t)(low_bits >> 16), end = (uint16_t)(low_bits >> 32);
    uint16_t used = (uint16_t)(end - top), room = (uint16_t)(end - start);
    if (!room || used > room || (top | start | end) % 8)
        return (struct known_range){0};
    return (struct known_range){top, top + used};
}

static struct known_range read_bin_of_5_2(struct peek *peek, uint64_t bin) {
    int32_t low_water = (int32_t)peek_field(peek, bin, 4);
    uint64_t count = peek_field(peek, bin + 4, 4), end = peek_word(peek, bin + 16);
    if (count * 8 >= STACK_LIMIT_BYTES || low_water < -1 || low_water > (int64_t)count || end % 8)
        return (struct known_range){0};
    return (struct known_range){end - count * 8, end};
}

static bool follows(struct known_range stack, uint64_t last_end) {
    return stack.start >= last_end && stack.end > last_end &&
           stack.end - last_end < STACK_LIMIT_BYTES;
}

static bool is_row(struct peek *peek, bin_reader *read_bin, uint64_t row) {
    uint64_t last_end = read_bin(peek, row).end;
    if (!last_end || !peek_may_be_heap(peek, last_end))
        return false;
    for (uint64_t i = 1; i < PROVING_BINS; i++) {
        struct known_range stack = read_bin(peek, row + i * BIN_BYTES);
        if (!follows(stack, last_end))
            return false;
        last_end = stack.end;
    }
    return true;
}

/* False if there is no row, or it is that of another copy of jemalloc. */
static bool take_row(struct slab_heap *heap, struct peek *peek, bin_reader *read_bin,
                     uint64_t row) {
    if (!is_row(peek, read_bin, row))
        return false;
    uint64_t last_end = read_bin(peek, row).start - 1;
    const struct slab *home = slabs_find(heap, last_end);
    if (!home || last_end < home->start)
        return false;
    uint64_t stacks = last_end - (last_end - home->start) % home->block_bytes;
    for (uint64_t bin = row; bin < row + ROW_BYTES; bin += 8) {
        struct known_range stack = read_bin(peek, bin);
        if (!follows(stack, last_end) || stack.end > stacks + home->block_bytes)
            continue;
        PEEK_EACH(at, peek, stack.start, stack.end)
        if (!slabs_mark_cached(heap, peek_word(peek, at)))
            slabs_add_flaw(heap, "a cached pointer to no block", at);
        last_end = stack.end;
        bin += BIN_BYTES - 8;
    }
    slabs_mark_cached(heap, stacks); /* its stale words would seem to hold blocks */
    return true;
}

/* Adds the place of each row in the range, as an offset from `base`. */
static void find_rows(struct slab_heap *heap, struct peek *peek, struct known_range range,
                      uint64_t base, struct address_list *offsets) {
    for (uint64_t at = range.start; (at = peek_next(peek, at, range.end)) < range.end; at += 8) {
        uint64_t row = at;
        if (!take_row(heap, peek, read_bin_of_5_3, row)) {
            row = at - 16; /* its first two words may be zero */
            if (!take_row(heap, peek, read_bin_of_5_2, row))
                continue;
        }
        VEC_PUSH(*offsets, row - base);
        at += (uint64_t)32 * BIN_BYTES;
    }
}

/* Static storage is at the same offset in every thread, so the first with a cache shows where. */
static void read_static_storage(struct slab_heap *heap, struct peek *peek, uint64_t thread,
                                struct address_list *offsets) {
    const struct area *area = layout_find(peek->layout, thread);
    if (!area)
        return;
    VEC_EACH (offset, *offsets)
        if (!take_row(heap, peek, read_bin_of_5_3, thread + *offset))
            take_row(heap, peek, read_bin_of_5_2, thread + *offset);
    if (!offsets->count)
        find_rows(heap, peek,
                  (struct known_range){thread - MIN(thread - area->start, SEARCHED_BYTES),
                                       MIN(thread + SEARCHED_BYTES, area->end)},
                  thread, offsets);
}

/* A library that was loaded later has its storage in a block of its own. The thread's table of
 * those has two words for each module, and its length before its start. */
static void read_dynamic_storage(struct slab_heap *heap, struct peek *peek, uint64_t thread) {
    uint64_t table = peek_word(peek, thread + (uint64_t)processor.dtv_offset);
    uint64_t count = MIN(peek_word(peek, table - 16), MODULE_LIMIT);
    struct address_list unused = {0};
    for (uint64_t module = 1; module <= count; module++) {
        uint64_t storage = peek_word(peek, table + module * 16);
        bool is_allocated = peek_word(peek, table + module * 16 + 8);
        if (is_allocated && peek_may_be_heap(peek, storage))
            find_rows(heap, peek, (struct known_range){storage, storage + 4ULL * ROW_BYTES}, 0,
                      &unused);
    }
    VEC_FREE(unused);
}

/* From 5.3 on, a block of stacks starts with a fixed word. One from tcache.create has its row after
 * them. */
static void read_caches_without_threads(struct slab_heap *heap, struct peek *peek) {
    static const uint64_t mark = 0x7a7a7a7a7a7a7a7a;
    VEC_EACH (slab, heap->slabs) {
        if (slab->capacity != 1 || slab->cached_count || slab->start != slab->pages.start ||
            peek_lone_word(peek, slab->start) != mark ||
            peek_lone_word(peek, slab->start + 8) == mark)
            continue;
        struct address_list rows = {0};
        uint64_t end = slab->start + MIN(slab->block_bytes, SEARCHED_BYTES);
        find_rows(heap, peek, (struct known_range){slab->start, end}, 0, &rows);
        if (!rows.count)
            slabs_add_flaw(heap, "a cache of no thread, whose blocks count as in use", slab->start);
        VEC_FREE(rows);
    }
}

void jemalloc_read_caches(struct slab_heap *heap, struct peek *peek) {
    struct address_list offsets = {0};
    VEC_EACH (thread, *peek->threads) {
        read_static_storage(heap, peek, thread->registers.thread_pointer, &offsets);
        read_dynamic_storage(heap, peek, thread->registers.thread_pointer);
    }
    VEC_FREE(offsets);
    read_caches_without_threads(heap, peek);
}
