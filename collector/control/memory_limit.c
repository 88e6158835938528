/* A snapshot is due when a fifth of the limit is left, and again each time that what is left
 * halves. Writing one takes memory out of that same room, and all the workers of a service see the
 * limit at once. So it is only for a process that has itself grown, and whose snapshot fits well.
 */
#include "collector/control/memory_limit.h"

#include "collector/model/folding.h"
#include "remote/headroom.h"

enum {
    /* As 1/N of the limit: */
    FIRST_PART = 5,    /* the room at which the first snapshot is due */
    REARMING_PART = 3, /* with more room than this, it starts afresh */
    STEP_PART = 200,   /* the growth that is worth a look, or a snapshot */
    FAR_LOOK_MS = 1000,
    NEAR_LOOK_MS = 100,
    NO_LIMIT_LOOK_MS = 10000,
    WRITING_BYTES = 1 << 20, /* beside what its stacks take */
};

static bool is_due(struct memory_limit *limit, const struct process *process,
                   const struct model *model, struct headroom room) {
    if (room.bytes > room.limit_bytes / REARMING_PART)
        limit->due_below_bytes = limit->taken_at_bytes = 0;
    int64_t due_below_bytes = limit->due_below_bytes;
    if (!due_below_bytes)
        due_below_bytes = room.limit_bytes / FIRST_PART;
    if (room.bytes > due_below_bytes)
        return false;
    int64_t rss_bytes = process_rss_bytes(process);
    size_t cost_bytes = WRITING_BYTES + folding_snapshot_bytes(model);
    int64_t base_bytes = limit->taken_at_bytes ? limit->taken_at_bytes : process->inherited_bytes;
    if (rss_bytes - base_bytes < limit->step_bytes || (int64_t)cost_bytes > room.bytes / 2)
        return false;
    limit->taken_at_bytes = rss_bytes;
    limit->due_below_bytes = room.bytes / 2 + 1;
    return true;
}

static int64_t ms_until_next_look(struct headroom room) {
    if (!room.limit_bytes)
        return NO_LIMIT_LOOK_MS;
    return room.bytes > room.limit_bytes / 2 ? FAR_LOOK_MS : NEAR_LOOK_MS;
}

struct due_snapshot memory_limit_next(struct memory_limit *limit, const struct process *process,
                                      const struct model *model) {
    int64_t now_ms = model->heap.clock.now_ms;
    int64_t live_bytes = model->heap.live_bytes;
    if (now_ms >= limit->next_look_ms ||
        (limit->step_bytes && live_bytes - limit->looked_at_bytes >= limit->step_bytes)) {
        struct headroom room = headroom_before_kill(process->remote.proc_fd);
        limit->looked_at_bytes = live_bytes;
        limit->step_bytes = room.limit_bytes / STEP_PART;
        limit->next_look_ms = now_ms + ms_until_next_look(room);
        if (room.limit_bytes && is_due(limit, process, model, room))
            return (struct due_snapshot){.trigger = TRIGGER_LIMIT, .is_automatic = true};
    }
    return (struct due_snapshot){.wait_ms = limit->next_look_ms - now_ms};
}
