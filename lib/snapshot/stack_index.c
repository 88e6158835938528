#include "snapshot/stack_index.h"
#include "base/text.h"

static uint64_t hash_stack(const uint32_t *frames, size_t depth, uint32_t tag) {
    return hash_mix(hash_bytes(frames, depth * sizeof *frames), tag);
}

static uint32_t tag_of(const struct stack_index *index, uint32_t id) {
    return id < index->tags.count ? index->tags.items[id] : 0;
}

uint32_t stack_index_find_or_add_tagged(struct stack_index *index, struct snapshot *snapshot,
                                        const uint32_t *frames, size_t depth, const char *heap,
                                        uint32_t tag) {
    for (uint32_t id = index->index.count; id < snapshot->stacks.count; id++) {
        const struct stack *added = &snapshot->stacks.items[id]; /* by someone else */
        index_add(&index->index, hash_stack(added->frames, added->depth, 0), id);
    }
    uint64_t hash = hash_stack(frames, depth, tag);
    INDEX_EACH (id, &index->index, hash) {
        const struct stack *known = &snapshot->stacks.items[id];
        if (known->depth == depth && tag_of(index, id) == tag && text_same(known->heap, heap) &&
            (!depth || !memcmp(known->frames, frames, depth * sizeof *frames)))
            return id;
    }
    index_add(&index->index, hash, (uint32_t)snapshot->stacks.count);
    struct stack *added = snapshot_add_stack(snapshot, frames, depth);
    added->heap = snapshot_intern(snapshot, heap);
    while (tag && index->tags.count < snapshot->stacks.count)
        VEC_PUSH(index->tags, 0);
    if (tag)
        index->tags.items[snapshot->stacks.count - 1] = tag;
    return (uint32_t)snapshot->stacks.count - 1;
}

uint32_t stack_index_find_or_add(struct stack_index *index, struct snapshot *snapshot,
                                 const uint32_t *frames, size_t depth, const char *heap) {
    return stack_index_find_or_add_tagged(index, snapshot, frames, depth, heap, 0);
}

void stack_index_release(struct stack_index *index) {
    index_release(&index->index);
    VEC_FREE(index->tags);
}
