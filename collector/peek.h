/* peek.h: reads a stopped process's memory through a window. Pages that it has never written read
 * as zeros, and are not brought in. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PEEK_WINDOW_BYTES = 256 << 10 };

struct peek {
    int tid, mem_fd;
    uint64_t start, end; /* of the window */
    bool is_blank, has_failed;
    uint64_t *words;
};

struct peek peek_open(int tid);
void peek_close(struct peek *peek);
/* Moves the window to `address`, and no further than `limit`. Pages that belong to a file are read
 * only `with_files`. */
void peek_move(struct peek *peek, uint64_t address, uint64_t limit, bool with_files);
