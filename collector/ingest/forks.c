#include "collector/ingest/forks.h"
#include "base/proc.h"

enum {
    CHILD_WAIT_MS = 1000,       /* the parent's rings wait for this */
    LATE_CHILD_WAIT_MS = 30000, /* only the child's own collector does */
    ORPHAN_WAIT_MS = 2000,      /* a parent that died in mid-fork may have made no child */
    SLICE_US = 2000,            /* nothing wakes us if the child is killed */
    LATE_SLICE_US = 50000,
};

/* Whether the parent's fork has returned a pid, and that process is dead already. */
static bool has_died(const struct process *parent, const struct process_block *child) {
    uint32_t number = child->fork_number;
    uint64_t recent_child = parent->block->recent_children[number % RECENT_CHILD_SLOTS];
    if (!recent_child || recent_child >> 32 != number || parent->program.is_nested)
        return false;
    int fd = (int)syscall(SYS_pidfd_open, (int32_t)recent_child, 0);
    if (fd < 0)
        return errno == ESRCH;
    bool is_dead = proc_await_death(fd, 0);
    close(fd);
    return is_dead;
}

static void await_start(const struct process *parent, struct process_block *child) {
    for (int64_t end_ms = process_now_ms(parent) + CHILD_WAIT_MS;
         child->child_state == CHILD_PENDING && process_now_ms(parent) < end_ms;
         process_beat(parent)) {
        if (has_died(parent, child))
            atomic_compare_exchange_strong(&child->child_state, &(uint32_t){CHILD_PENDING},
                                           CHILD_FAILED);
        futex_wait(&child->child_state, CHILD_PENDING, SLICE_US);
    }
}

struct process_block *forks_await_child(struct merge *merge, uint32_t unit) {
    struct process *parent = merge->process;
    parent->block->unfollowed_forks--; /* seq_cst, with has_few_forks */
    VEC_EACH (reader, merge->readers)
        ring_wake_writer((*reader)->ring);
    if (!unit)
        return NULL;
    struct pool *pool = &parent->program.pool;
    struct process_block *child = NULL;
    if (unit > POOL_FIRST_PROCESS_UNIT)
        child = pool_map(pool, unit, sizeof *child);
    if (!child || child->collector_tid) {
        process_note_corruption(parent, "an impossible fork");
        return NULL;
    }
    child->collector_tid = (uint32_t)getpid(); /* so that no record can name it twice */
    await_start(parent, child);
    if (child->child_state != CHILD_FAILED)
        return child;
    pool_recycle(pool, unit, child, sizeof *child);
    return NULL;
}

bool forks_begin_sweep_until_fork(struct merge *merge, const struct process_block *child) {
    uint32_t count = child->child_state == CHILD_STARTED ? child->fork_position_count : 0;
    merge_begin_sweep_until(merge, child->fork_positions, count);
    return count || merge->readers.count <= 1;
}

/* Waits while the child has not started, and the process of `pid_fd`, unless that is -1, lives. */
static void await_while_alive(const struct process *parent, struct process_block *child,
                              int64_t limit_ms, int pid_fd) {
    int64_t end_ms = process_now_ms(parent) + limit_ms;
    while (child->child_state == CHILD_PENDING && process_now_ms(parent) < end_ms &&
           !proc_await_death(pid_fd, 0)) {
        futex_wait(&child->child_state, CHILD_PENDING, LATE_SLICE_US);
        child->heartbeat++;
    }
}

bool forks_await_late_child(const struct process *parent, struct process_block *child) {
    if (child->child_state == CHILD_PENDING) {
        int pid_fd = (int)syscall(SYS_pidfd_open, parent->remote.pid, 0);
        if (pid_fd >= 0 || errno != ESRCH)
            await_while_alive(parent, child, LATE_CHILD_WAIT_MS, pid_fd);
        close(pid_fd);
        await_while_alive(parent, child, ORPHAN_WAIT_MS, -1);
    }
    return child->child_state == CHILD_STARTED;
}
