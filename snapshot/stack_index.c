#include "snapshot/stack_index.h"
#include "base/text.h"

static uint64_t hash_frames(const uint32_t *frames, size_t depth) {
    return hash_bytes(frames, depth * sizeof *frames);
}

uint32_t stack_index_find_or_add(struct stack_index *index, struct snapshot *snapshot,
                                 const uint32_t *frames, size_t depth, const char *heap) {
    for (uint32_t id = index->index.count; id < snapshot->stacks.count; id++) {
        const struct stack *added = &snapshot->stacks.items[id]; /* by someone else */
        index_add(&index->index, hash_frames(added->frames, added->depth), id);
    }
    uint64_t hash = hash_frames(frames, depth);
    INDEX_EACH (id, &index->index, hash) {
        const struct stack *known = &snapshot->stacks.items[id];
        if (known->depth == depth && text_same(known->heap, heap) &&
            (!depth || !memcmp(known->frames, frames, depth * sizeof *frames)))
            return id;
    }
    index_add(&index->index, hash, (uint32_t)snapshot->stacks.count);
    snapshot_add_stack(snapshot, frames, depth)->heap = snapshot_intern(snapshot, heap);
    return (uint32_t)snapshot->stacks.count - 1;
}

void stack_index_release(struct stack_index *index) {
    index_release(&index->index);
}
