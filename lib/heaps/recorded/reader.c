/* The heap reader for the blocks that a collector has recorded, under any allocator. */
#include "heaps/reader.h"

#include "formats/snap.h"
#include "heaps/recorded/recording.h"

struct recorded_heap {
    struct opened_heap heap;
    struct recording *recording;
    struct stopped_process *process;
    uint64_t stack_count; /* that the blocks and mappings so far need */
};

static bool is_needed(const struct heap_input *input) {
    return input->recording;
}

static struct opened_heap *open_heap(const struct heap_input *input) {
    struct recorded_heap *own = must_calloc(1, sizeof *own);
    uint64_t offered = input->recording->block_count; /* it ran on for a moment after that */
    *own = (struct recorded_heap){.heap = {.block_count = offered + offered / 16, .is_found = true},
                                  .recording = input->recording,
                                  .process = input->process};
    return &own->heap;
}

static bool refuse(struct error *err) {
    return error_set(err, "the collector's list of blocks is not valid");
}

/* `*blocks` borrows the message. */
static bool receive_list(struct recorded_heap *own, enum channel_kind kind,
                         struct block_list *blocks, struct error *err) {
    struct buffer *message = &own->recording->message;
    if (!channel_receive(&own->recording->channel, kind, message, err))
        return false;
    *blocks = (struct block_list){.items = (struct placed_block *)message->items,
                                  .count = message->count / sizeof *blocks->items};
    VEC_EACH (block, *blocks)
        if (block->origin >= own->stack_count)
            own->stack_count = (uint64_t)block->origin + 1;
    return true;
}

static bool receive_snapshot(struct recorded_heap *own, struct error *err) {
    struct recording *recording = own->recording;
    struct buffer *message = &recording->message;
    if (!channel_send(&recording->channel, CHANNEL_READY, NULL, 0, err) ||
        !channel_receive(&recording->channel, CHANNEL_SNAPSHOT, message, err))
        return false;
    recording->snapshot = snap_decode(message->items, message->count, false, err);
    if (!recording->snapshot)
        return false;
    if (own->stack_count > recording->snapshot->stacks.count)
        return refuse(err);
    own->process->is_forked = recording->snapshot->ancestors.count;
    return true;
}

static bool list(struct opened_heap *heap, block_visitor *visit, void *context, struct error *err) {
    struct recorded_heap *own = (struct recorded_heap *)heap;
    struct block_list blocks;
    do {
        if (!receive_list(own, CHANNEL_BLOCKS, &blocks, err))
            return false;
        VEC_EACH (block, blocks)
            if (!visit(context, *block))
                return refuse(err);
    } while (own->recording->message.count);
    if (!receive_list(own, CHANNEL_MAPPINGS, &blocks, err))
        return false;
    VEC_EACH (mapping, blocks)
        VEC_PUSH(own->recording->mappings, *mapping);
    return receive_snapshot(own, err);
}

static void close_heap(struct opened_heap *heap) {
    free(heap);
}

const struct heap_reader recorded_reader = {
    .is_needed = is_needed, .open = open_heap, .list = list, .close = close_heap};
