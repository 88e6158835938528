#include "report/analysis/pools.h"

#include "base/index.h"

#include <math.h>

enum {
    POOL_FUNCTIONS = 3,
    POOL_PERCENT = 80,   /* of the growth passes through those */
    SHARED_PERCENT = 40, /* of the growth passes through a shared caller; a stack with as much is
                            the answer by itself */
    SHARING_STACKS = 3,
};

/* The calls from the outermost on, by function. Node 0 is their root. */
struct call_tree {
    VEC(struct call {
        uint32_t parent;
        uint64_t function;
        double bytes;
        size_t stacks;
    })
    calls;
    struct index index;
};

static struct call *call_from(struct call_tree *tree, uint32_t parent, const struct frame *frame) {
    uint64_t function = frame->function ? (uintptr_t)frame->function : frame->offset;
    uint64_t hash = hash_mix(hash_mix(0, parent), function);
    INDEX_EACH (id, &tree->index, hash)
        if (tree->calls.items[id].parent == parent && tree->calls.items[id].function == function)
            return &tree->calls.items[id];
    index_add(&tree->index, hash, (uint32_t)tree->calls.count);
    VEC_PUSH(tree->calls, (struct call){.parent = parent, .function = function});
    return &tree->calls.items[tree->calls.count - 1];
}

static struct call_tree new_tree(void) {
    struct call_tree tree = {0};
    VEC_PUSH(tree.calls, (struct call){0});
    return tree;
}

static void release(struct call_tree *tree) {
    VEC_FREE(tree->calls);
    index_release(&tree->index);
}

static int largest_first(const void *left, const void *right) {
    return ORDER(((const struct call *)right)->bytes, ((const struct call *)left)->bytes);
}

/* Returns all growth, if it passes through a pool; else 0. */
static double growth_through_pool(const struct snapshot *snapshot, enum figure metric) {
    struct call_tree innermost = new_tree();
    double total = 0, largest = 0, of_pool = 0;
    VEC_EACH (stack, snapshot->stacks) {
        double bytes = (double)stack->figures[metric];
        if (bytes <= 0 || !stack->depth)
            continue;
        call_from(&innermost, 0, stack_frame(snapshot, stack, 0))->bytes += bytes;
        total += bytes;
        largest = fmax(largest, bytes);
    }
    VEC_SORT(innermost.calls, largest_first);
    for (size_t i = 0; i < POOL_FUNCTIONS && i < innermost.calls.count; i++)
        of_pool += innermost.calls.items[i].bytes;
    release(&innermost);
    if (of_pool * 100 < total * POOL_PERCENT || largest * 100 > total * SHARED_PERCENT)
        return 0;
    return total;
}

/* Adds `bytes` along the stack. Returns the innermost level with a name and at least `least`. */
static uint32_t descend(struct call_tree *tree, const struct snapshot *snapshot,
                        const struct stack *stack, double bytes, double least) {
    uint32_t parent = 0, found = 0;
    for (uint32_t level = stack->depth; level--;) {
        const struct frame *frame = stack_frame(snapshot, stack, level);
        struct call *call = call_from(tree, parent, frame);
        call->bytes += bytes;
        call->stacks += bytes > 0;
        if (least && (call->bytes < least || call->stacks < SHARING_STACKS))
            break;
        if (frame->function && !(frame->flags & FRAME_MARKS))
            found = level;
        parent = (uint32_t)(call - tree->calls.items);
    }
    return found;
}

uint32_t *pools_find_shared_callers(const struct snapshot *snapshot, enum figure metric) {
    double total = growth_through_pool(snapshot, metric);
    if (!total)
        return NULL;
    struct call_tree tree = new_tree();
    VEC_EACH (stack, snapshot->stacks)
        if (stack->figures[metric] > 0)
            descend(&tree, snapshot, stack, (double)stack->figures[metric], 0);
    uint32_t *levels = must_calloc(snapshot->stacks.count, sizeof *levels);
    for (size_t i = 0; i < snapshot->stacks.count; i++)
        if (snapshot->stacks.items[i].figures[metric])
            levels[i] = descend(&tree, snapshot, &snapshot->stacks.items[i], 0,
                                total * SHARED_PERCENT / 100);
    release(&tree);
    return levels;
}
