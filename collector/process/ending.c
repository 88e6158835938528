#include "collector/process/ending.h"
#include "base/files.h"
#include "base/now.h"
#include "base/proc.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

/* Field `number` of the stat file, as proc(5) counts them; -1 if there is none. */
static int64_t stat_field(const char *stat, int number) {
    const char *at = strrchr(stat, ')');
    for (int field = 2; at && field < number; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoll(at, NULL, 10) : -1;
}

/* Linux 6.15 keeps the status of a reaped process for holders of its pidfd. */
static int status_from_pid_fd(int pid_fd) {
    enum { INFO_EXIT = 1 << 3 };
    struct {
        uint64_t mask, cgroup;
        uint32_t ids[11];
        int32_t status;
    } info = {.mask = INFO_EXIT};
    if (ioctl(pid_fd, _IOWR(0xFF, 11, info), &info) || !(info.mask & INFO_EXIT))
        return -1;
    return info.status;
}

/* Its wait status, or -1. A zombie's stat file has it, but reads 0 for those who may not see it; a
 * field that is 1 in every zombie, and hidden by the same rule, tells the two apart. */
static int await_status(const struct process *process) {
    enum { MAY_SEE = 35, EXIT_CODE = 52, TEARDOWN_MS = 2000 };
    proc_await_death(process->pid_fd, TEARDOWN_MS);
    struct buffer stat = {0};
    bool is_shown =
        file_read(process->remote.proc_fd, "stat", &stat) &&
        (stat_field(buffer_text(&stat), MAY_SEE) > 0 || stat_field(stat.items, EXIT_CODE) > 0);
    int status;
    if (is_shown)
        status = (int)stat_field(stat.items, EXIT_CODE);
    else
        status = status_from_pid_fd(process->pid_fd);
    VEC_FREE(stat);
    return status;
}

static void find_ending(struct process *process) {
    enum { FLAGS = 9, FLAG_EXITING = 4 };
    struct buffer stat = {0};
    bool is_exiting = !file_read(process->remote.proc_fd, "stat", &stat) ||
                      stat_field(buffer_text(&stat), FLAGS) & FLAG_EXITING;
    VEC_FREE(stat);
    if (!is_exiting || process->block->in_exec) {
        process->ending = ENDING_EXEC;
        return;
    }
    int status = -1;
    if (process->pid_fd >= 0)
        status = await_status(process);
    if (status >= 0 && WIFSIGNALED(status)) {
        process->ending = ENDING_SIGNAL;
        process->ending_code = WTERMSIG(status);
    } else if (status >= 0) {
        process->ending = ENDING_EXIT;
        process->ending_code = WEXITSTATUS(status);
    } else if (process->ending != ENDING_EXIT) {
        process->ending = ENDING_UNKNOWN;
    }
}

/* A pidfd shows only death. The maps file, if we have it, also shows an exec. */
static bool still_runs(const struct process *process) {
    if (proc_await_death(process->pid_fd, 0))
        return false;
    if (process->remote.maps_fd >= 0)
        return remote_has_memory(&process->remote);
    return process->pid_fd >= 0;
}

bool ending_has_come(struct process *process) {
    /* A program that has given up on us sends no record of its detach. */
    if (process->block->stop == STOP_DETACHED)
        process->ending = ENDING_DETACH;
    if (process->ending == ENDING_DETACH && process->block->stop)
        return true;
    if (still_runs(process))
        return false;
    find_ending(process);
    return true;
}

/* A vfork child records through its parent's ring. The parent then sleeps uninterruptibly until the
 * child has gone, which a thread that itself awaits our answer does not. */
bool ending_is_of_vfork_child(const struct process *process, uint32_t tid) {
    enum { LOOKS = 200, LOOKS_ASLEEP = 5 }; /* a page fault looks the same, for a moment */
    process_translate_tids(process, &tid, 1);
    char path[32];
    snprintf(path, sizeof path, "task/%u/children", tid);
    struct buffer children = {0};
    bool has_child = file_read(process->remote.proc_fd, path, &children) && children.count;
    VEC_FREE(children);
    for (int look = 0, asleep = 0; has_child && look < LOOKS; look++) {
        char state = proc_state((int)tid);
        if (state != 'D' && state != 'R')
            return false;
        if (state == 'D')
            asleep++;
        else
            asleep = 0;
        if (asleep == LOOKS_ASLEEP)
            return true;
        sleep_ms(1);
    }
    return false;
}
