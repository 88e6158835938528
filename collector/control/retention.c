#include "collector/control/retention.h"
#include "base/thinning.h"

enum { WORTH_FILES_MS = 1000, WORTH_FILES_BYTES = 16 << 20 };

bool retention_wants_files_from_start(const struct process *process) {
    return !(process->program.flags & LAUNCH_DESCENDANT) ||
           process->program.settings.children == CHILDREN_ALL;
}

bool retention_wants_files_by_now(const struct process *process, const struct heap *heap) {
    return process_now_ms(process) - process->forked_ms >= WORTH_FILES_MS ||
           heap->peak_bytes - process->inherited_bytes >= WORTH_FILES_BYTES;
}

static int64_t time_of(const void *snapshots, size_t index) {
    return ((const struct automatic_snapshot *)snapshots)[index].time_ms;
}

struct automatic_snapshot retention_add(struct retention *retention,
                                        struct automatic_snapshot added, uint32_t limit) {
    VEC_PUSH(retention->kept, added);
    if (retention->kept.count <= limit)
        return (struct automatic_snapshot){0};
    size_t chosen = thinning_choose(retention->kept.items, retention->kept.count, time_of);
    struct automatic_snapshot dropped = retention->kept.items[chosen];
    VEC_REMOVE(retention->kept, chosen);
    return dropped;
}
