#include "remote/layout_reader.h"

#include "base/libc_files.h"
#include "base/maps.h"
#include "remote/glibc_threads.h"
#include "remote/thread_stacks.h"

bool layout_names_shared_memory(const char *path) {
    static const char *const prefixes[] = {"/dev/zero", "/dev/shm/", "/memfd:", "/SYSV",
                                           "[anon_shmem:"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts(path, prefixes[i]))
            return true;
    return false;
}

static bool is_shared_memory(const struct mapping *mapping) {
    return mapping->is_shared && mapping->is_writable && layout_names_shared_memory(mapping->path);
}

static bool is_of_tracer(const struct mapping *mapping, uint64_t tracer_inode) {
    if (tracer_inode) /* only a collector knows it */
        return mapping->is_shared && mapping->inode == tracer_inode;
    return !strcmp(mapping->path, "/memfd:mtrace");
}

static enum use use_of(const struct mapping *mapping, uint64_t tracer_inode) {
    if (is_of_tracer(mapping, tracer_inode))
        return USE_TRACER;
    if (!strcmp(mapping->path, "[heap]"))
        return USE_ALLOCATOR;
    if (!strcmp(mapping->path, "[stack]"))
        return USE_STACK;
    if (*mapping->path == '/')
        return USE_FILE;
    return USE_OTHER;
}

static struct area area_of(const struct mapping *mapping, uint64_t tracer_inode) {
    return (struct area){.start = mapping->start,
                         .end = mapping->end,
                         .use = use_of(mapping, tracer_inode),
                         .is_accessible =
                             mapping->is_readable || mapping->is_writable || mapping->is_executable,
                         .is_shared = mapping->is_shared,
                         .is_writable = mapping->is_writable,
                         .is_shared_memory = is_shared_memory(mapping),
                         .is_main_stack = !strcmp(mapping->path, "[stack]")};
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
        whole.has_glibc |= glibc_file_is_libc(mapping.path);
        whole.has_musl |= mapping.is_executable && musl_file_is_libc(mapping.path);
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

static struct known_ranges find_stacks(const struct remote *remote, const struct layout *whole) {
    struct thread_stacks stacks = thread_stacks_find(remote, whole);
    struct known_ranges ranges = {0};
    VEC_EACH (stack, stacks)
        VEC_PUSH(ranges, (struct known_range){stack->start, stack->end});
    VEC_FREE(stacks);
    return ranges;
}

struct layout layout_read(const struct remote *remote, const struct layout_knowledge *knowledge,
                          heap_marker *mark_heaps) {
    struct layout whole = read_maps(remote, knowledge->tracer_inode);
    mark_heaps(remote, knowledge, &whole);
    mark_guarded_stacks(&whole);

    struct layout layout = {.malloc_reader = whole.malloc_reader,
                            .has_second_libc = whole.has_second_libc};
    struct known_ranges stacks = find_stacks(remote, &whole);
    size_t next_owned = 0, next_direct = 0, next_stack = 0;
    VEC_EACH (rest, whole) {
        while (rest->start < rest->end) {
            struct area area = *rest;
            const struct known_range *owned = area_clip_to(&area, &knowledge->owned, &next_owned);
            area.owner = owned ? owned->owner : OWNER_PROGRAM;
            bool is_stack = area_clip_to(&area, &stacks, &next_stack);
            if (area_clip_to(&area, &knowledge->direct, &next_direct))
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
