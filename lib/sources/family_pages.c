#include "sources/family_pages.h"
#include "snapshot/memory_groups.h"

#include <sys/param.h>

/* Keeps the sum's totals within their limit, whatever the files claim. */
static void count(struct snapshot *sum, uint32_t id, enum figure figure, int64_t more) {
    more = MIN(more, FIGURE_LIMIT - 1 - sum->totals[figure]);
    sum->totals[figure] += more;
    sum->stacks.items[id].figures[figure] += more;
}

void family_pages_add_stack(struct family_pages *pages, struct snapshot *sum, uint32_t id,
                            const struct stack *stack) {
    int64_t private = MIN(stack->figures[PRIVATE_BYTES], stack->figures[RESIDENT_BYTES]);
    count(sum, id, RESIDENT_BYTES, private);
    count(sum, id, PRIVATE_BYTES, private);
    count(sum, id, COPIED_BYTES, stack->figures[COPIED_BYTES]);
    if (private == stack->figures[RESIDENT_BYTES])
        return;
    while (pages->shared.count <= id) {
        VEC_PUSH(pages->shared, 0);
        VEC_PUSH(pages->most_shared, 0);
    }
    VEC_PUSH(pages->touched, id);
    pages->shared.items[id] += stack->figures[RESIDENT_BYTES] - private;
}

/* Processes that inherited their descriptors have the very same files. */
static bool is_counted(struct family_pages *pages, const struct memory_group *group) {
    VEC_EACH (identity, pages->open_files)
        if (*identity == group->identity)
            return true;
    VEC_PUSH(pages->open_files, group->identity);
    return false;
}

static void add_group(struct family_pages *pages, struct snapshot *sum, struct memory_group group) {
    if (group.kind == MEMORY_OPEN_FILES) {
        if (!is_counted(pages, &group))
            memory_groups_add(sum, group);
        return;
    }
    const struct memory_group *known = memory_groups_find_or_add(sum, &group);
    int64_t counted = known->resident_bytes - known->private_bytes;
    int64_t shared = group.resident_bytes - group.private_bytes;
    group.resident_bytes -= MIN(shared, counted);
    group.claimed_bytes = MAX(group.claimed_bytes - known->claimed_bytes, 0);
    if (shared > group.private_bytes) /* they are mostly the same mappings */
        group.count = MAX(group.count - known->count, 0);
    memory_groups_add(sum, group);
}

static void add_facts(struct family_pages *pages, struct snapshot *sum,
                      const struct snapshot *process, int64_t time_ms) {
    static const enum fact summed[] = {FACT_PRIVATE_BYTES, FACT_PROPORTIONAL_BYTES, FACT_SWAP_BYTES,
                                       FACT_THREADS, FACT_UNJOINED_THREADS};
    for (size_t i = 0; i < COUNT_OF(summed); i++)
        if (snapshot_knows(process, summed[i]))
            snapshot_set(
                sum, summed[i],
                MIN(sum->facts[summed[i]] + llabs(process->facts[summed[i]]), FIGURE_LIMIT - 1));
    if (snapshot_knows(process, FACT_DEV_SHM_BYTES))
        snapshot_set(sum, FACT_DEV_SHM_BYTES, process->facts[FACT_DEV_SHM_BYTES]);
    if (!snapshot_knows(process, FACT_CGROUP_USED_BYTES) || time_ms < pages->bill_ms)
        return;
    pages->bill_ms = time_ms;
    for (enum fact fact = FACT_CGROUP_LIMIT_BYTES; fact <= FACT_CGROUP_KERNEL_BYTES; fact++)
        snapshot_set(sum, fact, process->facts[fact]);
}

void family_pages_add_process(struct family_pages *pages, struct snapshot *sum,
                              const struct snapshot *process, int64_t time_ms) {
    VEC_EACH (id, pages->touched) {
        pages->most_shared.items[*id] =
            MAX(pages->most_shared.items[*id], pages->shared.items[*id]);
        pages->shared.items[*id] = 0;
    }
    pages->touched.count = 0;
    if (!snapshot_has(process, RESIDENT_BYTES)) {
        pages->lacking += process->ending == ENDING_NONE;
        return;
    }
    sum->has_figures |= PAGE_FIGURES;
    VEC_EACH (group, process->groups)
        add_group(pages, sum, *group);
    if (sum->groups.count > 2 * (size_t)MEMORY_GROUP_LIMIT) {
        struct memory_group *all =
            arena_copy(&sum->arena, sum->groups.items, sum->groups.count * sizeof *all);
        memory_groups_set(sum, all, sum->groups.count);
    }
    add_facts(pages, sum, process, time_ms);
}

void family_pages_finish(struct family_pages *pages, struct snapshot *sum) {
    for (uint32_t id = 0; id < pages->most_shared.count; id++)
        count(sum, id, RESIDENT_BYTES, pages->most_shared.items[id]);
    int64_t unmapped_bytes = 0;
    VEC_EACH (group, sum->groups)
        if (group->kind == MEMORY_OPEN_FILES)
            unmapped_bytes += group->resident_bytes;
    if (snapshot_has(sum, RESIDENT_BYTES))
        snapshot_set(sum, FACT_UNMAPPED_SHMEM_BYTES, unmapped_bytes);
    if (snapshot_has(sum, RESIDENT_BYTES) && pages->lacking)
        snapshot_add_message(
            sum, NOTE_OTHER,
            "the resident memory of %zu of its processes could not be read, and is left out",
            pages->lacking);
    VEC_FREE(pages->most_shared);
    VEC_FREE(pages->shared);
    VEC_FREE(pages->touched);
    VEC_FREE(pages->open_files);
}
