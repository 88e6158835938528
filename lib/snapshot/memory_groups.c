#include "snapshot/memory_groups.h"

#include "base/text.h"
#include "snapshot/snapshot.h"

#include <sys/param.h>

const char *const memory_kind_names[MEMORY_KINDS] = {
    [MEMORY_MAPPINGS] = "mapping",     [MEMORY_HEAP] = "heap",           [MEMORY_SLACK] = "slack",
    [MEMORY_STACKS] = "threads",       [MEMORY_LIBRARIES] = "library",   [MEMORY_FILES] = "file",
    [MEMORY_SHARED] = "shared_memory", [MEMORY_OPEN_FILES] = "open_file"};

enum memory_kind memory_kind_of(const struct stack *stack) {
    if (text_same(stack->allocator, THREAD_STARTER))
        return MEMORY_STACKS;
    if (text_same(stack->allocator, LIBRARY_LOADER))
        return MEMORY_LIBRARIES;
    /* Blocks that were not recorded have no allocator either, but no frames. */
    if (!stack->allocator && stack->depth)
        return MEMORY_MAPPINGS;
    return MEMORY_HEAP;
}

struct memory_group *memory_groups_find_or_add(struct snapshot *snapshot,
                                               const struct memory_group *like) {
    const char *name = snapshot_intern(snapshot, like->name);
    VEC_EACH (known, snapshot->groups)
        if (known->name == name && known->kind == like->kind &&
            known->each_bytes == like->each_bytes)
            return known;
    VEC_PUSH(
        snapshot->groups,
        (struct memory_group){.kind = like->kind, .name = name, .each_bytes = like->each_bytes});
    return &snapshot->groups.items[snapshot->groups.count - 1];
}

/* Whatever the files claim, the sum over all the groups of a difference cannot overflow. */
static void add_within_limit(int64_t *sum, int64_t more) {
    const int64_t limit = FIGURE_LIMIT / MEMORY_GROUP_LIMIT / 4;
    int64_t exact = *sum + more;
    *sum = MAX(MIN(exact, limit), -limit);
}

void memory_groups_add(struct snapshot *snapshot, struct memory_group group) {
    struct memory_group *sum = memory_groups_find_or_add(snapshot, &group);
    sum->identity ^= group.identity;
    add_within_limit(&sum->count, group.count);
    add_within_limit(&sum->resident_bytes, group.resident_bytes);
    add_within_limit(&sum->private_bytes, group.private_bytes);
    add_within_limit(&sum->claimed_bytes, group.claimed_bytes);
}

static int largest_first(const void *left, const void *right) {
    const struct memory_group *a = left, *b = right;
    int64_t of_a = a->resident_bytes + a->claimed_bytes,
            of_b = b->resident_bytes + b->claimed_bytes;
    if (of_a != of_b)
        return ORDER(of_b, of_a);
    return strcmp(a->name, b->name);
}

void memory_groups_sort(struct snapshot *snapshot) {
    VEC_SORT(snapshot->groups, largest_first);
}

static const char *name_of_folder(struct arena *home, const char *name) {
    if (*name != '/')
        return name;
    return arena_printf(home, "%.*s*", (int)(text_basename(name) - name), name);
}

void memory_groups_set(struct snapshot *snapshot, struct memory_group *groups, size_t count) {
    enum { KEPT_WHOLE = MEMORY_GROUP_LIMIT * 3 / 4 };
    struct arena scratch = {0};
    sort(groups, count, sizeof *groups, largest_first);
    snapshot->groups.count = 0;
    for (size_t i = 0; i < count; i++) {
        struct memory_group group = groups[i];
        if (count > MEMORY_GROUP_LIMIT && i >= KEPT_WHOLE) {
            group.each_bytes = 0;
            if (snapshot->groups.count + MEMORY_KINDS < MEMORY_GROUP_LIMIT)
                group.name = name_of_folder(&scratch, group.name);
            else
                group.name = "others";
        }
        memory_groups_add(snapshot, group);
    }
    arena_release(&scratch);
}

void memory_groups_join_sizes(struct snapshot *snapshot, int64_t fewest) {
    __typeof__(snapshot->groups) old = snapshot->groups;
    snapshot->groups = (__typeof__(old)){0};
    VEC_EACH (group, old) {
        if (llabs(group->count) < fewest)
            group->each_bytes = 0;
        memory_groups_add(snapshot, *group);
    }
    VEC_FREE(old);
}
