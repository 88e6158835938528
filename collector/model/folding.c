/* A recursive program has a new stack for almost every block, without end. To fold a stack is to
 * add its figures to the stack of its innermost frames alone, and forget it:
 *
 *     new_node < insert < insert < ... < insert < main   ->   new_node < insert < ... < (folded)
 *
 * Each fold takes about half of the stacks: those with the fewest calls first, and those that held
 * blocks at the peak only if that is not enough. If the stacks that hold live blocks fill the limit
 * by themselves, new stacks are folded as they come.
 *
 * Invariants: every total stays exact, and a live block never changes its stack. */
#include "collector/model/folding.h"

enum {
    SNAPSHOT_BYTES_PER_STACK = 96,
    SNAPSHOT_BYTES_PER_SITE = 128, /* for its ages and its place in the massif tree */
    SITE_INDEX_BYTES = 28,
    RANK_AT_PEAK = 65, /* the ranks below are the number of bits in a stack's count of calls */
    RANK_KEPT,
};

size_t folding_snapshot_bytes(const struct model *model) {
    return stack_table_in_use(&model->heap.stacks) * SNAPSHOT_BYTES_PER_STACK +
           model->heap.sites.kept_by_sweep * SNAPSHOT_BYTES_PER_SITE;
}

size_t folding_bytes(const struct model *model) {
    const struct heap *heap = &model->heap;
    return stack_table_bytes(&heap->stacks) + paths_bytes(&model->paths) +
           sites_in_use(&heap->sites) * (sizeof(struct site) + SITE_INDEX_BYTES) +
           folding_snapshot_bytes(model);
}

/* What the last fold could not free must not make the next one come at once. */
bool folding_is_due(struct model *model, size_t limit_bytes) {
    size_t bytes = folding_bytes(model);
    if (bytes <= limit_bytes || bytes <= model->folding.bytes_after + limit_bytes / 8)
        return false;
    sites_sweep(&model->heap.sites);
    return folding_bytes(model) > limit_bytes - limit_bytes / 4;
}

/* By stack, how late it should go. The caller frees them. */
static uint8_t *rank_stacks(const struct model *model) {
    const struct heap *heap = &model->heap;
    uint8_t *ranks = must_calloc(heap->stacks.count, 1);
    for (size_t id = 0; id < heap->stacks.count; id++) {
        const struct heap_stack *stack = &heap->stacks.items[id];
        ranks[id] =
            stack->entry_point == ENTRY_NONE || stack->now.live_blocks ? RANK_KEPT
            : heap_stack_at_peak(heap, stack)->live_blocks
                ? RANK_AT_PEAK
                : (uint8_t)(64 - __builtin_clzll((uint64_t)stack->now.allocated_blocks | 1));
    }
    const struct timeline *timeline = &model->timeline;
    for (size_t i = 0; i <= timeline->points.count; i++) {
        const struct kept_point *kept =
            i < timeline->points.count ? &timeline->points.items[i] : &timeline->last_detailed;
        for (uint32_t share = 0; share < kept->point.share_count; share++)
            ranks[kept->shares[share].stack] = RANK_KEPT;
    }
    return ranks;
}

/* The highest rank that goes. */
static unsigned choose_rank(const uint8_t *ranks, size_t count, size_t in_use) {
    size_t of_rank[RANK_KEPT + 1] = {0}, going = 0;
    for (size_t id = 0; id < count; id++)
        of_rank[ranks[id]]++;
    unsigned rank = 0;
    while ((going += of_rank[rank]) < in_use / 2 && rank + 1 < RANK_AT_PEAK)
        rank++;
    return going < in_use / 4 ? RANK_AT_PEAK : rank;
}

uint32_t *folding_begin(struct model *model) {
    struct heap *heap = &model->heap;
    struct folding *folding = &model->folding;
    folding->depth = folding->depth ? folding->depth : FOLD_DEPTH_LIMIT;
    size_t count = heap->stacks.count, in_use = stack_table_in_use(&heap->stacks), stayed = 0;
    uint8_t *ranks = rank_stacks(model);
    unsigned last_rank = choose_rank(ranks, count, in_use);
    /* All targets are found first, as a search must not meet a stack that has been removed. */
    uint32_t *targets = must_calloc(count, sizeof *targets);
    for (uint32_t id = 0; id < count; id++) {
        struct heap_stack stack = heap->stacks.items[id];
        targets[id] =
            ranks[id] > last_rank
                ? id
                : heap_stack_at(heap, paths_fold(&model->paths, stack.path, folding->depth),
                                stack.entry_point, 0);
        stayed += ranks[id] <= last_rank && targets[id] == id;
    }
    for (uint32_t id = 0; id < count; id++) {
        if (targets[id] != id)
            heap_merge_stack(heap, id, targets[id]);
        folding->folded_stacks += targets[id] != id;
    }
    /* The innermost frames vary too much themselves. */
    folding->has_cut_depth = stayed > in_use / 4 && folding->depth > 1;
    if (folding->has_cut_depth)
        folding->depth /= 2;
    free(targets);
    free(ranks);
    uint32_t *numbers = must_calloc(paths_end(&model->paths), sizeof *numbers);
    VEC_EACH (stack, heap->stacks)
        if (stack->path != STACK_VACANT)
            numbers[stack->path] = 1;
    return numbers;
}

struct stable_array folding_finish(struct model *model, size_t limit_bytes, uint32_t *numbers) {
    struct stable_array old = paths_keep_only(&model->paths, numbers);
    stack_table_renumber_paths(&model->heap.stacks, numbers);
    /* A fold at the new depth frees more, so it may come at once, and the table is not full. */
    model->folding.bytes_after = model->folding.has_cut_depth ? 0 : folding_bytes(model);
    model->folding.is_full = model->folding.bytes_after > limit_bytes - limit_bytes / 8;
    return old;
}

uint32_t folding_admit_when_full(struct model *model, uint32_t path) {
    uint32_t admitted = stack_table_has_path(&model->heap.stacks, path)
                            ? path
                            : paths_fold(&model->paths, path, model->folding.depth);
    model->folding.folded_stacks += admitted != path;
    return admitted;
}
