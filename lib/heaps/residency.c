#include "heaps/residency.h"

#include "base/now.h"
#include "heaps/heaps.h"
#include "remote/glibc_threads.h"

#include <sys/param.h>
#include <unistd.h>

enum {
    BATCH_PAGES = 512,
    LEAST_PINNED_BYTES = 1 << 20, /* a stack that pins less is not worth naming */
    NO_ZONE = 1,                  /* no zone starts at this address */
};

struct residency {
    const struct remote *remote;
    struct block_source source;
    struct layout layout;
    size_t area;
    uint64_t address, page_bytes;
    struct block_list blocks; /* of the zone that `address` is in */
    size_t next_block;
    uint64_t zone, covered_until; /* the end of the last block passed */
    int64_t free_run;             /* slack since the last page that a block starts in */
    int64_t by_use[USE_COUNT], heap_bytes, rss_bytes, virtual_bytes;
    VEC(int64_t) pinned; /* by stack */
    const struct free_page_counter *counter;
    void *free_pages; /* its count, or NULL */
    bool pins_pages_below;
    bool has_failed;
};

struct residency *residency_begin(const struct remote *remote, struct layout layout,
                                  struct block_source source) {
    struct residency *residency = must_calloc(1, sizeof *residency);
    *residency = (struct residency){.remote = remote, .source = source, .layout = layout};
    residency->page_bytes = (uint64_t)getpagesize();
    residency->has_failed = !residency->layout.count;
    const struct heap_reader *reader = heaps_malloc_of(&layout);
    if (!reader)
        return residency;
    residency->pins_pages_below = reader->gives_back_only_the_top;
    residency->counter = reader->free_pages;
    if (residency->counter && !source.has_only_samples)
        residency->free_pages = residency->counter->begin(remote, &layout);
    return residency;
}

void residency_free(struct residency *residency) {
    VEC_FREE(residency->layout);
    VEC_FREE(residency->blocks);
    VEC_FREE(residency->pinned);
    if (residency->free_pages)
        residency->counter->end(residency->free_pages);
    free(residency);
}

/* Shares out slack among the blocks that start in the page just passed. */
static void blame(struct residency *residency, size_t first, int64_t slack) {
    for (size_t i = first; i < residency->next_block; i++) {
        uint32_t stack = residency->blocks.items[i].origin;
        while (residency->pinned.count <= stack)
            VEC_PUSH(residency->pinned, 0);
        residency->pinned.items[stack] += slack / (int64_t)(residency->next_block - first);
    }
}

/* The live bytes in the page. Moves `next_block` past those that start in it. */
static uint64_t pass_blocks(struct residency *residency, uint64_t page, size_t *first) {
    const struct block_list *blocks = &residency->blocks;
    uint64_t end = page + residency->page_bytes;
    uint64_t covered = residency->covered_until;
    if (residency->zone != (page & -(uint64_t)ZONE_BYTES)) {
        residency->zone = page & -(uint64_t)ZONE_BYTES;
        residency->source.list(residency->source.context, residency->zone, &residency->blocks);
        residency->next_block = 0;
    }
    size_t at = residency->next_block;
    while (at < blocks->count && blocks->items[at].address < page)
        at++;
    uint64_t live = covered > page ? covered - page : 0;
    for (*first = at; at < blocks->count && blocks->items[at].address < end; at++)
        if (!residency->source.has_only_samples)
            live += blocks->items[at].size;
    if (at > *first)
        covered = blocks->items[at - 1].address + blocks->items[at - 1].size;
    residency->next_block = at;
    residency->covered_until = covered;
    if (covered > end && live >= covered - end) /* the last block runs on past the page */
        live -= covered - end;
    return MIN(live, residency->page_bytes);
}

static void count_page(struct residency *residency, enum use use, uint64_t page, bool is_resident) {
    int64_t size = (int64_t)residency->page_bytes, live = 0;
    size_t first = residency->next_block;
    if (use == USE_ALLOCATOR || use == USE_OTHER || use == USE_STACK) {
        uint64_t covered_until = residency->covered_until;
        live = (int64_t)pass_blocks(residency, page, &first);
        if (use == USE_ALLOCATOR && residency->free_pages &&
            residency->layout.items[residency->area].owner != OWNER_ALLOCATOR)
            residency->counter->add(
                residency->free_pages,
                (struct heap_page){.address = page,
                                   .is_resident = is_resident,
                                   .end_of_last_block = covered_until,
                                   .live_bytes = live,
                                   .new_blocks = (int64_t)(residency->next_block - first)});
        if (covered_until > page || first < residency->next_block)
            use = USE_ALLOCATOR;
    }
    if (is_resident)
        residency->by_use[use] += size;
    if (use != USE_ALLOCATOR)
        return;
    if (is_resident)
        residency->heap_bytes += live;
    if (is_resident && live <= size / 4 && (live || residency->pins_pages_below))
        residency->free_run += size - live;
    if (first < residency->next_block && residency->free_run) {
        blame(residency, first, residency->free_run);
        residency->free_run = 0;
    }
}

static void count_batch(struct residency *residency, const struct area *area) {
    uint64_t entries[BATCH_PAGES];
    uint64_t start = MAX(residency->address, area->start);
    uint64_t left = (area->end - start + residency->page_bytes - 1) / residency->page_bytes;
    uint64_t count = MIN(left, BATCH_PAGES);
    residency->has_failed = !remote_read_pagemap(residency->remote, start, entries, count);
    residency->zone = NO_ZONE; /* the heap has moved on, so the blocks must be listed again */
    for (size_t i = 0; i < count && !residency->has_failed; i++)
        count_page(residency, area->use, start + i * residency->page_bytes,
                   entries[i] & PAGE_PRESENT);
    residency->address = start + count * residency->page_bytes;
}

/* A block may start in a guard page. */
static bool is_reserve(const struct area *area) {
    return !area->is_accessible && area->end - area->start > GLIBC_LARGEST_GUARD_BYTES;
}

bool residency_step(struct residency *residency, int64_t budget_us) {
    for (int64_t end_us = now_us() + budget_us;
         residency->area < residency->layout.count && !residency->has_failed;) {
        const struct area *area = &residency->layout.items[residency->area];
        if (residency->address >= remote_end_of_data(residency->remote, area->start, area->end) ||
            is_reserve(area) || area->end - area->start > LARGEST_AREA_BYTES) {
            residency->area++;
            residency->free_run = 0;
        } else if (now_us() < end_us) {
            count_batch(residency, area);
        } else {
            return false;
        }
    }
    residency->has_failed |=
        !remote_read_sizes(residency->remote, &residency->rss_bytes, &residency->virtual_bytes);
    return true;
}

/* The kernel's total lags a little, and leaves out the shared page of zeros. */
static void make_parts_add_up(struct snapshot *snapshot) {
    int64_t *facts = snapshot->facts;
    int64_t rest = facts[FACT_RSS_BYTES];
    for (enum fact part = FACT_HEAP_RESIDENT_BYTES; part < FACT_OTHER_BYTES; part++)
        rest -= facts[part];
    static const enum fact doubtful[] = {FACT_FILE_BYTES,          FACT_MAPPED_RESIDENT_BYTES,
                                         FACT_HEAP_RESIDENT_BYTES, FACT_SLACK_BYTES,
                                         FACT_STACK_BYTES,         FACT_TRACER_BYTES};
    while (rest < 0) {
        enum fact largest = doubtful[0];
        for (size_t i = 1; i < COUNT_OF(doubtful); i++)
            if (facts[doubtful[i]] > facts[largest])
                largest = doubtful[i];
        int64_t taken = MIN(facts[largest], -rest);
        facts[largest] -= taken;
        rest += taken;
    }
    snapshot_set(snapshot, FACT_OTHER_BYTES, rest);
}

void residency_fill(const struct residency *residency, enum coverage coverage,
                    int64_t estimated_bytes, struct snapshot *snapshot) {
    if (residency->has_failed)
        return;
    const int64_t *by_use = residency->by_use;
    int64_t heap_bytes = residency->heap_bytes, allocators = by_use[USE_ALLOCATOR];
    if (residency->source.has_only_samples)
        heap_bytes = MIN(estimated_bytes, allocators);
    snapshot_set(snapshot, FACT_RSS_BYTES, residency->rss_bytes);
    snapshot_set(snapshot, FACT_VIRTUAL_BYTES, residency->virtual_bytes);
    snapshot_set(snapshot, FACT_HEAP_RESIDENT_BYTES, heap_bytes);
    snapshot_set(snapshot, FACT_MAPPED_RESIDENT_BYTES, by_use[USE_DIRECT]);
    snapshot_set(snapshot, FACT_FILE_BYTES, by_use[USE_FILE]);
    snapshot_set(snapshot, FACT_STACK_BYTES, by_use[USE_STACK]);
    snapshot_set(snapshot, FACT_TRACER_BYTES, by_use[USE_TRACER]);
    /* Free space cannot be told from blocks that were never recorded. */
    if (coverage != COVERS_PART)
        snapshot_set(snapshot, FACT_SLACK_BYTES, allocators - heap_bytes);
    make_parts_add_up(snapshot);
    if (coverage == COVERS_ALL)
        snapshot->has_figures |= 1U << PINNED_BYTES;
    if (coverage == COVERS_ALL && residency->free_pages)
        residency->counter->fill(residency->free_pages, snapshot);
}

void residency_list_pinned(const struct residency *residency,
                           void (*add)(void *context, uint32_t stack, int64_t bytes),
                           void *context) {
    for (uint32_t stack = 0; stack < residency->pinned.count; stack++)
        if (residency->pinned.items[stack] >= LEAST_PINNED_BYTES)
            add(context, stack, residency->pinned.items[stack]);
}
