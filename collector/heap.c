#include "collector/heap.h"
#include "collector/events.h"

#include <math.h>
#include <string.h>

enum { BIN_MS = 100 };

struct heap heap;

void heap_set_time(int64_t now_ms) {
    if (now_ms > heap.now_ms)
        heap.now_ms = now_ms;
    if (heap.now_ms - heap.bin_start_ms >= BIN_MS)
        heap.bin_start_ms = heap.now_ms;
}

int64_t heap_cut(bool is_kept) {
    if (is_kept)
        VEC_PUSH(heap.cuts, heap.now_ms);
    heap.bin_start_ms = ++heap.now_ms;
    return heap.now_ms - 1;
}

void heap_forget_cut(int64_t time_ms) {
    size_t kept = 0;
    VEC_EACH (cut, heap.cuts)
        if (*cut != time_ms)
            heap.cuts.items[kept++] = *cut;
    heap.cuts.count = kept;
}

void heap_restart_peak(void) {
    heap.peak_bytes = heap.live_bytes;
    heap.peak_ms = heap.now_ms;
    heap.peak_serial++;
}

uint32_t heap_add_thread(void) {
    VEC_PUSH(heap.threads, (struct heap_thread){0});
    return (uint32_t)heap.threads.count - 1;
}

static uint32_t ended_threads_named_as(uint32_t thread) {
    uint64_t hash = hash_text(heap.threads.items[thread].name);
    INDEX_EACH (id, &heap.ended_thread_by_name, hash)
        if (!strcmp(heap.threads.items[id].name, heap.threads.items[thread].name))
            return id;
    uint32_t id = heap_add_thread();
    memcpy(heap.threads.items[id].name, heap.threads.items[thread].name, THREAD_NAME_BYTES);
    index_add(&heap.ended_thread_by_name, hash, id);
    return id;
}

static NOINLINE bool drop_site_if_empty(uint32_t id) {
    if (!ages_are_empty(&heap.sites.items[id].ages))
        return false;
    ages_release(&heap.sites.items[id].ages);
    VEC_PUSH(heap.spare_sites, id);
    return true;
}

static void park(uint32_t id, uint32_t ended_threads) {
    struct site *site = &heap.sites.items[id];
    uint32_t *first = &heap.stacks.items[site->stack].first_parked;
    site->thread = ended_threads;
    site->next_parked = SITE_RETIRED;
    if (site->adopted_after_ms >= 0 && site->earlier_threads != ended_threads)
        return; /* it has no room for a third name */
    site->next_parked = *first;
    *first = id + 1;
}

/* A parked site whose blocks can be told from later ones by their birth; from 1, or 0. */
static uint32_t adopt(uint32_t stack, uint32_t thread) {
    for (uint32_t *link = &heap.stacks.items[stack].first_parked, id; (id = *link);) {
        struct site *site = &heap.sites.items[id - 1];
        if (site->ages.newest.last_ms < heap.now_ms) {
            *link = site->next_parked;
            *site = (struct site){site->ages, stack, thread, heap.now_ms - 1, site->thread, 0};
            ages_roll(&site->ages, heap.now_ms, &heap.cuts, site->adopted_after_ms);
            return id;
        }
        link = &site->next_parked;
    }
    return 0;
}

static uint32_t new_site(uint32_t stack, uint32_t thread) {
    uint32_t id = adopt(stack, thread);
    if (id)
        return id - 1;
    id = heap.spare_sites.count ? heap.spare_sites.items[--heap.spare_sites.count]
                                : (uint32_t)heap.sites.count++;
    VEC_RESERVE(heap.sites, heap.sites.count);
    heap.sites.items[id] = (struct site){.ages.newest.first_ms = heap.now_ms,
                                         .stack = stack,
                                         .thread = thread,
                                         .adopted_after_ms = -1};
    return id;
}

void heap_end_thread(uint32_t thread) {
    for (size_t i = 0; i < heap.threads.items[thread].sites.count; i++) {
        uint32_t id = heap.threads.items[thread].sites.items[i];
        if (!drop_site_if_empty(id))
            park(id, ended_threads_named_as(thread));
    }
    heap.threads.items[thread].sites.count = 0;
    index_release(&heap.threads.items[thread].site_by_stack);
}

uint32_t heap_stack_at(uint32_t path, uint16_t named_heap) {
    uint64_t hash = hash_mix(named_heap, path);
    INDEX_EACH (id, &heap.stack_by_path, hash)
        if (heap.stacks.items[id].path == path && heap.stacks.items[id].named_heap == named_heap)
            return id;
    index_add(&heap.stack_by_path, hash, (uint32_t)heap.stacks.count);
    VEC_PUSH(heap.stacks, (struct heap_stack){.path = path,
                                              .named_heap = named_heap,
                                              .only_size_class = SIZE_CLASSES});
    return (uint32_t)heap.stacks.count - 1;
}

NOINLINE uint32_t heap_site(uint32_t thread, uint32_t path) {
    struct heap_thread *owner = &heap.threads.items[thread];
    uint32_t stack = heap_stack_at(path, 0);
    uint64_t hash = hash_mix(0, stack);
    INDEX_EACH (id, &owner->site_by_stack, hash)
        if (heap.sites.items[id].stack == stack)
            return id;
    uint32_t id = new_site(stack, thread);
    index_add(&owner->site_by_stack, hash, id);
    VEC_PUSH(owner->sites, id);
    return id;
}

/* The exact peak costs O(1): a stack saves its figures on its first change after each new one. */
static INLINE struct tally *tally_to_change(struct heap_stack *stack) {
    if (stack->peak_serial != heap.peak_serial) {
        stack->peak_serial = heap.peak_serial;
        stack->at_peak = stack->now;
    }
    return &stack->now;
}

void heap_count_apart(uint32_t stack, int64_t bytes, int64_t blocks) {
    struct tally *tally = tally_to_change(&heap.stacks.items[stack]);
    tally->apart_bytes += bytes;
    tally->apart_blocks += blocks;
}

struct histogram heap_stack_histogram(struct arena *home, const struct heap_stack *stack) {
    int64_t allocated = stack->now.allocated_blocks, freed = allocated - stack->now.live_blocks;
    if (!stack->histogram)
        return (struct histogram){
            (uint64_t)(allocated != 0) << stack->only_size_class | (uint64_t)(freed != 0)
                                                                       << SIZE_CLASSES,
            arena_copy(home, (int64_t[]){allocated, freed}, 2 * sizeof freed)};
    int64_t counts[HISTOGRAM_CLASSES];
    memcpy(counts, stack->histogram, sizeof counts);
    for (unsigned class = SIZE_CLASSES + 1; class < HISTOGRAM_CLASSES; class ++)
        freed -= counts[class];
    counts[SIZE_CLASSES] = freed;
    return histogram_of(home, counts);
}

static NOINLINE void start_histogram(struct heap_stack *stack) {
    stack->histogram = ARENA_NEW(&heap.arena, int64_t, HISTOGRAM_CLASSES);
    stack->histogram[stack->only_size_class] = stack->now.allocated_blocks;
}

static INLINE void count_size(struct heap_stack *stack, unsigned class, int64_t blocks) {
    if (UNLIKELY(!stack->histogram && class != stack->only_size_class)) {
        if (stack->now.allocated_blocks)
            start_histogram(stack);
        stack->only_size_class = (uint8_t) class;
    }
    if (stack->histogram)
        stack->histogram[class] += blocks;
}

static NOINLINE void count_lifetime(struct heap_stack *stack, int64_t lifetime_ms, int64_t blocks) {
    if (!stack->histogram)
        start_histogram(stack);
    stack->histogram[histogram_lifetime_class(lifetime_ms)] += blocks;
}

/* What one recorded block stands for. */
struct weight {
    uint64_t size;
    int64_t bytes, blocks;
    double variance;
};

static double chance_of(uint64_t size) {
    return -expm1(-(double)(size + 1) / heap.sample_bytes);
}

/* A sample stands for 1/chance blocks, rounded up or down at random so as to be right on average.
 * Its free must take away the same, so the choice is kept in the low bit of its stored size. */
static COLD uint64_t stored_size_of_sample(uint64_t size) {
    static uint64_t count;
    double blocks = 1 / chance_of(size), luck = (double)(hash_mix(++count, size) >> 11) * 0x1p-53;
    return size << 1 | (luck < blocks - floor(blocks));
}

static COLD NOINLINE struct weight weight_of_sample(uint64_t stored_size) {
    double chance = chance_of(stored_size >> 1), bytes = (double)(stored_size >> 1) / chance;
    return (struct weight){stored_size >> 1, llround(bytes),
                           (int64_t)(1 / chance) + (int64_t)(stored_size & 1),
                           bytes * bytes * (1 - chance)};
}

static INLINE struct weight weight_of(uint64_t stored_size) {
    return LIKELY(!heap.sample_bytes) ? (struct weight){stored_size, (int64_t)stored_size, 1, 0}
                                      : weight_of_sample(stored_size);
}

static NOINLINE void log_event(enum event_kind kind, uint64_t address, uint64_t stored_size,
                               const struct site *site, int64_t lifetime_ms, bool is_temporary) {
    struct weight weight = weight_of(stored_size);
    events_add((struct event){kind, is_temporary,
                              (uint8_t)(histogram_lifetime_class(lifetime_ms) - SIZE_CLASSES),
                              site->stack, address, weight.size, weight.bytes, weight.blocks});
}

static INLINE void tally_alloc(struct tally *tally, struct weight weight) {
    tally->live_bytes += weight.bytes;
    tally->live_blocks += weight.blocks;
    tally->allocated_bytes += weight.bytes;
    tally->allocated_blocks += weight.blocks;
}

static INLINE void count_alloc(const struct site *site, struct weight weight) {
    struct heap_stack *stack = &heap.stacks.items[site->stack];
    count_size(stack, histogram_size_class(weight.size), weight.blocks);
    struct tally *tally = tally_to_change(stack);
    tally_alloc(tally, weight);
    if (UNLIKELY(weight.variance))
        tally->variance += weight.variance;
    heap.live_bytes += weight.bytes;
    heap.allocated_bytes += weight.bytes;
    heap.allocated_blocks += weight.blocks;
    if (heap.live_bytes > heap.peak_bytes)
        heap_restart_peak();
}

static INLINE void count_free(const struct site *site, struct weight weight, bool is_temporary) {
    struct tally *tally = tally_to_change(&heap.stacks.items[site->stack]);
    tally->live_bytes -= weight.bytes;
    tally->live_blocks -= weight.blocks;
    tally->temporary_blocks += is_temporary ? weight.blocks : 0;
    if (UNLIKELY(weight.variance))
        tally->variance -= weight.variance;
    heap.live_bytes -= weight.bytes;
}

void heap_count_free(uint64_t address, struct block block, bool is_temporary) {
    struct site *site = &heap.sites.items[block.site];
    if (UNLIKELY(heap.logs_events))
        log_event(EVENT_FREE, address, block.size, site, heap.now_ms - block.birth_ms,
                  is_temporary);
    struct weight weight = weight_of(block.size);
    count_free(site, weight, is_temporary);
    if (heap.now_ms - block.birth_ms >= SHORTEST_LIFETIME_MS)
        count_lifetime(&heap.stacks.items[site->stack], heap.now_ms - block.birth_ms,
                       weight.blocks);
    struct bin *bin = ages_find(&site->ages, block.birth_ms);
    bin->bytes -= weight.bytes;
    bin->blocks -= weight.blocks;
    if (UNLIKELY(site->next_parked == SITE_RETIRED) && !bin->blocks)
        drop_site_if_empty(block.site);
}

static COLD NOINLINE void count_unseen_free(uint64_t address, const struct block *block) {
    heap.unseen_frees++;
    heap_count_free(address, *block, false);
}

void heap_reattach(uint64_t address, struct block block) {
    struct block replaced;
    if (UNLIKELY(live_table_add(&heap.live, 0, address, block, &replaced)))
        count_unseen_free(address, &replaced);
}

void heap_alloc(uint64_t address, uint64_t size, uint32_t site_id) {
    size = LIKELY(!heap.sample_bytes) ? size : stored_size_of_sample(size);
    heap_reattach(address, (struct block){size, heap.now_ms, site_id});
    struct site *site = &heap.sites.items[site_id];
    struct weight weight = weight_of(size);
    count_alloc(site, weight);
    if (UNLIKELY(heap.logs_events))
        log_event(EVENT_ALLOC, address, size, site, 0, false);
    if (UNLIKELY(site->ages.newest.first_ms < heap.bin_start_ms))
        ages_roll(&site->ages, heap.now_ms, &heap.cuts, site->adopted_after_ms);
    site->ages.newest.last_ms = heap.now_ms;
    site->ages.newest.bytes += weight.bytes;
    site->ages.newest.blocks += weight.blocks;
}

void heap_alloc_and_free(uint64_t address, uint64_t size, uint32_t site) {
    size = LIKELY(!heap.sample_bytes) ? size : stored_size_of_sample(size);
    if (UNLIKELY(heap.logs_events)) {
        log_event(EVENT_ALLOC, address, size, &heap.sites.items[site], 0, false);
        log_event(EVENT_FREE, address, size, &heap.sites.items[site], 0, true);
    }
    struct weight weight = weight_of(size);
    count_alloc(&heap.sites.items[site], weight);
    count_free(&heap.sites.items[site], weight, true);
}

bool heap_detach(uint64_t address, struct block *block) {
    bool known = live_table_remove(&heap.live, 0, address, block);
    if (UNLIKELY(!known))
        heap.unknown_frees++;
    return known;
}
