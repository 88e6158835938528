/* An arena has the same end in every version, though its start has changed several times:
 *
 *     lock, flags, fast bins (none from 2.43) | top, remainder | 127 bins | map | next arena | ...
 *
 * An empty bin is two pointers to 16 bytes before itself, and the last bin is never used. So where
 * a module's data has such a pair, followed by a `next` that leads round a ring and back to just
 * before the bins, it is the main arena, and the ring has the others.
 *
 * Invariant: every word is read from the pointer map, so a wild pointer reads as 0, and every list
 * is followed only so far. */
#include "heaps/glibc/arenas.h"

#include "heaps/glibc/chunks.h"
#include "remote/glibc_threads.h"

#include <sys/param.h>

enum {
    /* From the bins' start. Before 2.23 an arena lacks one word after `next`, but in Red
       Hat's 2.17. */
    TOP_AT = -16,
    LAST_BIN_AT = 2016,
    NEXT_AT = 2048,
    END_AT = 2088,
    SHORTEST_START_BYTES = 24, /* of an arena, before its bins */
    LONGEST_START_BYTES = 256,
    FAST_BINS = 10,
    ARENA_LIMIT = 1 << 14,
    TLS_REACH_BYTES = 1 << 20, /* of libc's thread-local variables from the thread pointer */
    LIBC_TLS_BYTES = 256,
    SMALL_CACHE_BINS = 64, /* have one size each; the later ones have ranges */
    LARGE_CACHED_LEAST_BYTES = 1024,
    CACHE_SLOT_REACH_BYTES = 64, /* from the arena's; it is 48 in 2.43 */
    CACHE_LEAST_BYTES = 0x200,   /* of any layout, known or not */
};

/* A thread's cache is a count for each bin, and then the bins. */
static const struct cache_layout {
    uint64_t chunk_bytes, bins_at, bin_count;
} cache_layouts[] = {
    {.chunk_bytes = 0x250, .bins_at = 64, .bin_count = 64},  /* 2.26 to 2.29 */
    {.chunk_bytes = 0x290, .bins_at = 128, .bin_count = 64}, /* 2.30 to 2.41 */
    {.chunk_bytes = 0x300, .bins_at = 152, .bin_count = 76}, /* from 2.42 */
};

static bool is_in_heap_header(const struct pointer_map *memory, uint64_t arena) {
    uint64_t heap = arena & -(uint64_t)GLIBC_HEAP_BYTES;
    return glibc_may_be_other_arena(arena) &&
           pointer_map_read(memory, heap + GLIBC_HEAP_ARENA) == arena;
}

/* `start_bytes` is how far the bins are into an arena. `*budget` is the arenas that may yet be
 * read. */
static bool add_ring(const struct pointer_map *memory, uint64_t bins, uint64_t start_bytes,
                     size_t *budget, struct glibc_arenas *arenas) {
    size_t count = arenas->count;
    for (uint64_t main = bins - start_bytes, at = main; *budget; --*budget) {
        VEC_PUSH(*arenas,
                 (struct glibc_arena){.address = at,
                                      .bins = at + start_bytes,
                                      .top = pointer_map_read(memory, at + start_bytes + TOP_AT),
                                      .is_main = at == main});
        at = pointer_map_read(memory, at + start_bytes + NEXT_AT);
        if (at == main)
            return true;
        if (!is_in_heap_header(memory, at))
            break;
    }
    arenas->count = count;
    return false;
}

struct glibc_arenas glibc_arenas_find(const struct stopped_process *process) {
    const struct pointer_map *memory = &process->pointers;
    struct glibc_arenas arenas = {0};
    size_t budget = ARENA_LIMIT;
    VEC_EACH (area, process->layout) {
        if (area->use != USE_FILE || !area->is_writable)
            continue;
        for (struct pointer_cursor at = pointer_map_seek(memory, area->start);
             pointer_cursor_next(&at) && at.address < area->end;) {
            if (at.value != at.address - GLIBC_CHUNK_HEADER_BYTES ||
                pointer_map_read(memory, at.address + 8) != at.value)
                continue;
            uint64_t bins = at.address - LAST_BIN_AT;
            uint64_t next = pointer_map_read(memory, bins + NEXT_AT);
            if (bins - next > LONGEST_START_BYTES && !is_in_heap_header(memory, next))
                continue;
            for (uint64_t start_bytes = SHORTEST_START_BYTES; start_bytes <= LONGEST_START_BYTES;
                 start_bytes += 8)
                if (add_ring(memory, bins, start_bytes, &budget, &arenas))
                    break;
        }
    }
    return arenas;
}

static uint64_t align_chunk(uint64_t address) {
    return (address + GLIBC_CHUNK_HEADER_BYTES - 1) & -(uint64_t)GLIBC_CHUNK_HEADER_BYTES;
}

/* The arena ends with what it has from the system, and the most that it has had. The word before
 * those counts threads, and is far smaller than a heap. */
uint64_t glibc_arena_first_main_chunk(const struct pointer_map *memory,
                                      const struct glibc_arena *arena) {
    enum { SMALLEST_HEAP_BYTES = 4096 };
    uint64_t most = pointer_map_read(memory, arena->bins + END_AT - 16);
    uint64_t older = pointer_map_read(memory, arena->bins + END_AT - 24);
    uint64_t top_bytes = glibc_chunk_bytes(pointer_map_read(memory, arena->top + 8));
    uint64_t bytes = most;
    if (older >= top_bytes && older >= SMALLEST_HEAP_BYTES && older <= most)
        bytes = older;
    if (!bytes)
        return 0;
    return align_chunk(arena->top + top_bytes - bytes);
}

uint64_t glibc_arena_first_chunk(const struct glibc_arena *arena) {
    return align_chunk(arena->bins + END_AT);
}

struct lister {
    const struct pointer_map *memory;
    struct address_list *chunks;
    bool is_masked;
    uint64_t budget; /* of links, so that a loop ends */
};

/* `link` points that far `into` the first chunk. False at a chunk whose size is out of range. */
static bool add_list(struct lister *lister, uint64_t link, uint64_t into, uint64_t least_bytes,
                     uint64_t most_bytes) {
    for (; link; lister->budget--) {
        uint64_t chunk = link - into;
        uint64_t block = chunk + GLIBC_CHUNK_HEADER_BYTES;
        uint64_t bytes = glibc_chunk_bytes(pointer_map_read(lister->memory, chunk + 8));
        if (!lister->budget || chunk % GLIBC_CHUNK_HEADER_BYTES || bytes < least_bytes ||
            bytes > most_bytes)
            return false;
        VEC_PUSH(*lister->chunks, chunk);
        link = pointer_map_read(lister->memory, block);
        if (lister->is_masked)
            link = glibc_unmask(block, link);
    }
    return true;
}

static bool add_fast_bins(struct lister *lister, const struct glibc_arena *arena) {
    uint64_t first = arena->bins + TOP_AT - FAST_BINS * sizeof first;
    bool ok = true;
    for (uint64_t i = 0; first > arena->address && i < FAST_BINS; i++) {
        uint64_t bytes = GLIBC_SMALLEST_CHUNK_BYTES + i * GLIBC_CHUNK_HEADER_BYTES;
        ok &= add_list(lister, pointer_map_read(lister->memory, first + i * 8), 0, bytes, bytes);
    }
    return ok;
}

static uint64_t chunk_bytes_of(const struct pointer_map *memory, uint64_t block) {
    if (block % GLIBC_CHUNK_HEADER_BYTES)
        return 0;
    uint64_t word = pointer_map_read(memory, block - 8);
    if (!glibc_may_be_size(word))
        return 0;
    return glibc_chunk_bytes(word);
}

/* Its chunk keeps what was left of the free one that it was cut from, if that makes no chunk. */
static const struct cache_layout *layout_of_cache(const struct pointer_map *memory,
                                                  uint64_t cache) {
    uint64_t bytes = chunk_bytes_of(memory, cache);
    for (size_t i = 0; i < COUNT_OF(cache_layouts); i++)
        if (bytes - cache_layouts[i].chunk_bytes <= GLIBC_SMALLEST_CHUNK_BYTES)
            return &cache_layouts[i];
    return NULL;
}

static bool add_cache(struct lister *lister, uint64_t cache) {
    const struct cache_layout *layout = layout_of_cache(lister->memory, cache);
    if (!layout)
        return false;
    VEC_PUSH(*lister->chunks, cache - GLIBC_CHUNK_HEADER_BYTES);
    bool ok = true;
    for (uint64_t i = 0; i < layout->bin_count; i++) {
        uint64_t bytes = GLIBC_SMALLEST_CHUNK_BYTES + i * GLIBC_CHUNK_HEADER_BYTES;
        uint64_t link = pointer_map_read(lister->memory, cache + layout->bins_at + i * 8);
        if (i < SMALL_CACHE_BINS)
            ok &= add_list(lister, link, GLIBC_CHUNK_HEADER_BYTES, bytes, bytes);
        else
            ok &= add_list(lister, link, GLIBC_CHUNK_HEADER_BYTES, LARGE_CACHED_LEAST_BYTES,
                           UINT64_MAX);
    }
    return ok;
}

static bool is_arena(const struct glibc_arenas *arenas, uint64_t value) {
    if (value != arenas->items[0].address &&
        value % GLIBC_HEAP_BYTES > GLIBC_LARGEST_HEAP_HEADER_BYTES)
        return false;
    VEC_EACH (arena, *arenas)
        if (arena->address == value)
            return true;
    return false;
}

static uint64_t distance(uint64_t a, uint64_t b) {
    return a > b ? a - b : b - a;
}

/* Where libc's thread-local variables have the thread's arena, or 0. Further from the thread
 * pointer is the stack, which may have stale copies. */
static uint64_t find_arena_slot(const struct stopped_process *process,
                                const struct glibc_arenas *arenas, uint64_t thread_pointer) {
    const struct area *area = layout_find(&process->layout, thread_pointer);
    if (!area || !arenas->count)
        return 0;
    uint64_t start = thread_pointer;
    if (processor.has_tls_below)
        start -= TLS_REACH_BYTES;
    uint64_t end = start + TLS_REACH_BYTES;
    uint64_t slot = 0;
    for (struct pointer_cursor at = pointer_map_seek(&process->pointers, MAX(start, area->start));
         pointer_cursor_next(&at) && at.address < end;)
        if (is_arena(arenas, at.value) &&
            distance(at.address, thread_pointer) < distance(slot, thread_pointer))
            slot = at.address;
    return slot;
}

/* The pointer to a thread's cache, if it has one, is beside that to its arena. What stands just
 * there and is as large as a cache is listed even if its layout is not known, so that this is
 * noticed. */
static void add_cache_near(const struct pointer_map *memory, uint64_t arena_slot,
                           struct address_list *caches) {
    uint64_t place = 0, cache = 0, stranger = 0;
    for (struct pointer_cursor at = pointer_map_seek(memory, arena_slot - LIBC_TLS_BYTES);
         pointer_cursor_next(&at) && at.address < arena_slot + LIBC_TLS_BYTES;) {
        uint64_t reach = distance(at.address, arena_slot);
        if (reach < distance(place, arena_slot) && layout_of_cache(memory, at.value)) {
            place = at.address;
            cache = at.value;
        } else if (reach && reach <= CACHE_SLOT_REACH_BYTES &&
                   chunk_bytes_of(memory, at.value) >= CACHE_LEAST_BYTES) {
            stranger = at.value;
        }
    }
    if (cache)
        VEC_PUSH(*caches, cache);
    else if (stranger)
        VEC_PUSH(*caches, stranger);
}

static bool is_of_live_thread(const struct stopped_process *process, uint64_t thread_pointer) {
    VEC_EACH (thread, process->threads)
        if (thread->registers.thread_pointer == thread_pointer)
            return true;
    return false;
}

/* A forked child still has the stacks and caches of its parent's other threads. A thread that has
 * ended has cleared its arena's slot, which is as far from the thread pointer in every thread. */
static struct address_list find_caches(const struct stopped_process *process,
                                       const struct glibc_arenas *arenas) {
    const struct pointer_map *memory = &process->pointers;
    struct address_list caches = {0};
    uint64_t offset = 0;
    VEC_EACH (thread, process->threads) {
        uint64_t pointer = thread->registers.thread_pointer;
        uint64_t slot = find_arena_slot(process, arenas, pointer);
        if (!slot)
            continue;
        add_cache_near(memory, slot, &caches);
        if (!offset || distance(slot, pointer) < distance(pointer + offset, pointer))
            offset = slot - pointer;
    }
    VEC_EACH (area, process->layout) {
        if (!offset || area->use != USE_STACK)
            continue;
        uint64_t descriptor = glibc_find_control_block(memory, area->end);
        uint64_t pointer = descriptor - (uint64_t)processor.descriptor_offset;
        if (!descriptor || is_of_live_thread(process, pointer))
            continue;
        if (is_arena(arenas, pointer_map_read(memory, pointer + offset)))
            add_cache_near(memory, pointer + offset, &caches);
    }
    return caches;
}

static bool add_all(struct lister lister, const struct glibc_arenas *arenas,
                    const struct address_list *caches) {
    bool ok = true;
    VEC_EACH (arena, *arenas)
        ok &= add_fast_bins(&lister, arena);
    VEC_EACH (cache, *caches)
        ok &= add_cache(&lister, *cache);
    return ok;
}

static int in_order(const void *left, const void *right) {
    return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* A list that is read in the wrong way breaks at its first link, so both ways can be tried. */
bool glibc_arenas_list_cached(const struct stopped_process *process,
                              const struct glibc_arenas *arenas, struct address_list *chunks) {
    const struct pointer_map *memory = &process->pointers;
    struct address_list caches = find_caches(process, arenas);
    struct address_list plain = {0};
    struct lister as_masked = {
        .memory = memory, .chunks = chunks, .is_masked = true, .budget = memory->count};
    struct lister as_plain = {.memory = memory, .chunks = &plain, .budget = memory->count};
    bool ok = add_all(as_masked, arenas, &caches);
    if (!ok)
        ok = add_all(as_plain, arenas, &caches);
    if (plain.count > chunks->count) {
        VEC_FREE(*chunks);
        *chunks = plain;
    } else {
        VEC_FREE(plain);
    }
    VEC_SORT(*chunks, in_order);
    VEC_FREE(caches);
    return ok;
}
