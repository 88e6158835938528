#include "heaps/unclaimed.h"

#include "base/text.h"
#include "remote/layout_reader.h"
#include "snapshot/memory_groups.h"
#include "snapshot/runtime_heaps.h"

#include <sys/param.h>

struct grouper {
    VEC(struct memory_group) groups;
    struct index index;
    struct names libraries;
    struct arena arena;
};

static void add(struct grouper *grouper, struct memory_group group,
                const struct page_tally *tally) {
    if (!page_tally_resident(tally) && !group.claimed_bytes)
        return;
    uint64_t hash = hash_mix(hash_text(group.name), (uint64_t)group.each_bytes);
    struct memory_group *sum = NULL;
    INDEX_EACH (id, &grouper->index, hash) {
        struct memory_group *known = &grouper->groups.items[id];
        if (known->kind == group.kind && known->each_bytes == group.each_bytes &&
            !strcmp(known->name, group.name))
            sum = known;
    }
    if (sum) {
        sum->count += group.count;
        sum->claimed_bytes += group.claimed_bytes;
        sum->identity ^= group.identity;
    } else {
        index_add(&grouper->index, hash, (uint32_t)grouper->groups.count);
        VEC_PUSH(grouper->groups, group);
        sum = &grouper->groups.items[grouper->groups.count - 1];
    }
    sum->resident_bytes += page_tally_resident(tally);
    sum->private_bytes += page_tally_private(tally);
}

static bool is_code_of_a_file(const struct viewed_mapping *mapping) {
    return mapping->is_executable && !mapping->is_shared && *mapping->name == '/';
}

static struct names list_libraries(const struct kernel_view *view, struct arena *home) {
    struct names libraries = {0};
    VEC_EACH (mapping, view->mappings)
        if (is_code_of_a_file(mapping))
            names_id(&libraries, home, mapping->name);
    return libraries;
}

static bool is_library(const struct grouper *grouper, const char *name) {
    return names_has(&grouper->libraries, name);
}

/* `below` is the mapping before it, or NULL. */
static struct memory_group anonymous_group(struct grouper *grouper,
                                           const struct viewed_mapping *mapping,
                                           const struct viewed_mapping *below) {
    struct memory_group group = {.kind = MEMORY_MAPPINGS, .name = "anonymous memory", .count = 1};
    /* A module's zeroed variables have no name, and the kernel may have joined a neighbour to them.
     */
    if (below && below->end == mapping->start && below->is_writable &&
        is_library(grouper, below->name)) {
        group.name = arena_printf(&grouper->arena, "anonymous memory after the data of %s",
                                  text_basename(below->name));
        group.count = 0;
        return group;
    }
    if (mapping->is_executable)
        group.name = "anonymous code";
    else if (!mapping->is_writable)
        group.name = "anonymous memory, not writable";
    group.each_bytes = (int64_t)(mapping->end - mapping->start);
    return group;
}

static struct memory_group group_of(struct grouper *grouper, const struct kernel_view *view,
                                    size_t at) {
    const struct viewed_mapping *mapping = &view->mappings.items[at];
    if (!*mapping->name)
        return anonymous_group(grouper, mapping, at ? mapping - 1 : NULL);
    struct memory_group group = {.kind = MEMORY_MAPPINGS, .name = mapping->name, .count = 1};
    if (is_library(grouper, mapping->name))
        return (struct memory_group){.kind = MEMORY_LIBRARIES, .name = mapping->name};
    if (mapping->is_shared && layout_names_shared_memory(mapping->name))
        group.kind = MEMORY_SHARED;
    else if (*mapping->name == '/')
        group.kind = MEMORY_FILES;
    return group;
}

static void add_whole(struct grouper *grouper, enum memory_kind kind, const char *name,
                      const struct page_tally *tally) {
    add(grouper, (struct memory_group){.kind = kind, .name = name}, tally);
}

void unclaimed_add_groups(const struct unclaimed *unclaimed, const struct kernel_view *view,
                          const char *slack_name, struct snapshot *snapshot) {
    struct grouper grouper = {0};
    grouper.libraries = list_libraries(view, &grouper.arena);
    for (size_t at = 0; at < view->mappings.count; at++) {
        struct memory_group group = group_of(&grouper, view, at);
        if (group.kind == MEMORY_FILES || group.kind == MEMORY_SHARED)
            group.claimed_bytes = unclaimed->claimed_bytes[at];
        if (!page_tally_resident(&unclaimed->by_mapping[at]))
            group.count = 0;
        add(&grouper, group, &unclaimed->by_mapping[at]);
    }
    VEC_EACH (file, view->open_files) {
        struct memory_group group = {.kind = MEMORY_OPEN_FILES,
                                     .name = file->name,
                                     .identity = hash_mix(hash_mix(0, file->device), file->inode),
                                     .count = 1};
        add(&grouper, group, &(struct page_tally){.bytes[PAGE_IS_SHARED] = file->bytes});
    }
    add_whole(&grouper, MEMORY_MAPPINGS, "mappings that changed meanwhile",
              &unclaimed->by_mapping[view->mappings.count]);
    add_whole(&grouper, MEMORY_SLACK, slack_name, &unclaimed->slack);
    add_whole(&grouper, MEMORY_STACKS, "the main thread's stack", &unclaimed->main_stack);
    add_whole(&grouper, MEMORY_STACKS, "threads' stacks", &unclaimed->other_stacks);
    add_whole(&grouper, MEMORY_HEAP, "paths that began just after the snapshot",
              &unclaimed->too_new);
    memory_groups_set(snapshot, grouper.groups.items, grouper.groups.count);
    VEC_FREE(grouper.groups);
    index_release(&grouper.index);
    names_release(&grouper.libraries);
    arena_release(&grouper.arena);
}

static void add_bill(struct headroom room, struct snapshot *snapshot) {
    if (!room.limit_bytes)
        return;
    snapshot_set(snapshot, FACT_CGROUP_LIMIT_BYTES, MIN(room.limit_bytes, FIGURE_LIMIT - 1));
    snapshot_set(snapshot, FACT_CGROUP_USED_BYTES, room.bill.used_bytes);
    snapshot_set(snapshot, FACT_CGROUP_ANON_BYTES, room.bill.anon_bytes);
    snapshot_set(snapshot, FACT_CGROUP_FILE_BYTES, room.bill.file_bytes);
    snapshot_set(snapshot, FACT_CGROUP_SHMEM_BYTES, room.bill.shmem_bytes);
    snapshot_set(snapshot, FACT_CGROUP_KERNEL_BYTES, room.bill.kernel_bytes);
}

static void add_modules(const struct kernel_view *view, struct snapshot *snapshot) {
    struct arena scratch = {0};
    struct names libraries = list_libraries(view, &scratch);
    const char *runtime = view->is_of_go ? RUNTIME_GO : NULL;
    for (size_t i = 0; !runtime && i < libraries.list.count; i++)
        runtime = runtime_heaps_name_of(libraries.list.items[i]);
    if (runtime)
        runtime_heaps_add_note(snapshot, runtime);
    snapshot_set(snapshot, FACT_LIBRARIES, (int64_t)libraries.list.count);
    names_release(&libraries);
    arena_release(&scratch);
}

void unclaimed_add_facts(const struct kernel_view *view, struct snapshot *snapshot) {
    if (view->has_page_counts) {
        snapshot_set(snapshot, FACT_PRIVATE_BYTES, view->private_bytes);
        snapshot_set(snapshot, FACT_PROPORTIONAL_BYTES, view->proportional_bytes);
        snapshot_set(snapshot, FACT_HUGE_PAGE_BYTES, view->huge_page_bytes);
        snapshot_set(snapshot, FACT_SWAP_BYTES, view->swap_bytes);
    }
    if (view->shmem_bytes >= 0)
        snapshot_set(snapshot, FACT_SHMEM_BYTES, view->shmem_bytes);
    if (view->dev_shm_bytes >= 0)
        snapshot_set(snapshot, FACT_DEV_SHM_BYTES, view->dev_shm_bytes);
    if (view->threads >= 0)
        snapshot_set(snapshot, FACT_THREADS, view->threads);
    int64_t unmapped_bytes = 0;
    VEC_EACH (file, view->open_files)
        unmapped_bytes += file->bytes;
    if (view->has_open_files)
        snapshot_set(snapshot, FACT_UNMAPPED_SHMEM_BYTES, unmapped_bytes);
    int64_t unjoined = 0;
    VEC_EACH (stack, view->thread_stacks)
        unjoined += stack->thread.is_unjoined;
    if (view->has_thread_stacks)
        snapshot_set(snapshot, FACT_UNJOINED_THREADS, unjoined);
    add_bill(view->room, snapshot);
    add_modules(view, snapshot);
}
