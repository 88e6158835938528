#include "collector/mappings.h"

#include "collector/events.h"
#include "collector/heap.h"

#include <search.h>

static void *tree;

/* Pieces that overlap are equal. */
static int by_place(const void *left, const void *right) {
    const struct piece *a = left, *b = right;
    return a->end <= b->start ? -1 : a->start >= b->end;
}

static void insert(struct piece piece) {
    if (piece.start >= piece.end)
        return;
    struct piece *copy = must_calloc(1, sizeof *copy);
    *copy = piece;
    if (!tsearch(copy, &tree, by_place))
        out_of_memory();
}

void mappings_remove(uint64_t start, uint64_t end, struct piece_list *removed) {
    struct piece gone = {start, end, 0};
    for (struct piece **found; start < end && (found = tfind(&gone, &tree, by_place));) {
        struct piece *held = *found, old = *held;
        tdelete(held, &tree, by_place);
        free(held);
        insert((struct piece){old.start, start, old.stack});
        insert((struct piece){end, old.end, old.stack});
        struct piece part = {old.start > start ? old.start : start, old.end < end ? old.end : end,
                             old.stack};
        heap_count_apart(part.stack, -(int64_t)(part.end - part.start), 0);
        events_add_plain(EVENT_UNMAP, part.start, part.end - part.start, part.stack);
        if (removed)
            VEC_PUSH(*removed, part);
    }
}

void mappings_add(struct piece piece) {
    mappings_remove(piece.start, piece.end, NULL);
    insert(piece);
    heap_count_apart(piece.stack, (int64_t)(piece.end - piece.start), 0);
    events_add_plain(EVENT_MAP, piece.start, piece.end - piece.start, piece.stack);
}

static void add_to_list(const void *node, VISIT visit, void *list) {
    if (visit == postorder || visit == leaf)
        VEC_PUSH(*(struct piece_list *)list, **(struct piece *const *)node);
}

struct piece_list mappings_list(void) {
    struct piece_list list = {0};
    twalk_r(tree, add_to_list, &list);
    return list;
}
