/* Copying the whole heap would double it, and finding the block of each word would keep the process
 * stopped for seconds. So memory is read in windows, and of each only this is kept:
 *
 *     words:   0  0x55e0  17  0x7f30  0        bits: 0 1 0 1 0        values: 0x55e0 0x7f30
 *
 * Invariant: a word whose value is an address that the process has mapped is kept. A few others are
 * too. Nothing here knows of blocks, so they can be listed after the process runs again. */
#include "remote/pointer_map.h"

#include "base/cores.h"
#include "base/thread.h"
#include "remote/registers.h"
#include "remote/remote_memory.h"

#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

enum {
    WINDOW_WORDS = REMOTE_WINDOW_BYTES / 8,
    STORE_BYTES = 4 << 20,
    COPIER_LIMIT = 16,
    BYTES_WORTH_A_COPIER = 16 << 20,
    COPIER_STACK_BYTES = 256 << 10,
    COPIED_BYTES_PER_MS = 2 << 20, /* by one core, of a heap with a pointer in every block */
    /* Shared memory keeps its contents where it is not resident. Reading it makes it resident,
     * holes and all, so only this much of it is read that way. */
    SHARED_MEMORY_BUDGET = 16 << 20,
};

/* Windows are freed as the graph is built, and free would not give their memory back. */
struct store {
    size_t users, used_words;
    uint64_t words[];
};

/* An area, and the number of its first window among all that are to be read. */
struct task {
    const struct area *area;
    enum pages pages;
    uint64_t first_window;
    struct word_filters filters;
};

struct plan {
    const struct remote *remote;
    const struct layout *layout;
    int tid;
    struct store **spare_stores;
    size_t spare_count;
    VEC(struct task) tasks;
    uint64_t window_count, budget_bytes;
    struct mapped_addresses mapped;
    /* Relaxed: joining the threads orders all else. */
    _Atomic uint64_t next_window, store_count;
    _Atomic bool is_over_budget;
};

struct copier {
    struct plan *plan;
    pthread_t thread;
    struct pointer_map map;
    struct store *store;
    int starters_core; /* -1 for the first, which is no new thread */
    bool has_failed;
};

static size_t groups_in(const struct window *window) {
    return ((window->end - window->start) / 8 + 63) / 64;
}

static void leave_store(struct store *store) {
    if (store && !--store->users)
        munmap(store, STORE_BYTES);
}

/* With one user: whoever fills it. */
static struct store *new_store(bool is_one_of_many) {
    struct store *store =
        mmap(NULL, STORE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (store == MAP_FAILED)
        return NULL;
    if (is_one_of_many) /* page faults would be a third of the pause */
        madvise(store, STORE_BYTES, MADV_HUGEPAGE);
    store->users = 1;
    return store;
}

void pointer_map_prepare(struct pointer_map *map, uint64_t count) {
    while (map->spare_stores.count < count * 8 / STORE_BYTES) {
        struct store *store = new_store(true);
        if (!store)
            return;
        for (size_t at = 0; at < STORE_BYTES / 8 - 2; at += 4096 / 8)
            ((volatile uint64_t *)store->words)[at] = 0;
        VEC_PUSH(map->spare_stores, store);
    }
}

static bool make_room(struct copier *copier) {
    struct plan *plan = copier->plan;
    if (copier->store && (copier->store->used_words + 2 * WINDOW_WORDS) * 8 < STORE_BYTES)
        return true;
    bool is_first = !copier->store;
    leave_store(copier->store);
    uint64_t number = plan->store_count++;
    if (number < plan->spare_count)
        copier->store = plan->spare_stores[number];
    else if (number < plan->budget_bytes / STORE_BYTES)
        copier->store = new_store(!is_first);
    else
        copier->store = NULL;
    if (!copier->store)
        plan->is_over_budget = true;
    return copier->store;
}

/* It has no branch, as any share of the words may be pointers. */
static inline uint64_t bits_in_range(const uint64_t *words, uint64_t lowest, uint64_t range) {
    uint64_t bits = 0;
#pragma GCC unroll 64
    for (int i = 63; i >= 0; i--)
        bits += bits + (words[i] - lowest < range);
    return bits;
}

uint64_t pointer_map_keep_all(const struct mapped_addresses *mapped, uint64_t address,
                              const uint64_t *words) {
    (void)mapped, (void)address;
    return bits_in_range(words, 1, UINT64_MAX);
}

/* A signature in its high bits makes a return address look like no pointer. */
static uint64_t keep_signed_returns(const struct mapped_addresses *mapped, uint64_t address,
                                    const uint64_t *words) {
    (void)address;
    uint64_t bits = 0;
    for (int i = 0; i < 64; i++)
        if ((words[i] & processor.code_mask) - mapped->lowest < mapped->range)
            bits |= 1ULL << i;
    return bits;
}

static inline uint64_t apply_filters(const struct word_filters *filters,
                                     const struct mapped_addresses *mapped, uint64_t address,
                                     const uint64_t *words) {
    uint64_t bits = 0;
    for (size_t i = filters->count; i-- && bits != UINT64_MAX;)
        bits |= filters->items[i](mapped, address, words);
    return bits;
}

/* Keeps the words of a window that may be pointers, or that a filter wants. The length of `words`
 * is a multiple of 64. */
static void sift(struct pointer_map *map, struct store *store,
                 const struct mapped_addresses *mapped, const struct word_filters *filters,
                 struct window window, const uint64_t *words) {
    size_t groups = groups_in(&window);
    uint64_t *bits = store->words + store->used_words;
    uint64_t *values = bits + groups;
    uint64_t *to = values;
    for (size_t group = 0; group < groups; group++, words += 64) {
        uint64_t extra = apply_filters(filters, mapped, window.start + group * 64 * 8, words);
        if (extra == UINT64_MAX) {
            to = mempcpy(to, words, 64 * sizeof *words);
            bits[group] = extra;
            continue;
        }
        uint64_t kept = bits_in_range(words, mapped->lowest, mapped->range) | extra;
        /* No branch: each word is stored, and the next overwrites it unless it is kept. */
        for (uint64_t left = kept; left; left &= left - 1) {
            uint64_t word = words[__builtin_ctzll(left)];
            uint64_t bit = left & -left;
            *to = word;
            bool is_kept = granule_is_mapped(mapped, word) | ((extra & bit) != 0);
            to += is_kept;
            kept ^= is_kept ? 0 : bit;
        }
        bits[group] = kept;
    }
    if (to == values)
        return;
    window.bits = bits;
    window.store = store;
    store->users++;
    store->used_words += (size_t)(to - bits);
    map->count += (uint64_t)(to - values);
    VEC_PUSH(map->windows, window);
}

static void *copy_windows(void *argument) {
    struct copier *copier = argument;
    struct plan *plan = copier->plan;
    cores_avoid(copier->starters_core);
    struct remote_memory memory = remote_memory_open(plan->remote, plan->tid);
    const struct task *task = plan->tasks.items, *last = task + plan->tasks.count - 1;
    while (!plan->is_over_budget && !memory.has_failed) {
        uint64_t number = plan->next_window++;
        if (number >= plan->window_count)
            break;
        while (task < last && task[1].first_window <= number)
            task++;
        remote_memory_move(&memory,
                           task->area->start + (number - task->first_window) * REMOTE_WINDOW_BYTES,
                           task->area->end, task->pages);
        if (!memory.is_blank && make_room(copier))
            sift(&copier->map, copier->store, &plan->mapped, &task->filters,
                 (struct window){.start = memory.start,
                                 .end = memory.end,
                                 .is_of_file = task->area->use == USE_FILE},
                 memory.words);
    }
    copier->has_failed = memory.has_failed;
    remote_memory_close(&memory);
    return NULL;
}

static bool is_vast_reserve(const struct area *area) {
    return !area->is_accessible && area->end - area->start > 1U << 30;
}

static void plan_area(struct plan *plan, struct pointer_map *map, const struct area *area,
                      uint64_t *shared_bytes) {
    uint64_t bytes = remote_end_of_data(plan->remote, area->start, area->end) - area->start;
    uint64_t first = area->start >> GRANULE_BITS;
    for (uint64_t at = first; at <= area->end >> GRANULE_BITS && at - first < GRANULES; at++)
        plan->mapped.granules[at % GRANULES] = true;
    if (area->use == USE_TRACER || !bytes)
        return;
    enum pages pages = area->is_shared && area->is_writable ? PAGES_RESIDENT : PAGES_WRITTEN;
    if (area->is_shared_memory && *shared_bytes + bytes <= SHARED_MEMORY_BUDGET) {
        *shared_bytes += bytes;
        pages = PAGES_ALL;
    } else if (area->is_shared_memory) {
        map->partly_read_bytes += bytes;
    }
    struct task task = {.area = area, .pages = pages, .first_window = plan->window_count};
    if (map->choose_filters)
        task.filters = map->choose_filters(plan->remote, plan->layout, area);
    if (map->common_filter && task.filters.count < WORD_FILTER_LIMIT)
        task.filters.items[task.filters.count++] = map->common_filter;
    bool may_have_signatures = area->use == USE_STACK && processor.code_mask != UINT64_MAX;
    if (may_have_signatures && task.filters.count < WORD_FILTER_LIMIT)
        task.filters.items[task.filters.count++] = keep_signed_returns;
    VEC_PUSH(plan->tasks, task);
    plan->window_count += (bytes + REMOTE_WINDOW_BYTES - 1) / REMOTE_WINDOW_BYTES;
}

static int core_count(void) {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores))
        return COPIER_LIMIT;
    int count = CPU_COUNT(&cores);
    return MIN(count, COPIER_LIMIT);
}

int64_t pointer_map_expected_ms(int64_t rss_bytes) {
    enum { CORES_THAT_FILL_THE_BUS = 4 };
    int cores = core_count();
    return rss_bytes / COPIED_BYTES_PER_MS / MIN(cores, CORES_THAT_FILL_THE_BUS);
}

static int by_start(const void *left, const void *right) {
    return ORDER(((const struct window *)left)->start, ((const struct window *)right)->start);
}

/* False if the memory could not be read. */
static bool run_copiers(struct plan *plan, struct pointer_map *map) {
    struct copier copiers[COPIER_LIMIT] = {{.plan = plan, .starters_core = -1}};
    int64_t rss_bytes = 0, virtual_bytes;
    remote_read_sizes(plan->remote, &rss_bytes, &virtual_bytes);
    int count = 1;
    for (int cores = core_count(); count < cores && count <= rss_bytes / BYTES_WORTH_A_COPIER;
         count++) {
        copiers[count] = (struct copier){.plan = plan, .starters_core = sched_getcpu()};
        if (!thread_start(&copiers[count].thread, COPIER_STACK_BYTES, copy_windows,
                          &copiers[count]))
            break;
    }
    copy_windows(copiers);
    bool ok = true;
    for (struct copier *copier = copiers; copier < copiers + count; copier++) {
        if (copier != copiers)
            pthread_join(copier->thread, NULL);
        ok &= !copier->has_failed;
        leave_store(copier->store);
        map->count += copier->map.count;
        VEC_EACH (window, copier->map.windows)
            VEC_PUSH(map->windows, *window);
        VEC_FREE(copier->map.windows);
    }
    VEC_SORT(map->windows, by_start);
    return ok;
}

bool pointer_map_copy(struct pointer_map *map, const struct remote *remote, int tid,
                      const struct layout *layout, uint64_t budget_bytes, struct error *err) {
    struct plan *plan = must_calloc(1, sizeof *plan);
    *plan = (struct plan){.remote = remote,
                          .layout = layout,
                          .tid = tid,
                          .spare_stores = map->spare_stores.items,
                          .spare_count = map->spare_stores.count,
                          .budget_bytes = budget_bytes};
    uint64_t shared_bytes = 0;
    VEC_EACH (area, *layout) {
        plan->mapped.lowest = layout->items[0].start;
        plan->mapped.range = area->end - plan->mapped.lowest;
        if (!is_vast_reserve(area))
            plan_area(plan, map, area, &shared_bytes);
    }
    bool ok = true;
    if (!plan->tasks.count || !run_copiers(plan, map)) {
        ok = error_set(err, "its memory cannot be read: it has ended, or a sandbox forbids it");
    } else if (plan->is_over_budget) {
        ok = error_set(err, "its pointers need more memory than is left under the limit");
        err->kind = ERROR_NO_ROOM;
    }
    for (size_t i = plan->store_count; i < plan->spare_count; i++)
        leave_store(plan->spare_stores[i]);
    VEC_FREE(map->spare_stores);
    VEC_FREE(plan->tasks);
    free(plan);
    return ok;
}

void pointer_map_add(struct pointer_map *map, uint64_t start, const uint64_t *words, size_t count) {
    struct plan *plan = must_calloc(1, sizeof *plan);
    *plan = (struct plan){.budget_bytes = UINT64_MAX, .mapped = {.lowest = 1, .range = UINT64_MAX}};
    memset(plan->mapped.granules, true, sizeof plan->mapped.granules);
    struct copier copier = {.plan = plan};
    uint64_t *padded = must_calloc(WINDOW_WORDS, sizeof *padded);
    for (size_t at = 0; at < count && make_room(&copier); at += WINDOW_WORDS) {
        size_t part = MIN(count - at, WINDOW_WORDS);
        memset(mempcpy(padded, words + at, part * 8), 0, (WINDOW_WORDS - part) * 8);
        struct word_filters filters = {.items = {map->common_filter},
                                       .count = !!map->common_filter};
        sift(map, copier.store, &plan->mapped, &filters,
             (struct window){.start = start + at * 8, .end = start + (at + part) * 8}, padded);
    }
    leave_store(copier.store);
    free(padded);
    free(plan);
}

void pointer_map_drop(struct window *window) {
    leave_store(window->store);
    window->store = NULL;
    window->start = window->end;
}

void pointer_map_release(struct pointer_map *map) {
    VEC_EACH (window, map->windows)
        pointer_map_drop(window);
    VEC_FREE(map->windows);
    VEC_EACH (store, map->spare_stores)
        leave_store(*store);
    VEC_FREE(map->spare_stores);
}

struct pointer_cursor pointer_map_seek(const struct pointer_map *map, uint64_t address) {
    if (!map->windows.count)
        return (struct pointer_cursor){0};
    const struct window *window = map->windows.items, *end = window + map->windows.count;
    for (size_t left = map->windows.count; left > 1; left -= left / 2)
        window += window[left / 2 - 1].end <= address ? left / 2 : 0;
    while (window < end && (window->end <= address || window->start == window->end))
        window++;
    struct pointer_cursor cursor = {.window = window, .end = end};
    if (window == end)
        return cursor;
    size_t word = address > window->start ? (address - window->start) / 8 : 0;
    cursor.next = window->bits + groups_in(window);
    for (; cursor.group < word / 64; cursor.group++)
        cursor.next += __builtin_popcountll(window->bits[cursor.group]);
    cursor.left = window->bits[cursor.group] & -(1ULL << word % 64);
    cursor.next += __builtin_popcountll(window->bits[cursor.group] ^ cursor.left);
    return cursor;
}

bool pointer_cursor_refill(struct pointer_cursor *cursor) {
    while (!cursor->left && cursor->window != cursor->end) {
        if (++cursor->group >= groups_in(cursor->window)) {
            cursor->group = 0;
            if (++cursor->window == cursor->end || !groups_in(cursor->window))
                continue;
            cursor->next = cursor->window->bits + groups_in(cursor->window);
        }
        cursor->left = cursor->window->bits[cursor->group];
    }
    return cursor->left;
}

uint64_t pointer_map_read(const struct pointer_map *map, uint64_t address) {
    struct pointer_cursor cursor = pointer_map_seek(map, address);
    return pointer_cursor_next(&cursor) && cursor.address == address ? cursor.value : 0;
}
