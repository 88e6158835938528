/* Each resident page goes to one owner: the blocks in it, with the rest as slack; or else the stack
 * that made its range; or else the mapping that it is in, which unclaimed.c names.
 *
 * The page map also calls a page present that was only read, and is the kernel's page of zeros. It
 * looks just like one that is shared with a forked relative. So if more is found than RSS has, a
 * second pass counts only as many shared pages in each mapping as the kernel does. */
#include "heaps/residency.h"

#include "base/now.h"
#include "heaps/heaps.h"
#include "heaps/unclaimed.h"
#include "remote/glibc_threads.h"

#include <math.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    BATCH_PAGES = 512,
    LEAST_PINNED_BYTES = 1 << 20, /* a stack that pins less is not worth naming */
    NO_ZONE = 1,                  /* no zone starts at this address */
};

struct stack_tally {
    struct page_tally pages;
    int64_t pinned_bytes;
};

/* All that a second pass starts afresh. */
struct pass {
    size_t area, mapping, range; /* the first of each that ends after `address` */
    uint64_t address;
    int64_t shared_bytes; /* so far in that mapping */
    uint64_t zone;
    size_t next_block;
    struct placed_block last; /* the last block passed */
    int64_t free_run;         /* slack since the last page that a block starts in */
    int64_t by_use[USE_COUNT], heap_bytes;
    int64_t outside_bytes; /* anonymous, as FACT_OUTSIDE_HEAP_BYTES counts them */
    int64_t tracers_shmem_bytes;
    VEC(struct stack_tally) stacks;
    struct unclaimed unclaimed;
    void *free_pages; /* the counter's count, or NULL */
};

struct residency {
    const struct remote *remote;
    const struct kernel_view *view;
    struct block_source source;
    struct layout layout;
    struct block_list ranges; /* in order */
    struct block_list blocks; /* of the zone that the pass is in */
    struct pass pass;
    uint64_t page_bytes;
    int64_t rss_bytes, virtual_bytes;
    const struct free_page_counter *counter;
    bool pins_pages_below;
    bool is_second_pass, has_failed;
};

/* Pages in a row that have all of these in common. */
struct stretch {
    const struct area *area;
    const struct viewed_mapping *mapping; /* NULL if the view lacks it */
    const struct placed_block *range;     /* NULL if no stack made it */
    bool is_of_thread; /* a stack that is not may be a fiber's, or any guarded mapping */
};

static void begin_pass(struct residency *residency) {
    struct pass *pass = &residency->pass;
    *pass = (struct pass){0};
    pass->unclaimed.by_mapping =
        must_calloc(residency->view->mappings.count + 1, sizeof(struct page_tally));
    pass->unclaimed.claimed_bytes = must_calloc(residency->view->mappings.count, sizeof(int64_t));
    if (residency->counter && !residency->source.weigh)
        pass->free_pages = residency->counter->begin(residency->remote, &residency->layout);
}

static void end_pass(struct residency *residency) {
    struct pass *pass = &residency->pass;
    VEC_FREE(pass->stacks);
    free(pass->unclaimed.by_mapping);
    free(pass->unclaimed.claimed_bytes);
    if (pass->free_pages)
        residency->counter->end(pass->free_pages);
}

static int by_address(const void *left, const void *right) {
    return ORDER(((const struct placed_block *)left)->address,
                 ((const struct placed_block *)right)->address);
}

struct residency *residency_begin(const struct remote *remote, struct layout layout,
                                  const struct kernel_view *view, struct block_source source) {
    struct residency *residency = must_calloc(1, sizeof *residency);
    *residency =
        (struct residency){.remote = remote, .view = view, .source = source, .layout = layout};
    residency->page_bytes = (uint64_t)getpagesize();
    residency->has_failed = !residency->layout.count;
    source.list_ranges(source.context, &view->thread_stacks, &residency->ranges);
    VEC_SORT(residency->ranges, by_address);
    const struct heap_reader *reader = heaps_malloc_of(&layout);
    if (reader) {
        residency->pins_pages_below = reader->gives_back_only_the_top;
        residency->counter = reader->free_pages;
    }
    begin_pass(residency);
    return residency;
}

void residency_free(struct residency *residency) {
    end_pass(residency);
    VEC_FREE(residency->layout);
    VEC_FREE(residency->ranges);
    VEC_FREE(residency->blocks);
    free(residency);
}

__attribute__((cold)) static void add_tallies(struct pass *pass, uint32_t stack) {
    while (pass->stacks.count <= stack)
        VEC_PUSH(pass->stacks, (struct stack_tally){0});
}

static inline struct stack_tally *tally_of(struct pass *pass, uint32_t stack) {
    if (pass->stacks.count <= stack)
        add_tallies(pass, stack);
    return &pass->stacks.items[stack];
}

struct page {
    uint64_t address, end;
    bool is_resident;
    enum page_state own, inherited; /* the state of the bytes in it, by where they came from */
};

static enum page_state state_of(const struct page *page, const struct placed_block *owner) {
    return owner->is_inherited ? page->inherited : page->own;
}

/* Returns the block's bytes in the page. It must start before the page's end. */
static inline int64_t count_block(struct residency *residency, const struct page *page,
                                  const struct placed_block *block) {
    uint64_t start = MAX(block->address, page->address);
    uint64_t end = MIN(block->address + block->size, page->end);
    if (end <= start)
        return 0;
    int64_t bytes = (int64_t)(end - start);
    if (residency->source.weigh)
        bytes = llround((double)bytes *
                        residency->source.weigh(residency->source.context, block->size));
    if (page->is_resident)
        tally_of(&residency->pass, block->origin)->pages.bytes[state_of(page, block)] += bytes;
    return bytes;
}

/* The quick way for nearly all blocks: those that lie wholly in a resident page, and stand only for
 * themselves. Moves `*at` past them, and returns their bytes. */
static int64_t count_whole_blocks(struct residency *residency, const struct page *page,
                                  size_t *at) {
    const struct placed_block *block = residency->blocks.items + *at;
    const struct placed_block *end = residency->blocks.items + residency->blocks.count;
    int64_t live = 0;
    struct page here = *page; /* the tallies cannot alias a copy */
    for (; block < end && block->address + block->size < here.end; block++) {
        tally_of(&residency->pass, block->origin)->pages.bytes[state_of(&here, block)] +=
            (int64_t)block->size;
        live += (int64_t)block->size;
    }
    *at = (size_t)(block - residency->blocks.items);
    return live;
}

/* The live bytes in the page. Moves `next_block` past those that start in it, from `*first`. */
static int64_t count_blocks(struct residency *residency, const struct page *page, size_t *first) {
    struct pass *pass = &residency->pass;
    const struct block_list *blocks = &residency->blocks;
    if (pass->zone != (page->address & -(uint64_t)ZONE_BYTES)) {
        pass->zone = page->address & -(uint64_t)ZONE_BYTES;
        residency->source.list(residency->source.context, pass->zone, &residency->blocks);
        pass->next_block = 0;
    }
    size_t at = pass->next_block;
    while (at < blocks->count && blocks->items[at].address < page->address)
        at++;
    int64_t live = count_block(residency, page, &pass->last);
    *first = at;
    if (page->is_resident && !residency->source.weigh && at < blocks->count)
        live += count_whole_blocks(residency, page, &at);
    for (; at < blocks->count && blocks->items[at].address < page->end; at++)
        live += count_block(residency, page, &blocks->items[at]);
    if (at > *first)
        pass->last = blocks->items[at - 1];
    pass->next_block = at;
    return live;
}

/* Shares out the slack before them among the blocks that start in the page just passed. */
static void blame(struct residency *residency, size_t first) {
    struct pass *pass = &residency->pass;
    if (first == pass->next_block || !pass->free_run)
        return;
    int64_t share = pass->free_run / (int64_t)(pass->next_block - first);
    for (size_t i = first; i < pass->next_block; i++)
        tally_of(pass, residency->blocks.items[i].origin)->pinned_bytes += share;
    pass->free_run = 0;
}

/* False if it is no page of the allocator's. */
static bool count_heap_page(struct residency *residency, const struct area *area,
                            const struct page *page) {
    if (area->use != USE_ALLOCATOR && area->use != USE_OTHER && area->use != USE_STACK)
        return false;
    struct pass *pass = &residency->pass;
    int64_t size = (int64_t)residency->page_bytes;
    uint64_t covered_until = pass->last.address + pass->last.size;
    size_t first;
    int64_t live = count_blocks(residency, page, &first);
    if (area->use != USE_ALLOCATOR && covered_until <= page->address && first == pass->next_block)
        return false;
    if (area->use == USE_ALLOCATOR && pass->free_pages && area->owner != OWNER_ALLOCATOR)
        residency->counter->add(
            pass->free_pages,
            (struct heap_page){.address = page->address,
                               .is_resident = page->is_resident,
                               .end_of_last_block = covered_until,
                               .live_bytes = MIN(live, size),
                               .new_blocks = (int64_t)(pass->next_block - first)});
    if (page->is_resident) {
        pass->heap_bytes += live;
        pass->unclaimed.slack.bytes[page->own] += size - live;
        if (live <= size / 4 && (live || residency->pins_pages_below))
            pass->free_run += size - live;
    }
    blame(residency, first);
    return true;
}

/* Of a resident page that is neither the allocator's nor the tracer's. */
static int64_t *sum_for(struct residency *residency, const struct stretch *stretch,
                        const struct page *page) {
    struct pass *pass = &residency->pass;
    if (stretch->range)
        return &tally_of(pass, stretch->range->origin)->pages.bytes[state_of(page, stretch->range)];
    if (stretch->area->is_main_stack)
        return &pass->unclaimed.main_stack.bytes[page->own];
    if (stretch->is_of_thread)
        return &pass->unclaimed.other_stacks.bytes[page->own];
    size_t mapping = stretch->mapping ? pass->mapping : residency->view->mappings.count;
    return &pass->unclaimed.by_mapping[mapping].bytes[page->own];
}

static bool is_page_of_zeros(struct residency *residency, const struct stretch *stretch,
                             uint64_t entry) {
    const struct viewed_mapping *mapping = stretch->mapping;
    if (!residency->is_second_pass || !mapping || mapping->is_hugetlb || entry & PAGE_EXCLUSIVE)
        return false;
    /* The huge page of zeros passes for a file's. */
    if (entry & PAGE_OF_FILE && (mapping->is_shared || *mapping->name == '/'))
        return false;
    residency->pass.shared_bytes += (int64_t)residency->page_bytes;
    return residency->pass.shared_bytes > mapping->shared_bytes;
}

static void count_page(struct residency *residency, const struct stretch *stretch, uint64_t address,
                       uint64_t entry) {
    struct pass *pass = &residency->pass;
    const struct area *area = stretch->area;
    int64_t size = (int64_t)residency->page_bytes;
    bool is_anonymous = !(entry & PAGE_OF_FILE) && !area->is_shared;
    struct page page = {.address = address, .end = address + residency->page_bytes};
    page.is_resident = entry & PAGE_PRESENT && !is_page_of_zeros(residency, stretch, entry);
    page.own = entry & PAGE_EXCLUSIVE ? PAGE_IS_PRIVATE : PAGE_IS_SHARED;
    page.inherited = entry & PAGE_EXCLUSIVE && is_anonymous ? PAGE_IS_COPIED : page.own;
    enum use use = count_heap_page(residency, area, &page) ? USE_ALLOCATOR : area->use;
    if (!page.is_resident)
        return;
    bool is_hugetlb = stretch->mapping && stretch->mapping->is_hugetlb;
    if (!is_hugetlb)
        pass->by_use[use] += size;
    if (use == USE_TRACER && area->is_shared)
        pass->tracers_shmem_bytes += size;
    if (use == USE_TRACER || use == USE_ALLOCATOR)
        return;
    *sum_for(residency, stretch, &page) += size;
    if (stretch->range && stretch->mapping && !is_anonymous)
        pass->unclaimed.claimed_bytes[pass->mapping] += size;
    if ((is_anonymous || is_hugetlb) && use != USE_STACK)
        pass->outside_bytes += size;
}

static int by_overlap(const void *key, const void *item) {
    const struct area *area = key;
    const struct thread_stack *stack = item;
    return (area->start >= stack->end) - (area->end <= stack->start);
}

static bool has_thread(const struct kernel_view *view, const struct area *area) {
    return !view->has_thread_stacks ||
           (view->thread_stacks.count &&
            bsearch(area, view->thread_stacks.items, view->thread_stacks.count,
                    sizeof *view->thread_stacks.items, by_overlap));
}

/* Moves the pass on to `start`, and brings `*end` down to where the stretch ends. */
static struct stretch find_stretch(struct residency *residency, uint64_t start, uint64_t *end) {
    struct pass *pass = &residency->pass;
    struct stretch stretch = {.area = &residency->layout.items[pass->area]};
    const struct kernel_view *view = residency->view;
    stretch.is_of_thread = stretch.area->use == USE_STACK && has_thread(view, stretch.area);
    while (pass->mapping < view->mappings.count &&
           view->mappings.items[pass->mapping].end <= start) {
        pass->mapping++;
        pass->shared_bytes = 0;
    }
    if (pass->mapping < view->mappings.count) {
        const struct viewed_mapping *mapping = &view->mappings.items[pass->mapping];
        if (mapping->start <= start)
            stretch.mapping = mapping;
        *end = MIN(*end, stretch.mapping ? mapping->end : mapping->start);
    }
    for (; pass->range < residency->ranges.count; pass->range++) {
        const struct placed_block *range = &residency->ranges.items[pass->range];
        if (range->address + range->size <= start)
            continue;
        if (range->address <= start)
            stretch.range = range;
        *end = MIN(*end, stretch.range ? range->address + range->size : range->address);
        break;
    }
    return stretch;
}

static void count_batch(struct residency *residency, const struct area *area) {
    struct pass *pass = &residency->pass;
    uint64_t entries[BATCH_PAGES];
    uint64_t start = MAX(pass->address, area->start);
    uint64_t end = area->end;
    struct stretch stretch = find_stretch(residency, start, &end);
    uint64_t left = (end - start + residency->page_bytes - 1) / residency->page_bytes;
    uint64_t count = MIN(left, BATCH_PAGES);
    residency->has_failed = !remote_read_pagemap(residency->remote, start, entries, count);
    pass->zone = NO_ZONE; /* the heap has moved on, so the blocks must be listed again */
    for (size_t i = 0; i < count && !residency->has_failed; i++)
        count_page(residency, &stretch, start + i * residency->page_bytes, entries[i]);
    pass->address = start + count * residency->page_bytes;
}

/* A block may start in a guard page. */
static bool is_reserve(const struct area *area) {
    return !area->is_accessible && area->end - area->start > GLIBC_LARGEST_GUARD_BYTES;
}

static bool go_on(struct residency *residency, int64_t end_us) {
    struct pass *pass = &residency->pass;
    while (pass->area < residency->layout.count && !residency->has_failed) {
        const struct area *area = &residency->layout.items[pass->area];
        if (pass->address >= remote_end_of_data(residency->remote, area->start, area->end) ||
            is_reserve(area) || area->end - area->start > LARGEST_AREA_BYTES) {
            pass->area++;
            pass->free_run = 0;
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

/* Of the pages that were counted, over the kernel's total; 0 if it is too little to matter. */
static int64_t excess_bytes(const struct residency *residency) {
    enum { LAG_BYTES = 512 << 10, LAG_PARTS = 200 }; /* of the kernel's total */
    int64_t excess = -residency->rss_bytes;
    for (enum use use = 0; use < USE_COUNT; use++)
        excess += residency->pass.by_use[use];
    return excess > MAX(LAG_BYTES, residency->rss_bytes / LAG_PARTS) ? excess : 0;
}

/* Each thread adds its page faults to the kernel's total only in batches. With large pages or many
 * threads that lags by megabytes, and the count is the better figure. */
static void make_up_for_lag(struct residency *residency) {
    enum { BATCH_FAULTS = 64 };
    int64_t excess = excess_bytes(residency);
    if (excess <= BATCH_FAULTS * (int64_t)residency->page_bytes * residency->view->threads)
        residency->rss_bytes += excess;
}

bool residency_step(struct residency *residency, int64_t budget_us) {
    if (!go_on(residency, now_us() + budget_us))
        return false;
    if (residency->has_failed || !residency->view->has_page_counts || !excess_bytes(residency))
        return true;
    if (residency->is_second_pass) {
        make_up_for_lag(residency);
        return true;
    }
    end_pass(residency);
    begin_pass(residency);
    residency->is_second_pass = true;
    return false;
}

/* The kernel's total lags a little, and is of a later moment. */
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

static void fill_parts(const struct residency *residency, enum coverage coverage,
                       struct snapshot *snapshot) {
    const int64_t *by_use = residency->pass.by_use;
    int64_t heap_bytes = MIN(residency->pass.heap_bytes, by_use[USE_ALLOCATOR]);
    snapshot_set(snapshot, FACT_RSS_BYTES, residency->rss_bytes);
    snapshot_set(snapshot, FACT_VIRTUAL_BYTES, residency->virtual_bytes);
    snapshot_set(snapshot, FACT_HEAP_RESIDENT_BYTES, heap_bytes);
    snapshot_set(snapshot, FACT_MAPPED_RESIDENT_BYTES, by_use[USE_DIRECT]);
    snapshot_set(snapshot, FACT_FILE_BYTES, by_use[USE_FILE]);
    snapshot_set(snapshot, FACT_STACK_BYTES, by_use[USE_STACK]);
    snapshot_set(snapshot, FACT_TRACER_BYTES, by_use[USE_TRACER]);
    /* Free space cannot be told from blocks that were never recorded. */
    if (coverage != COVERS_PART)
        snapshot_set(snapshot, FACT_SLACK_BYTES, by_use[USE_ALLOCATOR] - heap_bytes);
    make_parts_add_up(snapshot);
}

/* Returns the bytes of the stacks that the sink lacks. */
static struct page_tally fill_stacks(const struct pass *pass, bool has_pinned,
                                     struct stack_sink sink) {
    struct page_tally refused = {0};
    for (uint32_t stack = 0; stack < pass->stacks.count; stack++) {
        const struct stack_tally *tally = &pass->stacks.items[stack];
        int64_t figures[FIGURE_COUNT] = {[RESIDENT_BYTES] = page_tally_resident(&tally->pages),
                                         [PRIVATE_BYTES] = page_tally_private(&tally->pages),
                                         [COPIED_BYTES] = tally->pages.bytes[PAGE_IS_COPIED]};
        if (has_pinned && tally->pinned_bytes >= LEAST_PINNED_BYTES)
            figures[PINNED_BYTES] = tally->pinned_bytes;
        if ((!figures[RESIDENT_BYTES] && !figures[PINNED_BYTES]) ||
            sink.add(sink.context, stack, figures))
            continue;
        for (enum page_state state = 0; state < PAGE_STATES; state++)
            refused.bytes[state] += tally->pages.bytes[state];
    }
    return refused;
}

void residency_fill(const struct residency *residency, enum coverage coverage,
                    struct snapshot *snapshot, struct stack_sink sink) {
    const struct pass *pass = &residency->pass;
    if (residency->has_failed)
        return;
    fill_parts(residency, coverage, snapshot);
    unclaimed_add_facts(residency->view, snapshot);
    int64_t shmem_bytes = snapshot->facts[FACT_SHMEM_BYTES] - pass->tracers_shmem_bytes;
    snapshot_set(snapshot, FACT_OUTSIDE_HEAP_BYTES,
                 pass->outside_bytes + MAX(shmem_bytes, 0) +
                     snapshot->facts[FACT_UNMAPPED_SHMEM_BYTES]);

    snapshot->has_figures |= 1U << RESIDENT_BYTES;
    if (!residency->remote->dump)
        snapshot->has_figures |= 1U << PRIVATE_BYTES;
    if (residency->source.is_forked)
        snapshot->has_figures |= 1U << COPIED_BYTES;
    if (coverage == COVERS_ALL)
        snapshot->has_figures |= 1U << PINNED_BYTES;
    if (coverage == COVERS_ALL && pass->free_pages)
        residency->counter->fill(pass->free_pages, snapshot);

    struct unclaimed unclaimed = pass->unclaimed;
    unclaimed.too_new = fill_stacks(pass, coverage == COVERS_ALL, sink);
    for (enum page_state state = 0; state < PAGE_STATES; state++) /* samples may weigh too much */
        unclaimed.slack.bytes[state] = MAX(unclaimed.slack.bytes[state], 0);
    unclaimed_add_groups(&unclaimed, residency->view,
                         coverage == COVERS_PART ? "unrecorded blocks, and allocator slack"
                                                 : "allocator slack",
                         snapshot);
}
