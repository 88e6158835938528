/* open_files.h: the shared memory that a process keeps by descriptors alone: its memfds, and the
 * files of a tmpfs that have been deleted. */
#pragma once
#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

struct open_file {
    const char *name;
    uint64_t device, inode;
    int64_t bytes;
};
struct open_files {
    struct open_file *items; /* each once, in order of inode */
    size_t count, capacity;
};

/* Of the process whose folder in /proc that is. False if its descriptors cannot be seen. */
bool open_files_read(int proc_fd, struct arena *home, struct open_files *files);
/* The one with that inode and name, or NULL. */
struct open_file *open_files_find(const struct open_files *files, uint64_t inode, const char *name);
