/* remote_memory.h: reads a stopped process's memory through a window, and brings in no page
 * unless it is asked to. */
#pragma once
#include "remote/remote.h"

enum { REMOTE_WINDOW_BYTES = 256 << 10 };

struct remote_memory {
    const struct remote *remote;
    int tid, mem_fd;
    uint64_t start, end; /* of the window */
    bool is_blank;       /* the window is all zeros, and `words` is not filled in */
    bool has_failed;
    uint64_t *words;
};

/* `tid` is a thread of it that cannot end meanwhile, which makes the window quicker; or 0. */
struct remote_memory remote_memory_open(const struct remote *remote, int tid);
void remote_memory_close(struct remote_memory *memory);
/* A few bytes, past the window. This does bring their page in, and the process may be running. */
bool remote_memory_read(const struct remote_memory *memory, uint64_t address, void *to,
                        size_t size);
/* A few bytes within one page. False for a page that was never written, which stays so. */
bool remote_memory_read_if_written(const struct remote_memory *memory, uint64_t address, void *to,
                                   size_t size);
/* Which pages are read; the others count as zeros. */
enum pages { PAGES_WRITTEN, PAGES_RESIDENT, PAGES_ALL };
/* Moves the window to `address`, and no further than `limit`. */
void remote_memory_move(struct remote_memory *memory, uint64_t address, uint64_t limit,
                        enum pages pages);
