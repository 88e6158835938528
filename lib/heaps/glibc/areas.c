#include "heaps/glibc/areas.h"

#include "base/alloc.h"
#include "heaps/glibc/chunks.h"
#include "remote/remote_memory.h"

#include <unistd.h>

/* The writable bytes of the arena's heap that starts there, or 0. A program's own data may have the
 * look of a header, but not an arena whose first heap agrees. */
static uint64_t heap_bytes_at(const struct remote_memory *memory, uint64_t address) {
    uint64_t words[GLIBC_HEAP_WRITABLE / 8 + 1], confirmed;
    if (!remote_memory_read_if_written(memory, address, words, sizeof words))
        return 0;
    uint64_t arena = words[GLIBC_HEAP_ARENA / 8];
    uint64_t bytes = words[GLIBC_HEAP_WRITABLE / 8];
    uint64_t size = words[GLIBC_HEAP_SIZE / 8];
    if (!glibc_may_be_other_arena(arena) || words[GLIBC_HEAP_PREVIOUS / 8] % GLIBC_HEAP_BYTES)
        return 0;
    if (!size || size > bytes || bytes > GLIBC_HEAP_BYTES || bytes % (uint64_t)getpagesize())
        return 0;
    uint64_t first_heap = arena & -(uint64_t)GLIBC_HEAP_BYTES;
    if (!remote_memory_read_if_written(memory, first_heap + GLIBC_HEAP_ARENA, &confirmed,
                                       sizeof confirmed))
        return 0;
    return confirmed == arena ? bytes : 0;
}

static struct known_ranges find_heaps(const struct remote *remote, const struct layout *whole) {
    struct remote_memory memory = remote_memory_open(remote, 0);
    struct known_ranges heaps = {0};
    VEC_EACH (area, *whole) {
        if (!area_may_hold_heaps(area) || area->end - area->start > LARGEST_AREA_BYTES)
            continue;
        for (uint64_t at = (area->start + GLIBC_HEAP_BYTES - 1) & -(uint64_t)GLIBC_HEAP_BYTES;
             at < area->end; at += GLIBC_HEAP_BYTES) {
            uint64_t bytes = heap_bytes_at(&memory, at);
            if (bytes)
                VEC_PUSH(heaps, (struct known_range){at, at + bytes});
        }
    }
    remote_memory_close(&memory);
    return heaps;
}

/* The maps file may hide a heap's shape. The kernel merges it with a neighbour, or shows it in
 * pieces once it has grown after a fork or a part of it is locked. */
static void mark_by_headers(const struct remote *remote, struct layout *whole) {
    struct known_ranges heaps = find_heaps(remote, whole);
    layout_add_heaps(whole, &heaps);
    VEC_FREE(heaps);
}

/* Whether it, or the unused rest of a heap above it, ends where a heap would. */
static bool reaches_boundary(const struct layout *whole, const struct area *area) {
    const struct area *above = area + 1;
    if (!(area->end % GLIBC_HEAP_BYTES))
        return true;
    return above < whole->items + whole->count && area_is_reserve(above) &&
           above->start == area->end &&
           above->end / GLIBC_HEAP_BYTES > area->end / GLIBC_HEAP_BYTES;
}

/* This needs no right to read memory. */
static void mark_by_shapes(struct layout *whole) {
    VEC_EACH (area, *whole)
        if (area->use == USE_OTHER && area->is_writable && !(area->start % GLIBC_HEAP_BYTES) &&
            reaches_boundary(whole, area))
            area->use = USE_ALLOCATOR;
}

void glibc_mark_areas(const struct remote *remote, struct layout *whole) {
    if (!remote->dump)
        mark_by_headers(remote, whole);
    mark_by_shapes(whole);
}
