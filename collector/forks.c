#include "collector/forks.h"

#include "base/files.h"
#include "base/maps.h"
#include "base/proc.h"
#include "collector/heap.h"
#include "collector/output.h"
#include "collector/process.h"
#include "collector/schedule.h"
#include "collector/server.h"
#include "collector/writer.h"

#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

enum {
    BIRTH_WAIT_MS = 1000,       /* the parent's rings wait for this */
    LATE_BIRTH_WAIT_MS = 30000, /* only the child's own collector does */
    ORPHAN_WAIT_MS = 2000,      /* a parent that died in mid-fork may have made no child */
    SLICE_US = 2000,            /* nothing wakes us if the child is killed */
    LATE_SLICE_US = 50000,
};

/* The process is in another pid namespace, so the pids that it and its children report mean other
 * processes to us. */
static bool is_nested;

/* Waits while the birth is pending, and the process of `pid_fd`, if any, lives. */
static void await_while_alive(struct process_block *child, int64_t limit_ms, int pid_fd) {
    for (int64_t end_ms = process_now_ms() + limit_ms;
         child->birth == BIRTH_PENDING && process_now_ms() < end_ms &&
         poll(&(struct pollfd){.fd = pid_fd, .events = POLLIN}, 1, 0) <= 0;) {
        futex_wait(&child->birth, BIRTH_PENDING, LATE_SLICE_US);
        child->heartbeat++;
    }
}

static void await_late_birth(struct process_block *child) {
    if (child->birth != BIRTH_PENDING)
        return;
    int parent = (int)syscall(SYS_pidfd_open, process.pid, 0);
    if (parent >= 0 || errno != ESRCH)
        await_while_alive(child, LATE_BIRTH_WAIT_MS, parent);
    close(parent);
    await_while_alive(child, ORPHAN_WAIT_MS, -1);
}

static bool has_died(const struct process_block *child) {
    uint32_t number = child->fork_number;
    uint64_t newborn = process.block->newborns[number % NEWBORN_SLOTS];
    if (!newborn || newborn >> 32 != number || is_nested)
        return false;
    int fd = (int)syscall(SYS_pidfd_open, (int32_t)newborn, 0);
    if (fd < 0)
        return errno == ESRCH;
    bool is_dead = poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) > 0;
    close(fd);
    return is_dead;
}

static void await_birth(struct process_block *child) {
    for (int64_t end_ms = process_now_ms() + BIRTH_WAIT_MS;
         child->birth == BIRTH_PENDING && process_now_ms() < end_ms; process.block->heartbeat++) {
        if (has_died(child))
            atomic_compare_exchange_strong(&child->birth, &(uint32_t){BIRTH_PENDING}, BIRTH_FAILED);
        futex_wait(&child->birth, BIRTH_PENDING, SLICE_US);
    }
}

struct process_block *forks_await_child(uint32_t unit) {
    if (!unit) {
        output_log("a forked child runs untraced: there was no shared memory left for it");
        return NULL;
    }
    struct process_block *child =
        unit > POOL_FIRST_PROCESS_UNIT ? pool_map(&process.pool, unit, sizeof *child) : NULL;
    if (!child || child->collector_tid) {
        process_note_corruption("an impossible fork");
        return NULL;
    }
    child->collector_tid = (uint32_t)getpid(); /* so that no record can name it twice */
    await_birth(child);
    if (child->birth != BIRTH_FAILED)
        return child;
    pool_recycle(&process.pool, unit, child, sizeof *child);
    return NULL;
}

static bool shows_unit(int maps_fd, uint32_t unit) {
    struct maps maps = maps_open(maps_fd);
    uint64_t offset = (uint64_t)unit * POOL_UNIT_BYTES;
    bool found = false;
    for (struct mapping mapping; !found && maps_next(&maps, &mapping);)
        found = mapping.is_shared && mapping.inode == process.pool_inode &&
                offset - mapping.offset < mapping.end - mapping.start;
    maps_close(&maps);
    return found;
}

/* The pid in shared memory is only a claim. It is good if that process has the child's block. The
 * maps that showed it are kept: opened again, they could be those of a program that it has executed
 * since. */
static int open_if_child(int pid, uint32_t unit, bool trusts_undumpable, int *maps_fd) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    int proc_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
        fd = openat(proc_fd, "maps", O_RDONLY | O_CLOEXEC);
    /* A child that made itself undumpable cannot be checked, nor looked into. */
    bool found = fd < 0 ? errno == EACCES && trusts_undumpable : shows_unit(fd, unit);
    if (found) {
        *maps_fd = fd;
        return proc_fd;
    }
    close(fd);
    close(proc_fd);
    return -1;
}

static void list_children(struct buffer *pids) {
    char pattern[64];
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/children", process.pid);
    glob_t lists = {0};
    glob(pattern, GLOB_NOSORT, NULL, &lists);
    for (size_t i = 0; i < lists.gl_pathc; i++)
        file_read(AT_FDCWD, lists.gl_pathv[i], pids);
    globfree(&lists);
}

static void list_everyone(struct buffer *pids) {
    glob_t folders = {0};
    glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &folders);
    for (size_t i = 0; i < folders.gl_pathc; i++)
        buffer_printf(pids, "%s ", folders.gl_pathv[i] + strlen("/proc/"));
    globfree(&folders);
}

/* In another pid namespace, the child knows itself by another number than we do. */
static int find_by_inner_pid(bool among_children, uint32_t unit, int *pid, int *maps_fd) {
    struct buffer pids = {0};
    (among_children ? list_children : list_everyone)(&pids);
    int proc_fd = -1, candidate;
    for (char *at = buffer_text(&pids); proc_fd < 0 && (candidate = (int)strtol(at, &at, 10));)
        if (candidate != getpid() && proc_inner_pid(candidate) == *pid &&
            (proc_fd = open_if_child(candidate, unit, among_children, maps_fd)) >= 0)
            *pid = candidate;
    VEC_FREE(pids);
    return proc_fd;
}

static void follow(struct process_block *child, uint32_t unit, bool is_inexact) {
    file_close_from(STDERR_FILENO + 1);
    pool_unmap(&process.pool, process.block, sizeof *process.block);
    await_late_birth(child);
    if (child->birth != BIRTH_DONE)
        _exit(0);
    /* We have the block too, and may have been given the pid of a child that is gone. */
    int claimed = (int)child->pid, pid = claimed, maps_fd = -1;
    is_nested |= claimed == 1;
    int proc_fd = is_nested || pid == getpid() ? -1 : open_if_child(pid, unit, true, &maps_fd);
    if (proc_fd < 0 && !child->in_exec)
        proc_fd = find_by_inner_pid(true, unit, &pid, &maps_fd);
    if (proc_fd < 0 && !child->in_exec && is_nested &&
        (process.proc_fd < 0 || proc_is_gone(process.pid)))
        proc_fd = find_by_inner_pid(false, unit, &pid, &maps_fd); /* a daemon */
    is_nested |= pid != claimed;
    process_adopt(pid, proc_fd, maps_fd, child, unit);
    if (proc_fd < 0) { /* gone already; what has that pid now is not the process that we follow */
        close(process.pid_fd);
        process.pid_fd = -1;
    }
    process.flags |= LAUNCH_DESCENDANT;
    process.born_ms = heap.now_ms;
    process.inherited_bytes = heap.live_bytes;
    process.fork_was_inexact |= is_inexact;
    process.ending = ENDING_NONE;
    heap_restart_peak();
    schedule_start();
    server_start();
}

bool forks_start_collector(struct process_block *child, uint32_t unit, bool is_inexact) {
    /* Its heap lacks them too. After the fork, the parent's block may be someone else's. */
    child->lost_events += process.block->lost_events;
    child->lost_to_handlers += process.block->lost_to_handlers;
    writer_before_fork();
    server_before_fork();
    output_before_fork();
    int pid = process.corruption ? -1 : fork();
    output_after_fork(!pid);
    server_after_fork(!pid);
    writer_after_fork(!pid);
    if (!pid) {
        follow(child, unit, is_inexact);
        return true;
    }
    if (pid < 0) {
        output_log("a forked child runs untraced: cannot start its collector");
        child->stop = STOP_BY_COLLECTOR;
    }
    pool_unmap(&process.pool, child, sizeof *child);
    return false;
}
