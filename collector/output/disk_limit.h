/* disk_limit.h: keeps a family's files within MTRACE_DISK. Writer thread only. */
#pragma once
#include "collector/output/output_dir.h"
#include "collector/output/pruning.h"

/* Zeroed but for the first three fields. With a limit of 0 it does nothing. */
struct disk_limit {
    int64_t bytes;
    struct output_dir *dir;
    struct log *log;
    int ledger_fd;
    bool holds_ledger, has_complained;
};

/* Makes room for that much, before it is written; disk_limit_end must follow the writing. A
 * snapshot is always let in. Events are not once the event logs have half the limit. */
bool disk_limit_begin(struct disk_limit *limit, struct disk_use more);
void disk_limit_end(struct disk_limit *limit);
