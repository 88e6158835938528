/* maps.h: reads a process's maps file from the start, only as far as it is asked to. */
#pragma once
#include "base/buffer.h"

struct mapping {
    uint64_t start, end, offset, inode;
    bool is_readable, is_writable, is_executable, is_shared, is_deleted;
    const char *path; /* empty if it has none; valid until the next call */
};

struct maps {
    int fd;
    size_t file_offset, used;
    struct buffer text;
};

/* Borrows `fd`, and leaves its position alone. */
struct maps maps_open(int fd);
bool maps_next(struct maps *maps, struct mapping *mapping);
/* For the lines that an smaps file has after each mapping's. NULL at the end. */
char *maps_next_line(struct maps *maps);
void maps_close(struct maps *maps);
