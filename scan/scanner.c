#include "scan/scanner.h"

#include "base/now.h"
#include "base/thread.h"
#include "scan/analysis.h"
#include "scan/stop.h"
#include "snapshot/snap.h"

#include <string.h>

enum { STOPPED_PATIENCE_MS = 5000 };

struct scanner {
    struct channel channel;
    const struct remote *remote;
    struct error *err;
    bool ok;
    struct buffer message;
    struct stopped_process process;
    struct images *images;
    struct graph graph;
    struct block_list mappings;
    struct snapshot *snapshot;
};

static bool receive(struct scanner *scanner, enum channel_kind kind) {
    return channel_receive(&scanner->channel, kind, &scanner->message, scanner->err);
}

static bool is_invalid(struct scanner *scanner) {
    return error_set(scanner->err, "the collector's list of blocks is not valid");
}

static bool accept_offer(struct scanner *scanner, uint64_t *budget_bytes) {
    struct channel_offer offer = {0};
    if (!receive(scanner, CHANNEL_OFFER))
        return false;
    if (scanner->message.count == sizeof offer)
        memcpy(&offer, scanner->message.items, sizeof offer);
    if (offer.version != CHANNEL_VERSION)
        return error_set(scanner->err, "use the mtracer that came with its libmtrace.so");
    if (!stop_find_room(offer.block_count, budget_bytes, scanner->err))
        return false;
    pointer_map_prepare(&scanner->process.pointers, offer.block_count * 3 / 2);
    graph_reserve(&scanner->graph, offer.block_count + offer.block_count / 16);
    return true;
}

static bool ask_for_state(void *context, struct stopped_process *process, struct error *err) {
    struct channel hurried = ((struct scanner *)context)->channel;
    hurried.deadline_ms = now_ms() + STOPPED_PATIENCE_MS;
    return channel_send(&hurried, CHANNEL_STOPPED, NULL, 0, err) &&
           channel_receive_state(&hurried, process, err);
}

/* Borrows the latest message. */
static struct block_list received_blocks(const struct scanner *scanner) {
    return (struct block_list){(struct placed_block *)scanner->message.items,
                               scanner->message.count / sizeof(struct placed_block)};
}

static bool receive_blocks(struct scanner *scanner, uint32_t *highest_stack) {
    do {
        if (!receive(scanner, CHANNEL_BLOCKS))
            return false;
        struct block_list blocks = received_blocks(scanner);
        VEC_EACH (block, blocks) {
            *highest_stack = block->origin > *highest_stack ? block->origin : *highest_stack;
            if (!graph_add_block(&scanner->graph, *block))
                return is_invalid(scanner);
        }
    } while (scanner->message.count);
    graph_end_blocks(&scanner->graph);
    if (!receive(scanner, CHANNEL_MAPPINGS))
        return false;
    struct block_list mappings = received_blocks(scanner);
    VEC_EACH (mapping, mappings) {
        *highest_stack = mapping->origin > *highest_stack ? mapping->origin : *highest_stack;
        VEC_PUSH(scanner->mappings, *mapping);
    }
    return true;
}

static bool receive_model(struct scanner *scanner) {
    uint32_t highest_stack = 0;
    if (!receive_blocks(scanner, &highest_stack) ||
        !channel_send(&scanner->channel, CHANNEL_READY, NULL, 0, scanner->err) ||
        !receive(scanner, CHANNEL_SNAPSHOT))
        return false;
    scanner->snapshot =
        snap_decode(scanner->message.items, scanner->message.count, false, scanner->err);
    VEC_FREE(scanner->message);
    return scanner->snapshot &&
           (highest_stack < scanner->snapshot->stacks.count ||
            !(scanner->graph.blocks.count + scanner->mappings.count) || is_invalid(scanner));
}

static bool scan(struct scanner *scanner) {
    struct error *err = scanner->err;
    struct stopper stopper = {scanner->remote, .describe = ask_for_state, scanner};
    if (!accept_offer(scanner, &stopper.budget_bytes))
        return false;
    scanner->images = images_open(scanner->remote, &scanner->process.pointers);
    if (!stop_and_copy(&stopper, &scanner->process, err) || !receive_model(scanner) ||
        !analysis_run(&scanner->graph, &scanner->process, &scanner->mappings, scanner->images,
                      scanner->snapshot, err))
        return false;
    snapshot_set(scanner->snapshot, FACT_SCAN_PAUSE_US, stopper.pause_us);
    snap_encode(scanner->snapshot, &scanner->message);
    return channel_send(&scanner->channel, CHANNEL_SNAPSHOT, scanner->message.items,
                        scanner->message.count, err);
}

static void *run(void *argument) {
    struct scanner *scanner = argument;
    scanner->ok = scan(scanner);
    return NULL;
}

bool scanner_run(struct channel channel, const struct remote *remote, struct error *err) {
    struct scanner scanner = {channel, remote, err};
    pthread_t thread;
    if (thread_start(&thread, RESOLVER_STACK_BYTES, run, &scanner))
        pthread_join(thread, NULL);
    else
        error_format(err, "the scan cannot start a thread");
    channel_close(&scanner.channel, scanner.ok ? NULL : err->text);
    snapshot_free(scanner.snapshot);
    graph_release(&scanner.graph);
    images_close(scanner.images);
    stopped_process_release(&scanner.process);
    VEC_FREE(scanner.mappings);
    VEC_FREE(scanner.message);
    return scanner.ok;
}
