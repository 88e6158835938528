/* retention.h: decides what stays on disk: whether a process has files at all, and which of its
 * automatic snapshots are kept. Empty when zeroed. */
#pragma once
#include "collector/model/heap.h"
#include "collector/process/process.h"

struct automatic_snapshot {
    uint32_t number; /* from 1 */
    int64_t time_ms;
};

struct retention {
    VEC(struct automatic_snapshot) kept; /* oldest first */
};

/* The first traced process always has files. So has a descendant that lives long or grows. */
bool retention_wants_files_from_start(const struct process *process);
bool retention_wants_files_by_now(const struct process *process, const struct heap *heap);

/* Returns the one to remove, so that at most `limit` stay; its number is 0 if there is none. */
struct automatic_snapshot retention_add(struct retention *retention,
                                        struct automatic_snapshot added, uint32_t limit);
