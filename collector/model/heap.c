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

uint32_t heap_stack_at(struct heap *heap, uint32_t path, enum entry_point entry,
                       uint16_t named_heap) {
    uint64_t hash = hash_mix(named_heap, path);
    INDEX_EACH (id, &heap->stack_by_path, hash) {
        const struct heap_stack *known = &heap->stacks.items[id];
        if (known->path == path && known->entry_point == entry && known->named_heap == named_heap)
            return id;
    }
    index_add(&heap->stack_by_path, hash, (uint32_t)heap->stacks.count);
    VEC_PUSH(heap->stacks, (struct heap_stack){.path = path,
                                               .entry_point = (uint8_t)entry,
                                               .named_heap = named_heap,
                                               .only_size_class = SIZE_CLASSES});
    return (uint32_t)heap->stacks.count - 1;
}

NOINLINE uint32_t heap_site(struct heap *heap, uint32_t thread, uint32_t path,
                            enum entry_point entry) {
    return sites_find_or_add(&heap->sites, &heap->clock, thread,
                             heap_stack_at(heap, path, entry, 0));
}

static INLINE struct counters *counters_to_change(const struct heap *heap,
                                                  struct heap_stack *stack) {
    if (stack->peak_serial != heap->peak_serial) {
        stack->peak_serial = heap->peak_serial;
        stack->at_peak = stack->now;
    }
    return &stack->now;
}

struct histogram heap_stack_histogram(struct arena *home, const struct heap_stack *stack) {
    int64_t allocated = stack->now.allocated_blocks, freed = allocated - stack->now.live_blocks;
    if (!stack->histogram) {
        uint64_t sizes = (uint64_t)(allocated != 0) << stack->only_size_class,
                 lifetimes = (uint64_t)(freed != 0) << SIZE_CLASSES;
        return (struct histogram){
            sizes | lifetimes, arena_copy(home, (int64_t[]){allocated, freed}, 2 * sizeof freed)};
    }
    int64_t counts[HISTOGRAM_CLASSES];
    memcpy(counts, stack->histogram, sizeof counts);
    for (unsigned i = SIZE_CLASSES + 1; i < HISTOGRAM_CLASSES; i++)
        freed -= counts[i];
    counts[SIZE_CLASSES] = freed;
    return histogram_of(home, counts);
}

static NOINLINE void start_histogram(struct heap *heap, struct heap_stack *stack) {
    stack->histogram = ARENA_NEW(&heap->arena, int64_t, HISTOGRAM_CLASSES);
    stack->histogram[stack->only_size_class] = stack->now.allocated_blocks;
}

static INLINE void count_size(struct heap *heap, struct heap_stack *stack, struct weight weight) {
    unsigned size_class = histogram_size_class(weight.size);
    if (UNLIKELY(!stack->histogram && size_class != stack->only_size_class)) {
        if (stack->now.allocated_blocks)
            start_histogram(heap, stack);
        stack->only_size_class = (uint8_t)size_class;
    }
    if (stack->histogram)
        stack->histogram[size_class] += weight.blocks;
}

static NOINLINE void count_lifetime(struct heap *heap, struct heap_stack *stack,
                                    int64_t lifetime_ms, int64_t blocks) {
    if (!stack->histogram)
        start_histogram(heap, stack);
    stack->histogram[histogram_lifetime_class(lifetime_ms)] += blocks;
}

static void log_event(struct heap *heap, struct event event) {
    const struct model_thread *thread = &heap->sites.threads.items[heap->current_thread];
    event.time_ms = heap->clock.now_ms;
    event.thread.tid = thread->tid;
    memcpy(event.thread.name, thread->name, sizeof event.thread.name);
    event_encode(heap->log, &event);
}

static NOINLINE void log_block(struct heap *heap, enum event_kind kind, uint64_t address,
                               struct block block, bool is_temporary) {
    struct weight weight = sampling_weight(&heap->sampling, block.size);
    unsigned lifetime_class = histogram_lifetime_class(heap->clock.now_ms - block.birth_ms);
    log_event(heap, (struct event){kind, is_temporary, (uint8_t)(lifetime_class - SIZE_CLASSES),
                                   heap->sites.list.items[block.site].stack, address, weight.size,
                                   weight.bytes, weight.blocks});
}

void heap_count_non_malloc(struct heap *heap, enum event_kind kind, uint64_t address, uint64_t size,
                           uint32_t stack) {
    struct counters *counters = counters_to_change(heap, &heap->stacks.items[stack]);
    int64_t sign = event_is_release(kind) ? -1 : 1;
    counters->non_malloc_bytes += sign * (int64_t)size;
    counters->non_malloc_blocks += heap->stacks.items[stack].named_heap ? sign : 0;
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
    count_size(heap, stack, weight);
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
    counters->temporary_blocks += is_temporary ? weight.blocks : 0;
    if (UNLIKELY(weight.variance))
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
        count_lifetime(heap, &heap->stacks.items[site->stack], lifetime_ms, weight.blocks);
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
    struct block block = {sampling_stored_size(&heap->sampling, size), heap->clock.now_ms, site_id};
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
        struct block block = {size, heap->clock.now_ms, site};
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
    VEC_EACH (block, *blocks) {
        block->size = sampling_true_size(&heap->sampling, block->size);
        block->origin = heap->sites.list.items[block->origin].stack;
    }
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
            ok &= (left->bytes -= weight.bytes) >= 0 && (left->blocks -= weight.blocks) >= 0;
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
    VEC_FREE(heap->clock.boundaries);
    live_table_release(&heap->live);
    VEC_FREE(heap->stacks);
    sites_release(&heap->sites);
    index_release(&heap->stack_by_path);
    arena_release(&heap->arena);
}
