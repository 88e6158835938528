#include "scan/stop.h"

#include "base/now.h"
#include "base/proc.h"
#include "base/text.h"
#include "remote/headroom.h"
#include "scan/analysis.h"

#include <stdio.h>

bool stop_is_long(const struct remote *remote, char *text, size_t size) {
    int64_t rss_bytes = 0, virtual_bytes;
    remote_read_sizes(remote, &rss_bytes, &virtual_bytes);
    int64_t ms = pointer_map_expected_ms(rss_bytes);
    snprintf(text, size, "the scan will stop process %d for about %s, to read its %s", remote->pid,
             text_duration((double)ms).text, text_bytes(rss_bytes, false).text);
    return ms > 1000;
}

bool stop_find_room(uint64_t block_count, uint64_t *budget_bytes, struct error *err) {
    enum { FIXED_BYTES = 24 << 20 /* symbols, types and the first pointers */ };
    proc_volunteer_for_oom_kill();
    if (block_count > GRAPH_BLOCK_LIMIT)
        return error_set(err, "it has more than the limit of %s blocks",
                         text_count(GRAPH_BLOCK_LIMIT, false).text);
    struct headroom room = headroom_read("");
    int64_t need = FIXED_BYTES + (int64_t)block_count * SCAN_BYTES_PER_BLOCK;
    int64_t spare = room.bytes - room.bytes / 8 - need; /* the program grows meanwhile */
    *budget_bytes = FIXED_BYTES / 2 + (uint64_t)(spare / SCAN_BYTES_PER_POINTER * 8);
    if (spare > 0)
        return true;
    const char *where = "of the machine's memory";
    if (room.limit_bytes)
        where = "under the memory limit; run `mtracer holders` as root from "
                "outside the service's cgroup, or raise the limit";
    int64_t least_room = need + need / 7; /* of which `need` is all but an eighth */
    return error_set(err, "a scan needs about %s, and only %s is left %s",
                     text_bytes(least_room, false).text, text_bytes(room.bytes, false).text, where);
}

bool stop_and_copy(struct stopper *stopper, struct stopped_process *process, struct error *err) {
    struct freeze freeze;
    int64_t start_us = now_us();
    struct freeze_rules rules = {.avoided = stopper->busy_code.items,
                                 .avoided_count = stopper->busy_code.count};
    if (!freeze_begin(&freeze, stopper->remote, rules, err))
        return false;
    process->pid = stopper->remote->pid;
    process->threads = freeze.threads;
    freeze.threads = (struct frozen_threads){0};
    bool ok = stopper->describe(stopper->context, process, err);
    if (ok)
        ok = pointer_map_copy(&process->pointers, stopper->remote, process->threads.items[0].tid,
                              &process->layout, stopper->budget_bytes, err);
    freeze_end(&freeze);
    stopper->pause_us = now_us() - start_us;
    VEC_EACH (thread, process->threads) /* one that has ended by now stays nameless */
        remote_read_thread_name(stopper->remote, (uint32_t)thread->tid, thread->name,
                                sizeof thread->name);
    return ok;
}
