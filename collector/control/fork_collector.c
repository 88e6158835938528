/* A forked child starts with all of its parent's blocks. Rather than copy the model, the collector
 * forks at the same point in the events, and the kernel copies only what comes to differ.
 *
 * That point is not the fork's record, since other threads go on until the fork itself. But the
 * child has a copy of every recorder as it was at that instant, and reports how far each ring had
 * got:
 *
 *     ring 0:  ... a b FORK |  e f        | is the position that the child reports
 *     ring 1:  ... c      d |  g          the collector applies a to d, forks, and goes on with e
 *
 * Invariant: nothing after a fork's record is applied until the child has reported. The wait for
 * that is bounded; a child that is later still gets a collector, and its snapshots say what may be
 * missing. */
#include "collector/control/fork_collector.h"
#include "base/files.h"
#include "collector/control/sweeps.h"
#include "collector/ingest/forks.h"
#include "collector/process/find_child.h"

static struct collector *follow_child(struct collector *parent, struct process_block *child_block,
                                      uint32_t unit, bool is_exact) {
    struct process *process = &parent->process;
    log_leave_parents_file();
    file_close_from(STDERR_FILENO + 1);
    pool_unmap(&process->program.pool, process->block, sizeof *process->block);
    if (!forks_await_late_child(process, child_block))
        _exit(0);
    struct remote remote = find_child(process, child_block, unit);
    struct program program = process->program;
    program.flags |= LAUNCH_DESCENDANT;
    program.fork_was_inexact |= !is_exact;
    struct collector *child = collector_new(&program, remote, child_block, unit, parent);
    collector_start(child);
    return child;
}

struct collector *fork_collector(struct collector *parent, uint32_t child_unit) {
    struct process *process = &parent->process;
    struct process_block *child_block = forks_await_child(&parent->merge, child_unit);
    if (!child_unit)
        log_line(parent->log, LOG_ONLY,
                 "a forked child runs untraced: there was no shared memory left for it");
    if (!child_block)
        return NULL;
    bool is_exact = forks_begin_sweep_until_fork(&parent->merge, child_block);
    if (sweeps_finish(parent).ends_at_fork)
        process_note_corruption(process, "a fork inside a fork");

    /* What the parent's model has missed, the child's has too. It is copied now, as after the fork
     * the parent's block may be someone else's. */
    child_block->lost_events += process->block->lost_events;
    child_block->lost_to_handlers += process->block->lost_to_handlers;
    child_block->has_second_namespace |= process->block->has_second_namespace;
    runtimes_inherit(&child_block->interpreter, process->block->interpreter);
    residency_queue_hold(&parent->residency);
    writer_hold(parent->writer);
    int pid = -1;
    if (!process->corruption)
        pid = fork();
    if (!pid)
        return follow_child(parent, child_block, child_unit, is_exact);
    writer_let_go(parent->writer);
    if (pid < 0) {
        log_line(parent->log, LOG_ONLY, "a forked child runs untraced: cannot start its collector");
        child_block->stop = STOP_BY_COLLECTOR;
    }
    pool_unmap(&process->program.pool, child_block, sizeof *child_block);
    return NULL;
}
