/* recording.h: a scanner's side of the conversation with a collector, in which it gets the recorded
 * blocks. The calls come in the order below; the heap reader lists the blocks after the second. */
#pragma once
#include "base/block_list.h"
#include "heaps/recorded/channel.h"
#include "snapshot/snapshot.h"

/* Zeroed but for the channel. */
struct recording {
    struct channel channel;
    uint64_t block_count; /* about */
    /* Once the blocks are listed: the snapshot whose stacks they refer to, and the direct mappings.
     */
    struct snapshot *snapshot;
    struct block_list mappings;
    struct buffer message; /* the latest */
};

bool recording_await_offer(struct recording *recording, struct error *err);
/* Once the process stands still: fills in all but its threads and pointers. */
bool recording_ask_for_state(struct recording *recording, const struct remote *remote,
                             struct stopped_process *process, struct error *err);
/* Hands its snapshot back, with the scan in it. If that `is_of_whole_heap`, it goes inside a copy
 * of the snapshot as it came. */
bool recording_send_result(struct recording *recording, bool is_of_whole_heap, struct error *err);
/* Tells the collector of a failure, unless `cause` is NULL. */
void recording_close(struct recording *recording, const char *cause);
