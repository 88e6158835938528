/* remote.h: another process, held by descriptors so that a reused pid cannot take its place. A core
 * file can stand in for one: it then has a maps file that was made up for it, and no folder. */
#pragma once
#include "remote/dump.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct remote {
    int pid;
    int proc_fd, maps_fd, pagemap_fd; /* -1 where it was gone too soon, or may not be read */
    int mem_fd;                       /* -1 until remote_hold_memory */
    _Atomic uint32_t *progress;       /* if not NULL, long jobs count it up as a sign of life */
    const struct dump *dump;          /* NULL for a real process */
    /* Only if it has other files than we do, as in a container: its root, which outlasts it. */
    int root_fd;
    char root[32]; /* a path that leads there; else empty */
};

/* Takes over its folder in /proc and its maps file; either may be -1. */
struct remote remote_adopt(int pid, int proc_fd, int maps_fd);
/* It holds the memory too. */
struct remote remote_open(int pid);
/* A new descriptor of its memory, which works whichever threads end; or -1. */
int remote_open_memory(const struct remote *remote);
/* Keeps one, so that the memory can be read after we have given up the right to open it. */
void remote_hold_memory(struct remote *remote);
void remote_close(struct remote *remote);

/* Of one that holds its memory. The kernel makes the same test for that as for ptrace. */
static inline bool remote_may_read(const struct remote *remote) {
    return remote->mem_fd >= 0;
}

static inline void remote_note_progress(const struct remote *remote) {
    if (remote->progress) /* relaxed: it only has to change */
        atomic_fetch_add_explicit(remote->progress, 1, memory_order_relaxed);
}

/* False after its death or an exec. */
bool remote_has_memory(const struct remote *remote);
bool remote_read_sizes(const struct remote *remote, int64_t *rss_bytes, int64_t *virtual_bytes);

/* A larger one is a sanitizer's shadow or the like, and too slow to go through page by page. */
#define LARGEST_AREA_BYTES (1ULL << 38)

/* Entries of /proc/PID/pagemap for `count` pages from `address`. */
#define PAGE_PRESENT (1ULL << 63)
#define PAGE_SWAPPED (1ULL << 62)
#define PAGE_OF_FILE (1ULL << 61)
#define PAGE_EXCLUSIVE (1ULL << 56)
bool remote_read_pagemap(const struct remote *remote, uint64_t address, uint64_t *entries,
                         size_t count);

/* How far a mapping from `start` to `end` may have anything but zeros. */
uint64_t remote_end_of_data(const struct remote *remote, uint64_t start, uint64_t end);

/* The processor core on which that thread ran last, or -1. */
int remote_read_core(const struct remote *remote, uint32_t tid);
/* `tid` is as we see it. False if there is no such thread. */
bool remote_read_thread_name(const struct remote *remote, uint32_t tid, char *name, size_t size);
