/* remote_memory.h: reads a stopped process's memory through a window. Pages that it has never
 * written read as zeros, and are not brought in. */
#pragma once
#include "inspect/remote.h"

enum { REMOTE_WINDOW_BYTES = 256 << 10 };

struct remote_memory {
    const struct remote *remote;
    int tid, mem_fd;
    uint64_t start, end; /* of the window */
    bool is_blank;       /* the window is all zeros, and `words` is not filled in */
    bool has_failed;
    uint64_t *words;
};

/* `tid` is any of its threads. */
struct remote_memory remote_memory_open(const struct remote *remote, int tid);
void remote_memory_close(struct remote_memory *memory);
/* Moves the window to `address`, and no further than `limit`. Pages that belong to a file are read
 * only `with_files`. */
void remote_memory_move(struct remote_memory *memory, uint64_t address, uint64_t limit,
                        bool with_files);
