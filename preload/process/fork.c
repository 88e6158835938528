/* The program's side of following a fork; collector/control/fork_collector.c has the whole idea.
 * Before the fork, the parent takes a process block for the child and announces it in its ring. The
 * child fills that block in, drops the rings that it inherited, and records into new ones. */
#include "preload/process/fork.h"

#include "preload/hooks/allocators.h"
#include "preload/hooks/real.h"
#include "preload/hooks/reentry.h"
#include "preload/libc/libc.h"
#include "preload/process/signals.h"
#include "preload/record/modules.h"
#include "preload/record/owned_ranges.h"
#include "preload/record/recorders.h"
#include "preload/record/sampler.h"
#include "preload/unwind/reference.h"

#include <sys/prctl.h>

enum { HANDLERS_PATIENCE_US = 50000 };

static pid_t (*next_fork)(void), (*next_fork_without_handlers)(void);

/* One fork at a time, so that the forks happen in the order of their records. */
static _Atomic uint32_t lock;
static struct child {
    struct process_block *block, *parent_block;
    uint32_t fork_number;
    bool is_from_threads;
} child;
static int errno_before;

/* Other code can run between our fork handlers: signal handlers, and after an attach the fork
 * handlers of other libraries. We cannot block signals across the fork, which would deadlock a
 * garbage collector that stops threads by signal. So that code may allocate in a child that is not
 * set up yet, or fork again. The child of such a nested fork is not traced. */
static SHIM_THREAD_LOCAL struct {
    struct child *unsettled; /* where the `fork` hook waits for the child's block */
    uint8_t depth;           /* of forks under way in this thread */
    uint8_t set_up_depth;    /* the depth whose child has been set up already; else 0 */
} forking;

static void announce_child(void) {
    if (shim.phase == SHIM_NEW || shim.settings.children == CHILDREN_NONE)
        return;
    struct recorder *recorder = recorder_enter();
    if (!recorder)
        return;
    /* Fork records would never fill the ring, but the collector takes long over each, and an exit
     * waits for all of them. So their backlog has a bound of its own. */
    recorder_await_collector(recorder);
    if (shim.phase != SHIM_TRACING) {
        recorder_leave(recorder);
        return;
    }
    struct process_block *parent = child.parent_block = recorder->block;
    child.is_from_threads = reference_may_have_threads();
    parent->unfollowed_forks++;
    uint32_t unit;
    child.block = pool_take_mapped(&recorder->pool, sizeof *child.block, &unit);
    if (child.block) {
        child.block->pause = (uint32_t)parent->pause;
        child.block->unchanged_since_ms = (int64_t)parent->unchanged_since_ms;
        child.block->fork_number = ++child.fork_number;
    }
    recorder_send_word(recorder, RECORD_FORK, child.block ? unit : 0);
    recorder_leave(recorder);
}

/* False, with nothing done, if another thread's fork outlasts `patience_us`. */
static bool prepare_within(uint32_t patience_us) {
    int saved = errno;
    if (shim.phase == SHIM_TRACING && !*shim.generation)
        fork_noticed_late();
    if (forking.depth++)
        return true;
    atomic_signal_fence(memory_order_seq_cst);
    if (!shim_lock_within(&lock, patience_us)) {
        forking.depth--;
        errno = saved;
        return false;
    }
    errno_before = saved;
    child.block = NULL;
    announce_child();
    errno = 0; /* how `in_parent` learns of a failure inside libc, as in daemon() */
    return true;
}

static void prepare(void) {
    prepare_within(SHIM_FOR_EVER);
}

static void finish(int cause) {
    if (forking.depth == 1)
        shim_unlock(&lock);
    atomic_signal_fence(memory_order_seq_cst);
    forking.depth--;
    errno = cause;
}

/* `pid` is negative if the fork failed, and 0 if it is not known. */
static void settle(struct child made, pid_t pid) {
    int saved = errno;
    uint32_t pending = CHILD_PENDING;
    struct process_block *block = made.block;
    if (block) {
        if (pid < 0 && atomic_compare_exchange_strong(&block->child_state, &pending, CHILD_FAILED))
            futex_wake(&block->child_state);
        if (pid > 0)
            shim.block->recent_children[made.fork_number % RECENT_CHILD_SLOTS] =
                (uint64_t)made.fork_number << 32 | (uint32_t)pid;
        pool_unmap(&shim.pool, block, sizeof *block);
        process_block_ring_doorbell(shim.block);
    }
    errno = saved;
}

static void in_parent(void) {
    bool failed = errno == EAGAIN || errno == ENOMEM || errno == ENOSYS;
    if (forking.depth == 1) {
        if (forking.unsettled)
            *forking.unsettled = child;
        else
            settle(child, failed ? -1 : 0);
        child.block = NULL;
    }
    finish(failed || forking.depth > 1 ? errno : errno_before);
}

/* Moves a forked child over to the process block that its parent took for it. */
static void start_tracing_child(struct process_block *block) {
    shim.forked_from_threads |= child.is_from_threads;
    /* A handler that forked may return into a hook that holds the old pointer. */
    block = pool_replace(&shim.pool, shim.block, block, sizeof *block);
    shim.block = block;
    shim_new_generation();
    owned_ranges_publish();
    allocators_publish();
    block->pid = (uint32_t)shim.pid;
    /* Seq_cst, with the collector's load: publishes the rest. */
    block->child_state = CHILD_STARTED;
    futex_wake(&block->child_state);
    if (!shim.may_be_sandboxed && shim.collector_pid)
        prctl(PR_SET_PTRACER, shim.collector_pid); /* ours descends from it */
    struct recorder *recorder = recorder_enter();  /* while system calls are still allowed */
    if (recorder)
        recorder_leave(recorder);
    signals_post_early();
}

static void set_up_child(void) {
    uint64_t mask = shim_block_signals();
    if (forking.set_up_depth == forking.depth) {
        shim_restore_signals(mask);
        return;
    }
    /* A detach, and even the next attach, may have come since the child was announced. */
    bool is_announced =
        forking.depth == 1 && child.parent_block == shim.block && shim.phase != SHIM_OFF;
    struct process_block *block = is_announced ? child.block : NULL;
    forking.set_up_depth = forking.depth;
    child.block = NULL;
    lock = 0;
    shim.pid = getpid();
    sampler_after_fork();
    owned_ranges_after_fork();
    allocators_after_fork();
    recorders_drop_inherited(block);
    if (block)
        start_tracing_child(block);
    else if (shim.phase != SHIM_NEW)
        shim_stop(SHIM_OFF);
    shim_restore_signals(mask);
}

static void in_child(void) {
    int cause = forking.depth > 1 ? errno : errno_before;
    set_up_child();
    forking.set_up_depth = 0;
    finish(cause);
}

void fork_resolve(void) {
    next_fork = real_lookup("fork");
    next_fork_without_handlers = real_lookup("_Fork");
}

/* Ours must be registered first, so that it prepares last: from its record to the fork, no ring is
 * drained, and another's handler may wait for a thread that allocates. */
void fork_start(void) {
    static _Atomic bool is_done;
    if (!atomic_exchange(&is_done, true))
        libc_register_fork_handlers(prepare, in_parent, in_child);
}

void fork_noticed_late(void) {
    if (forking.depth) {
        set_up_child();
        return;
    }
    uint64_t mask = shim_block_signals();
    lock = 0;
    owned_ranges_after_fork();
    allocators_after_fork();
    recorders_drop_inherited(NULL);
    modules_forget_all();
    shim.phase = SHIM_OFF;
    struct reentry_guard outer = reentry_guard_begin();
    if (shim.settings.children == CHILDREN_NONE ||
        !shim_connect(LAUNCH_DESCENDANT | LAUNCH_LATE | LAUNCH_UNFOLLOWED_FORK))
        shim_stop(SHIM_OFF);
    else
        signals_post_early();
    reentry_guard_end(outer);
    shim_restore_signals(mask);
}

/* The handlers do the work. This only adds what they cannot know: the child's pid, and for certain
 * whether there is one, where errno might have been set by another library's handler. */
static pid_t fork_and_settle(pid_t (*function)(void)) {
    struct child made = {0};
    struct child *outer = forking.unsettled;
    forking.unsettled = &made;
    pid_t pid = function();
    forking.unsettled = outer;
    settle(made, pid);
    return pid;
}

EXPORT pid_t fork(void) {
    shim_start();
    return fork_and_settle(next_fork);
}

static pid_t fork_with_our_handlers(void) {
    /* A handler may call this while its thread holds a lock of malloc's that another's fork waits
     * for. The child is then noticed late. */
    bool is_prepared = prepare_within(HANDLERS_PATIENCE_US);
    pid_t pid = next_fork_without_handlers();
    if (is_prepared && pid)
        in_parent();
    else if (is_prepared)
        in_child();
    else if (!pid)
        lock = 0;
    return pid;
}

EXPORT pid_t _Fork(void);  /* NOLINT(bugprone-reserved-identifier): libc's name */
EXPORT pid_t _Fork(void) { /* NOLINT(bugprone-reserved-identifier): libc's name */
    shim_start();
    if (!next_fork_without_handlers) /* before glibc 2.34, only dlsym finds this */
        return fork();
    if (shim.phase == SHIM_OFF)
        return next_fork_without_handlers();
    return fork_and_settle(fork_with_our_handlers);
}
