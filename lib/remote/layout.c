#include "remote/layout.h"

#include "base/glibc_files.h"
#include "base/maps.h"
#include "heaps/glibc/chunks.h"
#include "remote/glibc_threads.h"
#include "remote/remote_memory.h"
#include "remote/thread_stacks.h"

#include <unistd.h>

static bool is_shared_memory(const struct mapping *mapping) {
    static const char *const prefixes[] = {"/dev/zero", "/dev/shm/", "/memfd:", "/SYSV",
                                           "[anon_shmem:"};
    for (size_t i = 0; mapping->is_shared && mapping->is_writable && i < COUNT_OF(prefixes); i++)
        if (text_starts(mapping->path, prefixes[i]))
            return true;
    return false;
}

static struct area area_of(const struct mapping *mapping, uint64_t tracer_inode) {
    struct area area = {mapping->start,
                        mapping->end,
                        .is_accessible =
                            mapping->is_readable || mapping->is_writable || mapping->is_executable,
                        .is_shared = mapping->is_shared,
                        .is_writable = mapping->is_writable,
                        .is_shared_memory = is_shared_memory(mapping),
                        .is_main_stack = !strcmp(mapping->path, "[stack]")};
    /* Only a collector knows the inode. */
    bool is_tracers = tracer_inode ? mapping->is_shared && mapping->inode == tracer_inode
                                   : !strcmp(mapping->path, "/memfd:mtrace");
    area.use = is_tracers                         ? USE_TRACER
               : !strcmp(mapping->path, "[heap]") ? USE_ALLOCATOR
               : area.is_main_stack               ? USE_STACK
               : *mapping->path == '/'            ? USE_FILE
                                                  : USE_OTHER;
    return area;
}

static bool is_reserve(const struct area *area) {
    return area->use == USE_OTHER && !area->is_accessible;
}

/* glibc maps threads' stacks and further arenas without a hook seeing it, so they are told by their
 * shapes. That finds fewer stacks than thread_stacks.h does, but needs no right to read memory. */
static void recognise_glibcs(struct layout *whole, bool allocator_is_libc) {
    VEC_EACH (area, *whole) {
        if (area->use != USE_OTHER || !area->is_writable)
            continue;
        const struct area *below = area > whole->items ? area - 1 : NULL,
                          *above = area + 1 < whole->items + whole->count ? area + 1 : NULL;
        bool reaches_boundary = !(area->end % GLIBC_HEAP_BYTES) ||
                                (above && is_reserve(above) && above->start == area->end &&
                                 above->end / GLIBC_HEAP_BYTES > area->end / GLIBC_HEAP_BYTES);
        if (allocator_is_libc && !(area->start % GLIBC_HEAP_BYTES) && reaches_boundary)
            area->use = USE_ALLOCATOR;
        else if (below && is_reserve(below) && below->end == area->start &&
                 below->end - below->start <= GLIBC_LARGEST_GUARD_BYTES)
            area->use = USE_STACK;
    }
}

/* The range that holds the start of `area`, or NULL. Ends `area` where that range ends, or where
 * the next one starts. `*next` moves through the list as the areas rise. */
static const struct known_range *clip_to(struct area *area, const struct known_ranges *ranges,
                                         size_t *next) {
    while (*next < ranges->count && ranges->items[*next].end <= area->start)
        ++*next;
    if (*next == ranges->count)
        return NULL;
    const struct known_range *range = &ranges->items[*next];
    uint64_t edge = range->start > area->start ? range->start : range->end;
    area->end = edge < area->end ? edge : area->end;
    return range->start <= area->start ? range : NULL;
}

/* The writable bytes of the arena's heap that starts there, or 0. A program's own data may have the
 * look of a header, but not an arena whose first heap agrees. */
static uint64_t heap_bytes_at(const struct remote_memory *memory, uint64_t address) {
    uint64_t words[GLIBC_HEAP_WRITABLE / 8 + 1], confirmed;
    if (!remote_memory_read_if_written(memory, address, words, sizeof words))
        return 0;
    uint64_t arena = words[GLIBC_HEAP_ARENA / 8], bytes = words[GLIBC_HEAP_WRITABLE / 8],
             first_heap = arena & -(uint64_t)GLIBC_HEAP_BYTES;
    bool is_heap = glibc_may_be_other_arena(arena) &&
                   !(words[GLIBC_HEAP_PREVIOUS / 8] % GLIBC_HEAP_BYTES) &&
                   words[GLIBC_HEAP_SIZE / 8] - 1 < bytes && bytes <= GLIBC_HEAP_BYTES &&
                   !(bytes % (uint64_t)getpagesize()) &&
                   remote_memory_read_if_written(memory, first_heap + GLIBC_HEAP_ARENA, &confirmed,
                                                 sizeof confirmed) &&
                   confirmed == arena;
    return is_heap ? bytes : 0;
}

static bool may_hold_heaps(const struct area *area) {
    return area->use == USE_OTHER && area->is_writable && !area->is_shared;
}

static struct known_ranges find_heaps(const struct remote *remote, const struct layout *whole) {
    const uint64_t largest_bytes = 1ULL << 38; /* so that a sanitizer's shadow is not searched */
    struct remote_memory memory = remote_memory_open(remote, 0);
    struct known_ranges heaps = {0};
    VEC_EACH (area, *whole) {
        if (!may_hold_heaps(area) || area->end - area->start > largest_bytes)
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
 * pieces once it has grown after a fork or a part of it is locked. So this goes by headers. */
static void mark_heaps(const struct remote *remote, struct layout *whole) {
    struct known_ranges heaps = find_heaps(remote, whole);
    struct layout old = *whole;
    whole->items = NULL;
    whole->count = whole->capacity = 0;
    size_t next = 0;
    VEC_EACH (rest, old) {
        while (rest->start < rest->end) {
            struct area area = *rest;
            if (may_hold_heaps(&area) && clip_to(&area, &heaps, &next))
                area.use = USE_ALLOCATOR;
            VEC_PUSH(*whole, area);
            rest->start = area.end;
        }
    }
    VEC_FREE(old);
    VEC_FREE(heaps);
}

static struct layout read_maps(const struct remote *remote, uint64_t tracer_inode) {
    struct layout whole = {0};
    struct maps maps = maps_open(remote->maps_fd);
    unsigned libc_count = 0;
    bool has_libc_start = false;
    for (struct mapping mapping; maps_next(&maps, &mapping);) {
        /* The vsyscall page is left out, and so is a line that a change in mid-read repeats. */
        if (!(mapping.start >> 56) &&
            (!whole.count || mapping.start >= whole.items[whole.count - 1].end))
            VEC_PUSH(whole, area_of(&mapping, tracer_inode));
        /* Each copy has its own start. Its code may be in pieces, where we have rewritten it. */
        if (!mapping.offset && !mapping.is_shared && glibc_file_is_libc(mapping.path))
            has_libc_start = true;
        if (mapping.is_executable && has_libc_start && glibc_file_is_libc(mapping.path)) {
            whole.has_second_libc = ++libc_count > 1;
            has_libc_start = false;
        }
    }
    maps_close(&maps);
    return whole;
}

const struct area *layout_area_after(const struct layout *layout, uint64_t address) {
    const struct area *area = layout->items;
    for (size_t left = layout->count; left > 1; left -= left / 2)
        area += area[left / 2 - 1].end <= address ? left / 2 : 0;
    return area + (area->end <= address);
}

struct layout layout_read(const struct remote *remote, const struct layout_knowledge *knowledge) {
    struct layout whole = read_maps(remote, knowledge->tracer_inode),
                  layout = {.allocator_is_libc = knowledge->assumes_libc,
                            .has_second_libc = whole.has_second_libc};
    VEC_EACH (range, knowledge->owned)
        layout.allocator_is_libc |= range->owner == OWNER_LIBC_MODULE;
    if (layout.allocator_is_libc && !remote->dump)
        mark_heaps(remote, &whole);
    recognise_glibcs(&whole, layout.allocator_is_libc);

    struct known_ranges stacks = thread_stacks_find(remote, &whole);
    size_t next_owned = 0, next_direct = 0, next_stack = 0;
    VEC_EACH (rest, whole) {
        while (rest->start < rest->end) {
            struct area area = *rest;
            const struct known_range *owned = clip_to(&area, &knowledge->owned, &next_owned);
            area.owner = owned ? owned->owner : OWNER_PROGRAM;
            bool is_stack = clip_to(&area, &stacks, &next_stack);
            if (clip_to(&area, &knowledge->direct, &next_direct))
                area.use = USE_DIRECT;
            else if (area.owner == OWNER_TRACER)
                area.use = USE_TRACER;
            else if (area.owner == OWNER_ALLOCATOR)
                area.use = USE_ALLOCATOR;
            else if (is_stack && area.use == USE_OTHER && area.is_writable)
                area.use = USE_STACK;
            VEC_PUSH(layout, area);
            rest->start = area.end;
        }
    }
    VEC_FREE(stacks);
    VEC_FREE(whole);
    return layout;
}

void layout_knowledge_release(struct layout_knowledge *knowledge) {
    VEC_FREE(knowledge->owned);
    VEC_FREE(knowledge->direct);
}

void layout_set_heaps(struct layout *layout, const struct known_ranges *heaps) {
    struct layout old = *layout;
    layout->items = NULL;
    layout->count = layout->capacity = 0;
    size_t next = 0;
    VEC_EACH (rest, old) {
        while (rest->start < rest->end) {
            struct area area = *rest;
            if (clip_to(&area, heaps, &next))
                area.use = USE_ALLOCATOR;
            else if (area.use == USE_ALLOCATOR)
                area.use = USE_OTHER;
            VEC_PUSH(*layout, area);
            rest->start = area.end;
        }
    }
    VEC_FREE(old);
}

int known_range_order(const void *left, const void *right) {
    return ORDER(((const struct known_range *)left)->start,
                 ((const struct known_range *)right)->start);
}
