#include "scan/scanner.h"

#include "base/now.h"
#include "base/text.h"
#include "formats/snap.h"
#include "scan/stop.h"
#include "scan/whole_heap.h"

#include <string.h>

enum { STOPPED_PATIENCE_MS = 5000 };

struct scanner {
    struct channel channel;
    struct scan scan;
    struct error *err;
    struct buffer message;
    struct snapshot *snapshot;
    struct debug_search search;
    int64_t pause_us;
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
    pointer_map_prepare(&scanner->scan.process.pointers, offer.block_count * 3 / 2);
    graph_reserve(&scanner->scan.graph, offer.block_count + offer.block_count / 16);
    return true;
}

static bool ask_for_state(void *context, struct stopped_process *process, struct error *err) {
    const struct scanner *scanner = context;
    struct channel hurried = scanner->channel;
    hurried.deadline_ms = now_ms() + STOPPED_PATIENCE_MS;
    if (!channel_send(&hurried, CHANNEL_STOPPED, NULL, 0, err) ||
        !channel_receive_state(&hurried, process, err))
        return false;
    if (!process->layout.count)
        process->layout = layout_read(scanner->scan.remote, &process->knowledge);
    return (process->layout.count || error_set(err, "the list of its mappings cannot be read")) &&
           (!process->layout.has_second_libc ||
            error_set(err, "it has a second libc, whose blocks were not recorded"));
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
            if (!graph_add_block(&scanner->scan.graph, *block))
                return is_invalid(scanner);
        }
    } while (scanner->message.count);
    graph_end_blocks(&scanner->scan.graph);
    if (!receive(scanner, CHANNEL_MAPPINGS))
        return false;
    struct block_list mappings = received_blocks(scanner);
    VEC_EACH (mapping, mappings) {
        *highest_stack = mapping->origin > *highest_stack ? mapping->origin : *highest_stack;
        VEC_PUSH(scanner->scan.mappings, *mapping);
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
    if (!scanner->scan.process.is_partly_recorded)
        VEC_FREE(scanner->message);
    return scanner->snapshot &&
           (highest_stack < scanner->snapshot->stacks.count ||
            !(scanner->scan.graph.blocks.count + scanner->scan.mappings.count) ||
            is_invalid(scanner));
}

/* Of a partial trace: the snapshot that was scanned goes inside a second copy of the collector's.
 */
static bool wrap_whole_heap(struct scanner *scanner) {
    struct snapshot *whole = scanner->snapshot,
                    *recorded = snap_decode(scanner->message.items, scanner->message.count, false,
                                            scanner->err);
    if (!recorded)
        return false;
    snap_encode(whole, &recorded->whole_heap);
    snapshot_set(recorded, FACT_WHOLE_HEAP_BYTES, whole->totals[LIVE_BYTES]);
    snapshot_add_message(
        recorded, NOTE_WHOLE_HEAP,
        "with the blocks that were not recorded, a scan found a heap of %s; --by holder shows it",
        text_bytes(whole->totals[LIVE_BYTES], false).text);
    snapshot_free(whole);
    scanner->snapshot = recorded;
    return true;
}

static bool analyse(void *context, struct error *err) {
    struct scanner *scanner = context;
    struct scan *scan = &scanner->scan;
    if (!receive_model(scanner))
        return false;
    scan->process.is_forked = scanner->snapshot->ancestors.count;
    snapshot_set(scanner->snapshot, FACT_SCAN_PAUSE_US, scanner->pause_us);
    if (!(scan->process.is_partly_recorded
              ? whole_heap_run(scan, scanner->snapshot, err) && wrap_whole_heap(scanner)
              : analysis_run(scan, scanner->snapshot, err)))
        return false;
    scanner->message.count = 0;
    snap_encode(scanner->snapshot, &scanner->message);
    return channel_send(&scanner->channel, CHANNEL_SNAPSHOT, scanner->message.items,
                        scanner->message.count, err);
}

static bool converse(struct scanner *scanner, struct error *err) {
    struct scan *scan = &scanner->scan;
    scan->images = images_open(scan->remote, &scan->process.pointers, &scanner->search);
    struct stopper stopper = {.remote = scan->remote,
                              .malloc_code = stop_find_malloc(scan->images),
                              .describe = ask_for_state,
                              .context = scanner};
    if (!accept_offer(scanner, &stopper.budget_bytes) ||
        !stop_and_copy(&stopper, &scan->process, err))
        return false;
    scanner->pause_us = stopper.pause_us;
    return analysis_start(analyse, scanner, err);
}

static bool run(void *context, struct buffer *unused, struct error *err) {
    (void)unused;
    struct scanner *scanner = context;
    scanner->err = err;
    analysis_close_others(scanner->scan.remote, &scanner->channel);
    bool ok = converse(scanner, err);
    channel_close(&scanner->channel, ok ? NULL : err->text);
    snapshot_free(scanner->snapshot);
    scan_release(&scanner->scan);
    VEC_FREE(scanner->message);
    return ok;
}

bool scanner_run(struct channel channel, const struct remote *remote,
                 const struct debug_search *search, bool spares_a_process, struct error *err) {
    struct scanner scanner = {
        .channel = channel, .scan.remote = remote, .search = images_search_for(remote, search)};
    struct rights rights = rights_of_process(remote->proc_fd);
    if (spares_a_process && rights.is_as_ours)
        return run(&scanner, NULL, err);
    struct confinement confinement = analysis_confinement(remote, &scanner.search, rights);
    struct buffer unused = {0};
    bool ok = confined_run(&confinement, run, &scanner, &unused, err);
    channel_close(&scanner.channel, ok ? NULL : err->text);
    VEC_FREE(unused);
    return ok;
}
