#include "snapshot/call_tree.h"

#include <string.h>

struct placed_stack {
    union {
        const uint32_t *frames;
        uint64_t position; /* in a tree of walks: at the level of the node that it is in */
    };
    uint32_t depth, slot;
    int64_t value, before;
};

struct call_tree {
    struct arena *home;
    unsigned options;
    struct frame_walker walker;
    struct call_node root;
    struct placed_stack *members, *spare;
    uint32_t *slot_of_frame; /* while a node is being opened: its child's number, from 1 */
    struct call_node *slots;
};

static void count_in(struct call_node *node, const struct placed_stack *member) {
    node->value += member->value;
    node->before += member->before;
    node->weight += llabs(member->value);
    node->count++;
}

struct call_tree *call_tree_of_walks(struct arena *home, const struct snapshot *snapshot,
                                     size_t most, struct frame_walker walker) {
    struct call_tree *tree = ARENA_NEW(home, struct call_tree, 1);
    *tree = (struct call_tree){
        .home = home,
        .walker = walker,
        .members = ARENA_NEW(home, struct placed_stack, most),
        .spare = ARENA_NEW(home, struct placed_stack, most),
        .slot_of_frame = ARENA_NEW(home, uint32_t, snapshot->frames.count),
        .slots = ARENA_NEW(home, struct call_node, snapshot->frames.count + 1),
    };
    return tree;
}

void call_tree_add(struct call_tree *tree, uint64_t position, int64_t value) {
    struct placed_stack *member = &tree->members[tree->root.count];
    *member = (struct placed_stack){.position = position, .value = value};
    count_in(&tree->root, member);
}

struct call_tree *call_tree_new(struct arena *home, const struct snapshot *snapshot,
                                enum figure figure, const int64_t *before, unsigned options) {
    struct call_tree *tree =
        call_tree_of_walks(home, snapshot, snapshot->stacks.count, (struct frame_walker){0});
    tree->options = options;
    VEC_EACH (stack, snapshot->stacks) {
        struct placed_stack member = {
            .frames = stack->frames, .depth = stack->depth, .value = stack->figures[figure]};
        if (before)
            member.before = before[stack - snapshot->stacks.items];
        if (!member.value && !member.before)
            continue;
        if (options & TREE_ENDS_AT_MAIN)
            member.depth = stack_depth_to_main(snapshot, stack);
        tree->members[tree->root.count] = member;
        count_in(&tree->root, &member);
    }
    return tree;
}

struct call_node *call_tree_root(struct call_tree *tree) {
    return &tree->root;
}

static int heaviest_first(const void *left, const void *right) {
    const struct call_node *a = left, *b = right;
    if (a->weight != b->weight)
        return ORDER(b->weight, a->weight);
    return ORDER(a->frame, b->frame);
}

/* Each member is asked once at each level. False if it ends there. */
static bool frame_at(const struct call_tree *tree, struct placed_stack *member, uint32_t level,
                     uint32_t *frame) {
    if (tree->walker.next)
        return tree->walker.next(tree->walker.context, &member->position, frame);
    if (level >= member->depth)
        return false;
    uint32_t from_innermost = tree->options & TREE_TOP_DOWN ? member->depth - 1 - level : level;
    *frame = member->frames[from_innermost];
    return true;
}

/* Slot 0 takes the stacks that end at this node. Returns the last slot used. */
static uint32_t deal_into_slots(struct call_tree *tree, const struct call_node *node) {
    uint32_t last = 0;
    tree->slots[0] = (struct call_node){0};
    for (struct placed_stack *member = tree->members + node->first, *end = member + node->count;
         member < end; member++) {
        member->slot = 0;
        uint32_t frame = 0;
        if (frame_at(tree, member, node->level, &frame)) {
            if (!tree->slot_of_frame[frame]) {
                tree->slot_of_frame[frame] = ++last;
                tree->slots[last] = (struct call_node){.frame = frame, .level = node->level + 1};
            }
            member->slot = tree->slot_of_frame[frame];
        }
        count_in(&tree->slots[member->slot], member);
    }
    return last;
}

/* A counting sort of the node's members by slot, which gives each slot its `first`. */
static void group_by_slot(struct call_tree *tree, const struct call_node *node, uint32_t last) {
    uint32_t end = node->first;
    for (uint32_t slot = 0; slot <= last; slot++) {
        end += tree->slots[slot].count;
        tree->slots[slot].first = end;
    }
    if (last == 1 && !tree->slots[0].count) { /* all go to one child, so none need move */
        tree->slots[1].first = node->first;
        return;
    }
    memcpy(tree->spare, tree->members + node->first, node->count * sizeof *tree->spare);
    for (uint32_t i = 0; i < node->count; i++)
        tree->members[--tree->slots[tree->spare[i].slot].first] = tree->spare[i];
}

/* Also clears `slot_of_frame` for the next node. */
static void make_children(struct call_tree *tree, struct call_node *node, uint32_t last) {
    node->children = ARENA_NEW(tree->home, struct call_node, last);
    for (uint32_t slot = 1; slot <= last; slot++) {
        tree->slot_of_frame[tree->slots[slot].frame] = 0;
        if (tree->slots[slot].weight)
            node->children[node->child_count++] = tree->slots[slot];
    }
    sort(node->children, node->child_count, sizeof *node->children, heaviest_first);
}

void call_tree_open(struct call_tree *tree, struct call_node *node) {
    if (node->is_open)
        return;
    node->is_open = true;
    uint32_t last = deal_into_slots(tree, node);
    group_by_slot(tree, node, last);
    make_children(tree, node, last);
}
