/* A growing heap reaches a new peak at almost every allocation, so copying every stack's figures
 * then is out of the question. Instead a new peak only changes `peak_serial`, and a stack saves its
 * figures when it first changes after that.
 *
 * Invariant: a stack whose `peak_serial` is out of date has not changed since the peak. */
#include "collector/model/heap.h"

#include <assert.h>
#include <string.h>

void heap_restart_peak(struct heap *heap) {
    heap->peak_bytes = heap->live_bytes;
    heap->peak_ms = heap->clock.now_ms;
    heap->peak_serial++;
}

void heap_enter_child(struct heap *heap) {
    heap_restart_peak(heap);
    heap->fork_serial = heap->peak_serial;
    heap->live.first_own_ms = heap->clock.now_ms + 1;
    VEC_FREE(heap->at_fork);
    heap->at_fork.count = heap->at_fork.capacity = heap->stacks.count;
    /* Only the pages of the stacks that change cost memory. */
    heap->at_fork.items = must_calloc(heap->at_fork.count, sizeof *heap->at_fork.items);
}

struct at_fork heap_stack_at_fork(const struct heap *heap, uint32_t stack) {
    const struct heap_stack *from = &heap->stacks.items[stack];
    if (from->peak_serial < heap->fork_serial)
        return (struct at_fork){from->now.allocated_bytes, from->now.allocated_blocks};
    if (stack < heap->at_fork.count)
        return heap->at_fork.items[stack];
    return (struct at_fork){0};
}

static COLD NOINLINE void set_at_fork(struct heap *heap, uint32_t stack, struct at_fork figures) {
    while (heap->at_fork.count <= stack && figures.bytes + figures.blocks)
        VEC_PUSH(heap->at_fork, (struct at_fork){0});
    if (stack < heap->at_fork.count)
        heap->at_fork.items[stack] = figures;
}

uint32_t heap_stack_at(struct heap *heap, uint32_t path, enum entry_point entry,
                       uint16_t named_heap) {
    bool is_new;
    uint32_t id = stack_table_find_or_add(&heap->stacks, path, entry, named_heap, &is_new);
    struct heap_log *log = heap->log;
    if (log && is_new) {
        while (log->numbers.count <= id)
            VEC_PUSH(log->numbers, 0);
        log->numbers.items[id] = log->next_number++;
        VEC_PUSH(log->new_stacks, id);
    }
    return id;
}

NOINLINE uint32_t heap_site(struct heap *heap, uint32_t thread, uint32_t path,
                            enum entry_point entry) {
    return sites_find_or_add(
        &heap->sites, &heap->clock, thread,
        heap_stack_at(heap, path, entry == ENTRY_NONE ? ENTRY_MALLOC : entry, 0));
}

static INLINE struct counters *counters_to_change(struct heap *heap, struct heap_stack *stack) {
    if (stack->peak_serial != heap->peak_serial) {
        if (UNLIKELY(stack->peak_serial < heap->fork_serial))
            set_at_fork(heap, (uint32_t)(stack - heap->stacks.items),
                        (struct at_fork){stack->now.allocated_bytes, stack->now.allocated_blocks});
        stack->peak_serial = heap->peak_serial;
        if (LIKELY(stack->saved))
            heap->stacks.saved.items[stack->saved - 1] = stack->now;
        else if (stack->now.allocated_bytes || stack->now.allocated_blocks)
            *stack_table_saved(&heap->stacks, stack) = stack->now;
    }
    return &stack->now;
}

static void add_counters(const struct heap *heap, struct counters *sum,
                         const struct counters *more) {
    sum->live_bytes += more->live_bytes;
    sum->live_blocks += more->live_blocks;
    sum->allocated_bytes += more->allocated_bytes;
    sum->allocated_blocks += more->allocated_blocks;
    if (!heap->sampling.interval_bytes)
        sum->temporary_blocks += more->temporary_blocks;
    else if (more->live_blocks)
        sum->variance += more->variance;
}

void heap_merge_stack(struct heap *heap, uint32_t from, uint32_t to) {
    const struct heap_stack *stack = &heap->stacks.items[from];
    struct heap_stack *sum = &heap->stacks.items[to];
    assert(!stack->now.live_blocks && stack->entry_point != ENTRY_NONE && from != to);
    int64_t counts[HISTOGRAM_CLASSES];
    int64_t *sums = stack_table_full_histogram(&heap->stacks, sum);
    for (uint64_t left = stack_table_read_histogram(&heap->stacks, stack, counts); left;
         left &= left - 1)
        sums[__builtin_ctzll(left)] += counts[__builtin_ctzll(left)];
    struct counters at_peak = *heap_stack_at_peak(heap, stack);
    add_counters(heap, counters_to_change(heap, sum), &stack->now);
    add_counters(heap, stack_table_saved(&heap->stacks, sum), &at_peak);
    struct at_fork added = heap_stack_at_fork(heap, from), own = heap_stack_at_fork(heap, to);
    set_at_fork(heap, to, (struct at_fork){own.bytes + added.bytes, own.blocks + added.blocks});
    set_at_fork(heap, from, (struct at_fork){0});
    stack_table_remove(&heap->stacks, from);
}

static void log_event(struct heap *heap, struct event event) {
    const struct model_thread *thread = &heap->sites.threads.items[heap->current_thread];
    event.time_ms = heap->clock.now_ms;
    event.thread.tid = thread->tid;
    memcpy(event.thread.name, thread->name, sizeof event.thread.name);
    event.stack = heap->log->numbers.items[event.stack];
    event_encode(&heap->log->encoder, &event);
}

static NOINLINE void log_block(struct heap *heap, enum event_kind kind, uint64_t address,
                               struct block block, bool is_temporary) {
    struct weight weight = sampling_weight(&heap->sampling, block.size);
    unsigned lifetime_class = histogram_lifetime_class(heap->clock.now_ms - block.birth_ms);
    log_event(heap, (struct event){.kind = kind,
                                   .is_temporary = is_temporary,
                                   .lifetime_class = (uint8_t)(lifetime_class - SIZE_CLASSES),
                                   .stack = heap->sites.list.items[block.site].stack,
                                   .address = address,
                                   .size = weight.size,
                                   .bytes = weight.bytes,
                                   .blocks = weight.blocks});
}

void heap_count_non_malloc(struct heap *heap, enum event_kind kind, uint64_t address, uint64_t size,
                           uint32_t stack) {
    struct counters *counters = counters_to_change(heap, &heap->stacks.items[stack]);
    int64_t sign = event_is_release(kind) ? -1 : 1;
    counters->non_malloc_bytes += sign * (int64_t)size;
    if (heap->stacks.items[stack].named_heap)
        counters->non_malloc_blocks += sign;
    if (heap->log)
        log_event(heap, (struct event){.kind = kind,
                                       .stack = stack,
                                       .address = address,
                                       .size = size,
                                       .bytes = (int64_t)size,
                                       .blocks = 1});
}

static INLINE void count_alloc(struct heap *heap, const struct site *site, struct weight weight) {
    struct heap_stack *stack = &heap->stacks.items[site->stack];
    stack_table_count_size(&heap->stacks, stack, histogram_size_class(weight.size), weight.blocks);
    struct counters *counters = counters_to_change(heap, stack);
    counters->live_bytes += weight.bytes;
    counters->live_blocks += weight.blocks;
    counters->allocated_bytes += weight.bytes;
    counters->allocated_blocks += weight.blocks;
    if (UNLIKELY(weight.variance))
        counters->variance += weight.variance;
    heap->live_bytes += weight.bytes;
    heap->allocated_bytes += weight.bytes;
    heap->allocated_blocks += weight.blocks;
    if (heap->live_bytes > heap->peak_bytes)
        heap_restart_peak(heap);
}

static INLINE void count_free(struct heap *heap, const struct site *site, struct weight weight,
                              bool is_temporary) {
    struct counters *counters = counters_to_change(heap, &heap->stacks.items[site->stack]);
    counters->live_bytes -= weight.bytes;
    counters->live_blocks -= weight.blocks;
    if (LIKELY(!heap->sampling.interval_bytes))
        counters->temporary_blocks += is_temporary;
    else
        counters->variance -= weight.variance;
    heap->live_bytes -= weight.bytes;
    assert(counters->live_bytes >= 0 && counters->live_blocks >= 0);
}

void heap_count_free(struct heap *heap, uint64_t address, struct block block, bool is_temporary) {
    if (UNLIKELY(heap->log))
        log_block(heap, EVENT_FREE, address, block, is_temporary);
    struct site *site = &heap->sites.list.items[block.site];
    struct weight weight = sampling_weight(&heap->sampling, block.size);
    count_free(heap, site, weight, is_temporary);
    int64_t lifetime_ms = heap->clock.now_ms - block.birth_ms;
    if (lifetime_ms >= SHORTEST_LIFETIME_MS)
        stack_table_count_lifetime(&heap->stacks, &heap->stacks.items[site->stack],
                                   histogram_lifetime_class(lifetime_ms), weight.blocks);
    struct bin *bin = ages_find(&site->ages, block.birth_ms);
    assert(bin->first_ms <= block.birth_ms && block.birth_ms <= bin->last_ms);
    bin->bytes -= weight.bytes;
    bin->blocks -= weight.blocks;
    if (UNLIKELY(site->next_parked == SITE_RETIRED) && !bin->blocks)
        sites_drop_if_empty(&heap->sites, block.site);
}

static COLD NOINLINE void count_unseen_free(struct heap *heap, uint64_t address,
                                            const struct block *block) {
    heap->unseen_frees++;
    heap_count_free(heap, address, *block, false);
}

void heap_reattach(struct heap *heap, uint64_t address, struct block block) {
    struct block replaced;
    if (UNLIKELY(live_table_add(&heap->live, 0, address, block, &replaced)))
        count_unseen_free(heap, address, &replaced);
}

void heap_alloc(struct heap *heap, uint64_t address, uint64_t size, uint32_t site_id) {
    struct block block = {.size = sampling_stored_size(&heap->sampling, size),
                          .birth_ms = heap->clock.now_ms,
                          .site = site_id};
    heap_reattach(heap, address, block);
    struct site *site = &heap->sites.list.items[site_id];
    struct weight weight = sampling_weight(&heap->sampling, block.size);
    count_alloc(heap, site, weight);
    if (UNLIKELY(heap->log))
        log_block(heap, EVENT_ALLOC, address, block, false);
    if (UNLIKELY(site->ages.newest.first_ms < heap->clock.bin_start_ms))
        ages_open_bin(&site->ages, &heap->clock, site->adopted_after_ms);
    site->ages.newest.last_ms = heap->clock.now_ms;
    site->ages.newest.bytes += weight.bytes;
    site->ages.newest.blocks += weight.blocks;
}

void heap_alloc_and_free(struct heap *heap, uint64_t address, uint64_t size, uint32_t site) {
    size = sampling_stored_size(&heap->sampling, size);
    if (UNLIKELY(heap->log)) {
        struct block block = {.size = size, .birth_ms = heap->clock.now_ms, .site = site};
        log_block(heap, EVENT_ALLOC, address, block, false);
        log_block(heap, EVENT_FREE, address, block, true);
    }
    struct weight weight = sampling_weight(&heap->sampling, size);
    count_alloc(heap, &heap->sites.list.items[site], weight);
    count_free(heap, &heap->sites.list.items[site], weight, true);
}

bool heap_detach(struct heap *heap, uint64_t address, struct block *block) {
    bool known = live_table_remove(&heap->live, 0, address, block);
    if (UNLIKELY(!known))
        heap->unknown_frees++;
    return known;
}

void heap_list_blocks(const struct heap *heap, uint64_t zone_start, struct block_list *blocks) {
    live_table_list(&heap->live, zone_start, blocks);
    VEC_EACH (block, *blocks)
        block->origin = heap->sites.list.items[block->origin].stack;
    if (heap->sampling.interval_bytes)
        VEC_EACH (block, *blocks)
            block->size = sampling_true_size(&heap->sampling, block->size);
}

/* What each stack's sites hold, by their bins. The caller frees it. */
static struct bin *sum_bins(const struct heap *heap) {
    struct bin *sums = must_calloc(heap->stacks.count, sizeof *sums);
    VEC_EACH (site, heap->sites.list) {
        for (uint32_t i = 0; i <= site->ages.older_count; i++) {
            sums[site->stack].bytes += ages_bin(&site->ages, i)->bytes;
            sums[site->stack].blocks += ages_bin(&site->ages, i)->blocks;
        }
    }
    return sums;
}

/* Uses up `sums`. */
static bool table_is_within(const struct heap *heap, struct bin *sums) {
    struct address_list zones = live_table_zones(&heap->live);
    struct block_list blocks = {0};
    bool ok = true;
    VEC_EACH (zone, zones) {
        live_table_list(&heap->live, *zone, &blocks);
        VEC_EACH (block, blocks) {
            struct weight weight = sampling_weight(&heap->sampling, block->size);
            struct bin *left = &sums[heap->sites.list.items[block->origin].stack];
            left->bytes -= weight.bytes;
            left->blocks -= weight.blocks;
            ok &= left->bytes >= 0 && left->blocks >= 0;
        }
    }
    VEC_FREE(zones);
    VEC_FREE(blocks);
    return ok;
}

bool heap_is_valid(const struct heap *heap) {
    bool ok = live_table_is_valid(&heap->live);
    VEC_EACH (site, heap->sites.list)
        ok &= ages_are_valid(&site->ages, &heap->clock);
    struct bin *sums = sum_bins(heap);
    int64_t live_bytes = 0, peak_bytes = 0;
    for (size_t id = 0; id < heap->stacks.count; id++) {
        const struct heap_stack *stack = &heap->stacks.items[id];
        ok &= sums[id].bytes == stack->now.live_bytes && sums[id].blocks == stack->now.live_blocks;
        live_bytes += stack->now.live_bytes;
        peak_bytes += heap_stack_at_peak(heap, stack)->live_bytes;
    }
    ok = ok && live_bytes == heap->live_bytes && peak_bytes == heap->peak_bytes &&
         table_is_within(heap, sums);
    free(sums);
    return ok;
}

void heap_release(struct heap *heap) {
    VEC_FREE(heap->at_fork);
    VEC_FREE(heap->clock.boundaries);
    live_table_release(&heap->live);
    stack_table_release(&heap->stacks);
    sites_release(&heap->sites);
}
