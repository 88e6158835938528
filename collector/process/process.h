/* process.h: the one process that this collector follows: who it is, and the memory that it shares
 * with us. */
#pragma once
#include "collector/process/module_files.h"
#include "collector/process/runtimes/runtimes.h"
#include "protocol/pool.h"
#include "protocol/process_block.h"
#include "protocol/settings.h"
#include "remote/remote.h"

struct known_allocator {
    uint32_t file;
    const char *name, *obstacle; /* the latter is NULL if all of the file's are hooked */
};

/* What holds from an exec or an attach on. A forked child has a copy of its parent's. */
struct program {
    struct settings settings;
    unsigned flags; /* launch flags */
    int first_pid, first_collector_pid;
    struct pool pool;
    uint64_t pool_inode;
    struct module_files *files;
    char *command, name[64];
    int64_t started_unix_ms;
    int64_t origin_ms; /* the same moment on the monotonic clock */
    struct runtimes runtimes;
    bool had_second_libc; /* from dlmopen; its allocator is out of the hooks' reach */
    bool fork_was_inexact;
    bool may_hide_main_pid;                        /* from systemd: see service.h */
    VEC(struct known_allocator) linked_allocators; /* one for each file; a plan's number less 1 */
    /* It is in another pid namespace, so the pids that it reports mean other processes to us. */
    bool is_nested;
    /* The first, and the latest of the others. Forks before a missing one count as the next's. */
    struct ancestor ancestors[ANCESTOR_LIMIT];
    uint32_t ancestor_count;
};

struct process {
    struct program program;
    struct remote remote;
    int pid_fd;    /* -1 if it was gone too soon */
    int inner_pid; /* that it knows itself by */
    struct process_block *block;
    uint32_t block_unit;
    int64_t run_id;
    int64_t forked_ms, inherited_bytes; /* since the origin; both 0 unless it was forked */
    const char *corruption;             /* the first impossible thing seen in shared memory */
    enum ending ending;
    int ending_code;                /* the exit status or the signal */
    _Atomic bool adopts_collectors; /* as pid 1 or a subreaper; the server thread sets it */
};

/* Takes over a process's block, and from then on the kernel tells the process of our death. */
void process_init(struct process *process, const struct program *program, struct remote remote,
                  struct process_block *block, uint32_t unit);
/* In a forked child, whose parent's blocks are those born up to `forked_ms`. */
void process_add_parent(struct process *process, int64_t run_id, int64_t forked_ms);
/* Reads what programs overwrite: call it while the process waits for us. */
void process_read_identity(struct process *process);
/* Once the process is gone, gives its block back to the pool. */
void process_recycle_block(struct process *process);

/* The threads' ids as we see them, in place of those that they know themselves by. One that has
 * ended may become 0. */
void process_translate_tids(const struct process *process, uint32_t *tids, size_t count);

/* Since the program's origin. */
int64_t process_now_ms(const struct process *process);
/* -1 if it cannot be read. */
int64_t process_rss_bytes(const struct process *process);

/* Tells waiting threads that we are alive. Long jobs on the main thread call it too. */
static inline void process_beat(const struct process *process) {
    remote_note_progress(&process->remote);
}

/* Stops the tracing, and marks every later snapshot. Gives false. */
bool process_note_corruption(struct process *process, const char *what);
