/* pruning.h: removes old files from the folder that holds the processes' directories. It counts and
 * touches only our own files, in directories of this user that are marked as under MTRACE_DISK. */
#pragma once
#include <stdint.h>

struct disk_use {
    int64_t bytes;
    int64_t event_bytes; /* the part of those in the event logs of running processes */
};

/* What a file of that size takes. */
static inline int64_t disk_bytes_for(int64_t size) {
    enum { BLOCK_BYTES = 4096 };
    return (size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

/* Aims at `target_bytes`, but gives up what is precious only to get under `limit_bytes`. Returns
 * what is left, which is more than that if the running processes need more. */
struct disk_use pruning_reduce_to(int folder_fd, int64_t target_bytes, int64_t limit_bytes);
