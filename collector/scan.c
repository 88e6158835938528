#include "collector/scan.h"

#include "base/now.h"
#include "collector/drain.h"
#include "collector/freeze.h"
#include "collector/layout.h"
#include "collector/modules.h"
#include "collector/paths.h"
#include "collector/peek.h"
#include "collector/process.h"

enum { HOOK_STACK_BYTES = 4096, CHUNK_HEADER_BYTES = 16 };

struct scan {
    struct reach *reach;
    struct freeze freeze;
    struct layout layout;
    struct peek peek;
    uint64_t lowest, range; /* of the addresses that blocks have */
};

static void list_blocks(struct scan *scan) {
    struct reach *reach = scan->reach;
    size_t count = 0;
    VEC_EACH (stack, heap.stacks)
        count += (size_t)stack->now.live_blocks;
    VEC_RESERVE(reach->blocks, count);
    VEC_RESERVE(reach->words, count);
    struct address_list chunks = live_table_chunks(&heap.live);
    struct block_list blocks = {0};
    VEC_EACH (chunk, chunks) {
        live_table_list(&heap.live, *chunk, &blocks);
        VEC_EACH (block, blocks)
            VEC_PUSH(reach->blocks,
                     (struct reach_block){block->address, block->size,
                                          .stack = heap.sites.items[block->site].stack});
    }
    VEC_FREE(chunks);
    VEC_FREE(blocks);
    if (reach->blocks.count) {
        const struct reach_block *last = &reach->blocks.items[reach->blocks.count - 1];
        scan->lowest = reach->blocks.items[0].address;
        scan->range = last->address + last->size + 1 - scan->lowest;
    }
}

static INLINE void sift(const struct scan *scan, const uint64_t *words, size_t count,
                        struct address_list *out) {
    VEC_RESERVE(*out, out->count + count);
    uint64_t *to = out->items + out->count, lowest = scan->lowest, range = scan->range;
    for (size_t i = 0; i < count; i++) {
        *to = words[i];
        to += words[i] - lowest < range;
    }
    out->count = (size_t)(to - out->items);
}

/* Collects the aligned words of a range within `span`. */
static INLINE void gather(struct scan *scan, const struct span *span, uint64_t start, uint64_t end,
                          struct address_list *out) {
    struct peek *peek = &scan->peek;
    end = (end < span->end ? end : span->end) & -8ULL;
    for (start = (start + 7) & -8ULL; start < end; start = peek->end) {
        if (start - peek->start >= peek->end - peek->start)
            peek_move(peek, start, span->end, span->is_shared && span->is_writable);
        if (!peek->is_blank)
            sift(scan, peek->words + (start - peek->start) / 8,
                 ((end < peek->end ? end : peek->end) - start) / 8, out);
    }
}

static const struct span *span_ending_after(const struct layout *layout, uint64_t address) {
    const struct span *span = layout->items;
    for (size_t left = layout->count; left > 1; left -= left / 2)
        span += span[left / 2 - 1].end <= address ? left / 2 : 0;
    return span + (span->end <= address);
}

static INLINE void gather_across(struct scan *scan, const struct span *span, uint64_t start,
                                 uint64_t end, struct address_list *out) {
    for (; span < scan->layout.items + scan->layout.count && span->start < end; span++)
        gather(scan, span, start > span->start ? start : span->start, end, out);
}

static void gather_range(struct scan *scan, uint64_t start, uint64_t bytes,
                         struct address_list *out) {
    gather_across(scan, span_ending_after(&scan->layout, start), start, start + bytes, out);
}

static void gather_blocks(struct scan *scan) {
    const struct span *span = scan->layout.items, *end = span + scan->layout.count;
    VEC_EACH (block, scan->reach->blocks) {
        while (span < end && span->end <= block->address)
            span++;
        block->first_word = scan->reach->words.count;
        gather_across(scan, span, block->address, block->address + block->size,
                      &scan->reach->words);
    }
}

static bool holds(const struct span *span, uint64_t address) {
    return address - span->start < span->end - span->start;
}

/* A cached stack of an ended thread matters only from its control block up. On x86-64 that block
 * is in the top page, and points to itself. */
static uint64_t start_of_control_block(struct scan *scan, const struct span *span) {
    peek_move(&scan->peek, span->end - 1, span->end, false);
    for (uint64_t at = scan->peek.start; !scan->peek.is_blank && at < span->end; at += 64) {
        const uint64_t *words = scan->peek.words + (at - scan->peek.start) / 8;
        if (words[0] == at && words[2] == at)
            return at;
    }
    return span->start;
}

/* What is below the stack pointer is dead, but only in a span known to be that stack alone. */
static uint64_t start_of_roots(struct scan *scan, const struct span *span) {
    if (span->use != USE_STACK)
        return span->start;
    bool has_owner = span->is_main_stack;
    VEC_EACH (thread, scan->freeze.threads) {
        const struct registers *registers = &thread->registers;
        bool is_owner = span->is_main_stack ? thread->tid == process.pid
                                            : holds(span, registers->thread_pointer);
        if (is_owner && holds(span, registers->live_stack) &&
            (span->is_main_stack || registers->live_stack < registers->thread_pointer))
            return registers->live_stack;
        has_owner |= is_owner || holds(span, registers->live_stack);
    }
    return has_owner ? span->start : start_of_control_block(scan, span);
}

/* An allocator's data points into its free space, which is no reason to call a block reachable. */
static bool counts_as_root(const struct span *span, const struct reach_block *block,
                           uint64_t word) {
    if (span->owner == RANGE_OF_LIBC_MODULE) /* a free chunk's header overlaps the block before */
        return word % CHUNK_HEADER_BYTES || word == block->address ||
               word + 8 < block->address + block->size;
    const struct loaded_module *allocator = modules_find(span->start);
    uint32_t path = heap.stacks.items[block->stack].path;
    return allocator && path >= STACK_FIRST_ID &&
           paths_place(paths_at(path)->place)->module == allocator->module;
}

static void drop_free_list_roots(struct reach *reach, const struct span *span, size_t first) {
    size_t kept = first;
    for (size_t i = first; i < reach->roots.count; i++) {
        const struct reach_block *block = reach_block_before(reach, reach->roots.items[i]);
        if (block && counts_as_root(span, block, reach->roots.items[i]))
            reach->roots.items[kept++] = reach->roots.items[i];
    }
    reach->roots.count = kept;
}

static void gather_span_roots(struct scan *scan, const struct span *span) {
    struct reach *reach = scan->reach;
    size_t first_root = reach->roots.count;
    uint64_t start = start_of_roots(scan, span);
    const struct reach_block *block = reach_block_before(reach, start);
    for (size_t i = block ? (size_t)(block - reach->blocks.items) : 0;
         i < reach->blocks.count && (block = &reach->blocks.items[i])->address < span->end; i++) {
        gather(scan, span, start, block->address, &reach->roots);
        start = block->address + block->size > start ? block->address + block->size : start;
    }
    gather(scan, span, start, span->end, &reach->roots);
    if (span->owner == RANGE_OF_LIBC_MODULE || span->owner == RANGE_OF_ALLOCATOR_MODULE)
        drop_free_list_roots(reach, span, first_root);
}

/* In mid-realloc, a block's contents are at its old address or at one that only its thread knows.
 */
static void gather_moving_block(struct scan *scan, const struct feed *feed,
                                const struct registers *registers) {
    uint64_t bytes = feed->resizing.block.size + CHUNK_HEADER_BYTES;
    struct scan unfiltered = *scan;
    unfiltered.lowest = 0;
    unfiltered.range = UINT64_MAX;
    struct address_list places = {0};
    sift(&unfiltered, registers->words, registers->count, &places);
    gather_range(&unfiltered, registers->live_stack, HOOK_STACK_BYTES, &places);
    scan->peek = unfiltered.peek;
    VEC_PUSH(places, feed->resizing.address);
    VEC_EACH (place, places) {
        const struct span *span = span_ending_after(&scan->layout, *place);
        const struct reach_block *block = reach_block_before(scan->reach, *place);
        if (span < scan->layout.items + scan->layout.count && holds(span, *place) &&
            span->use == USE_ALLOCATOR &&
            !(block && *place + CHUNK_HEADER_BYTES < block->address + block->size))
            gather_range(scan, *place, bytes, &scan->reach->roots);
    }
    VEC_FREE(places);
}

static void gather_roots(struct scan *scan) {
    VEC_EACH (feed, *drain_feeds()) {
        uint32_t tid = heap.threads.items[(*feed)->thread].tid;
        bool is_known = false; /* in another pid namespace, it goes by another number */
        VEC_EACH (thread, scan->freeze.threads)
            is_known |= (uint32_t)thread->tid == tid;
        VEC_EACH (thread, scan->freeze.threads) {
            struct registers *registers = &thread->registers;
            if ((*feed)->resizing.address && (!is_known || (uint32_t)thread->tid == tid))
                gather_moving_block(scan, *feed, registers);
            if ((*feed)->exit_stack - registers->live_stack < HOOK_STACK_BYTES) {
                registers->live_stack = (*feed)->exit_stack;
                registers->count = 0;
            }
        }
    }
    VEC_EACH (thread, scan->freeze.threads)
        sift(scan, thread->registers.words, thread->registers.count, &scan->reach->roots);
    VEC_EACH (span, scan->layout) {
        bool is_vast_reserve = !span->is_accessible && span->end - span->start > 1U << 30;
        if (span->use != USE_ALLOCATOR && span->use != USE_TRACER && !is_vast_reserve)
            gather_span_roots(scan, span);
    }
}

static bool is_sound(struct error *err) {
    const char *blind_spot = process_blind_spot();
    return !blind_spot ||
           error_set(err,
                     "a block that was not recorded may hold the only pointer to one that was: %s",
                     blind_spot);
}

static bool copy_out(struct scan *scan, struct error *err) {
    scan->layout = layout_read();
    if (!is_sound(err)) { /* the last events, or the layout, may show why not */
        VEC_FREE(scan->layout);
        return false;
    }
    scan->peek = peek_open(scan->freeze.threads.items[0].tid);
    bool ok = scan->layout.count;
    if (ok) {
        list_blocks(scan);
        gather_blocks(scan);
        gather_roots(scan);
    }
    ok = (ok && !scan->peek.has_failed) ||
         error_set(err, "its memory cannot be read: it has ended, or a sandbox forbids it");
    peek_close(&scan->peek);
    VEC_FREE(scan->layout);
    return ok;
}

struct reach *scan_process(int64_t *pause_us, struct error *err) {
    struct scan scan = {0};
    int64_t run_id = process.run_id, start_us = now_us();
    if (!is_sound(err) || !freeze_begin(&scan.freeze, err))
        return NULL;
    drain_rest();
    if (run_id != process.run_id) {
        VEC_FREE(scan.freeze.threads);
        return NULL;
    }
    scan.reach = must_calloc(1, sizeof *scan.reach);
    bool ok = copy_out(&scan, err);
    freeze_end(&scan.freeze);
    *pause_us = now_us() - start_us;
    if (!ok)
        reach_free(scan.reach);
    return ok ? scan.reach : NULL;
}
