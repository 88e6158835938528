/* process.h: the one process that this collector follows, and what the kernel says of it. */
#pragma once
#include "protocol/pool.h"
#include "protocol/process_block.h"
#include "protocol/settings.h"

/* Up to ENDING_EXIT, its memory is still there. */
enum ending { ENDING_NONE, ENDING_DETACH, ENDING_EXIT, ENDING_SIGNAL, ENDING_EXEC, ENDING_UNKNOWN };

struct process {
    int pid, first_pid, first_collector_pid;
    int proc_fd, maps_fd, pagemap_fd, pid_fd; /* -1 where it was gone too soon */
    unsigned flags;                           /* launch flags */
    struct settings settings;
    struct pool pool;
    uint64_t pool_inode;
    struct process_block *block;
    uint32_t block_unit;
    char *command, name[64];
    int64_t run_id, started_unix_ms;
    int64_t origin_ms;                /* on the monotonic clock; a forked child keeps it */
    int64_t born_ms, inherited_bytes; /* since the origin; both 0 unless it was forked */
    const char *corruption;           /* the first impossible thing seen in shared memory */
    bool had_second_libc;             /* from dlmopen; its allocator is out of the hooks' reach */
    bool fork_was_inexact;
    bool pools_python_objects; /* it is a Python that keeps small objects out of malloc */
    enum ending ending;
    int ending_code; /* the exit status or the signal */
};
extern struct process process;

/* Takes over a new process's block, its folder in /proc and its maps; the last two may be -1. */
void process_adopt(int pid, int proc_fd, int maps_fd, struct process_block *block, uint32_t unit);
/* Reads what programs overwrite: call it while the process waits for us. */
void process_read_identity(void);
int64_t process_now_ms(void);
/* Tells waiting threads that we are alive. Long jobs on the draining thread call it too. */
void process_beat(void);
/* Stops the tracing, and marks every later snapshot. */
void process_note_corruption(const char *what);

/* True once its memory is gone, by death or by exec, or it has detached; `ending` is then set. */
bool process_has_ended(void);
bool process_read_sizes(int64_t *rss_bytes, int64_t *virtual_bytes);
/* Entries of /proc/PID/pagemap for `count` pages from `address`. */
#define PAGE_PRESENT (1ULL << 63)
#define PAGE_SWAPPED (1ULL << 62)
#define PAGE_OF_FILE (1ULL << 61)
bool process_read_pagemap(uint64_t address, uint64_t *entries, size_t count);
/* Why blocks may be live that we know nothing of; NULL if there can be none. */
const char *process_blind_spot(void);
/* Whether an event from that thread, which now awaits our answer, is really its vfork child's. */
bool process_thread_is_in_vfork(uint32_t tid);
/* False if there is no such thread. */
bool process_read_thread_name(uint32_t tid, char *name, size_t size);
