#include "remote/layout.h"

#include "base/glibc_files.h"
#include "base/maps.h"
#include "remote/glibc_threads.h"
#include "remote/thread_stacks.h"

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

/* No hook sees glibc map a thread's stack, so it is told by the guard below it. That finds fewer
 * stacks than thread_stacks.h does, but needs no right to read memory. */
static void mark_guarded_stacks(struct layout *whole) {
    for (size_t i = 1; i < whole->count; i++) {
        struct area *area = &whole->items[i], *below = area - 1;
        if (area->use == USE_OTHER && area->is_writable && area_is_reserve(below) &&
            below->end == area->start && below->end - below->start <= GLIBC_LARGEST_GUARD_BYTES)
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

void layout_add_heaps(struct layout *whole, const struct known_ranges *heaps) {
    struct layout old = *whole;
    whole->items = NULL;
    whole->count = whole->capacity = 0;
    size_t next = 0;
    VEC_EACH (rest, old) {
        while (rest->start < rest->end) {
            struct area area = *rest;
            if (area_may_hold_heaps(&area) && clip_to(&area, heaps, &next))
                area.use = USE_ALLOCATOR;
            VEC_PUSH(*whole, area);
            rest->start = area.end;
        }
    }
    VEC_FREE(old);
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

struct layout layout_read(const struct remote *remote, const struct layout_knowledge *knowledge,
                          heap_marker *mark_heaps) {
    struct layout whole = read_maps(remote, knowledge->tracer_inode);
    mark_heaps(remote, knowledge, &whole);
    mark_guarded_stacks(&whole);

    struct layout layout = {.malloc_reader = whole.malloc_reader,
                            .has_second_libc = whole.has_second_libc};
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
