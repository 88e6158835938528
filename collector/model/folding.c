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
    /* As 1/N of the limit: */
    SLACK_PART = 8, /* the growth that may bring the next fold; with less room, the table is full */
    PURGE_GAIN_PART = 4, /* the room that a purge of the sites must leave, to spare us a fold */
    RANK_AT_PEAK = 65,   /* the ranks below are the number of bits in a stack's count of calls */
    RANK_KEPT,
};

size_t folding_snapshot_bytes(const struct model *model) {
    return stack_table_in_use(&model->heap.stacks) * SNAPSHOT_BYTES_PER_STACK +
           model->heap.sites.kept_by_purge * SNAPSHOT_BYTES_PER_SITE;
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
    if (bytes <= limit_bytes || bytes <= model->folding.bytes_after + limit_bytes / SLACK_PART)
        return false;
    sites_purge(&model->heap.sites);
    return folding_bytes(model) > limit_bytes - limit_bytes / PURGE_GAIN_PART;
}

static uint8_t rank_of(const struct heap *heap, const struct heap_stack *stack) {
    if (stack->entry_point == ENTRY_NONE || stack->now.live_blocks)
        return RANK_KEPT;
    if (heap_stack_at_peak(heap, stack)->live_blocks)
        return RANK_AT_PEAK;
    return (uint8_t)(64 - __builtin_clzll((uint64_t)stack->now.allocated_blocks | 1));
}

static void keep_stacks_of(const struct kept_point *kept, uint8_t *ranks) {
    for (uint32_t share = 0; share < kept->point.share_count; share++)
        ranks[kept->shares[share].stack] = RANK_KEPT;
}

/* By stack, how late it should go. The caller frees them. */
static uint8_t *rank_stacks(const struct model *model) {
    const struct heap *heap = &model->heap;
    uint8_t *ranks = must_calloc(heap->stacks.count, 1);
    for (size_t id = 0; id < heap->stacks.count; id++)
        ranks[id] = rank_of(heap, &heap->stacks.items[id]);
    VEC_EACH (kept, model->timeline.points)
        keep_stacks_of(kept, ranks);
    keep_stacks_of(&model->timeline.last_detailed, ranks);
    return ranks;
}

/* The highest rank that goes. */
static unsigned choose_rank(const uint8_t *ranks, size_t count, size_t in_use) {
    size_t of_rank[RANK_KEPT + 1] = {0};
    for (size_t id = 0; id < count; id++)
        of_rank[ranks[id]]++;
    unsigned rank = 0;
    size_t going = of_rank[0];
    while (going < in_use / 2 && rank + 1 < RANK_AT_PEAK) {
        rank++;
        going += of_rank[rank];
    }
    return going < in_use / 4 ? RANK_AT_PEAK : rank;
}

/* Folds the stacks of up to that rank. Returns how many of them were too short to fold. */
static size_t fold_stacks(struct model *model, const uint8_t *ranks, unsigned last_rank) {
    struct heap *heap = &model->heap;
    size_t count = heap->stacks.count; /* the targets that are added have no rank */
    size_t stayed = 0;
    /* All targets are found first, as a search must not meet a stack that has been removed. */
    uint32_t *targets = must_calloc(count, sizeof *targets);
    for (uint32_t id = 0; id < count; id++) {
        targets[id] = id;
        if (ranks[id] > last_rank)
            continue;
        struct heap_stack stack = heap->stacks.items[id];
        uint32_t folded = paths_fold(&model->paths, stack.path, model->folding.depth);
        targets[id] = heap_stack_at(heap, folded, stack.entry_point, 0);
        if (targets[id] == id)
            stayed++;
    }
    for (uint32_t id = 0; id < count; id++) {
        if (targets[id] != id) {
            heap_merge_stack(heap, id, targets[id]);
            model->folding.folded_stacks++;
        }
    }
    free(targets);
    return stayed;
}

uint32_t *folding_begin(struct model *model) {
    struct heap *heap = &model->heap;
    struct folding *folding = &model->folding;
    if (!folding->depth)
        folding->depth = FOLD_DEPTH_LIMIT;
    size_t in_use = stack_table_in_use(&heap->stacks);
    uint8_t *ranks = rank_stacks(model);
    size_t stayed = fold_stacks(model, ranks, choose_rank(ranks, heap->stacks.count, in_use));
    free(ranks);
    /* If many stayed, the innermost frames vary too much themselves. */
    folding->has_cut_depth = stayed > in_use / 4 && folding->depth > 1;
    if (folding->has_cut_depth)
        folding->depth /= 2;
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
    model->folding.is_full = model->folding.bytes_after > limit_bytes - limit_bytes / SLACK_PART;
    return old;
}

uint32_t folding_admit_when_full(struct model *model, uint32_t path) {
    if (stack_table_has_path(&model->heap.stacks, path))
        return path;
    uint32_t admitted = paths_fold(&model->paths, path, model->folding.depth);
    model->folding.folded_stacks += admitted != path;
    return admitted;
}
