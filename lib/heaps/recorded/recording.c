#include "heaps/recorded/recording.h"

#include "base/now.h"
#include "formats/snap.h"
#include "heaps/heaps.h"

#include <string.h>

enum { STOPPED_PATIENCE_MS = 5000 };

bool recording_await_offer(struct recording *recording, struct error *err) {
    struct channel_offer offer = {0};
    if (!channel_receive(&recording->channel, CHANNEL_OFFER, &recording->message, err))
        return false;
    if (recording->message.count == sizeof offer)
        memcpy(&offer, recording->message.items, sizeof offer);
    if (offer.version != CHANNEL_VERSION)
        return error_set(err, "use the mtracer that came with its libmtrace.so");
    recording->block_count = offer.block_count;
    return true;
}

bool recording_ask_for_state(struct recording *recording, const struct remote *remote,
                             struct stopped_process *process, struct error *err) {
    struct channel hurried = recording->channel;
    hurried.deadline_ms = now_ms() + STOPPED_PATIENCE_MS;
    if (!channel_send(&hurried, CHANNEL_STOPPED, NULL, 0, err) ||
        !channel_receive_state(&hurried, process, err))
        return false;
    if (!process->layout.count)
        process->layout = heaps_read_layout(remote, &process->knowledge);
    if (process->layout.count && process->layout.has_second_libc)
        return error_set(err, "it has a second libc, whose blocks were not recorded");
    return true;
}

static bool wrap_whole_heap(struct recording *recording, struct error *err) {
    struct snapshot *whole = recording->snapshot;
    struct snapshot *recorded =
        snap_decode(recording->message.items, recording->message.count, false, err);
    if (!recorded)
        return false;
    snap_encode(whole, &recorded->whole_heap);
    snapshot_set(recorded, FACT_WHOLE_HEAP_BYTES, whole->totals[LIVE_BYTES]);
    snapshot_add_message(
        recorded, NOTE_WHOLE_HEAP,
        "with the blocks that were not recorded, a scan found a heap of %s; --by holder shows it",
        text_bytes(whole->totals[LIVE_BYTES], false).text);
    snapshot_free(whole);
    recording->snapshot = recorded;
    return true;
}

bool recording_send_result(struct recording *recording, bool is_of_whole_heap, struct error *err) {
    struct buffer *message = &recording->message;
    if (is_of_whole_heap && !wrap_whole_heap(recording, err))
        return false;
    message->count = 0;
    snap_encode(recording->snapshot, message);
    return channel_send(&recording->channel, CHANNEL_SNAPSHOT, message->items, message->count, err);
}

void recording_close(struct recording *recording, const char *cause) {
    channel_close(&recording->channel, cause);
    snapshot_free(recording->snapshot);
    recording->snapshot = NULL;
    VEC_FREE(recording->mappings);
    VEC_FREE(recording->message);
}
