#include "preload/fork.h"

#include "preload/claims.h"
#include "preload/glibc.h"
#include "preload/modules.h"
#include "preload/real.h"
#include "preload/recorders.h"
#include "preload/sampler.h"

#include <sys/prctl.h>

static pid_t (*next_fork_without_handlers)(void);

/* One fork at a time, so that the children's cuts come in the order of their records. */
static _Atomic uint32_t lock;
static struct process_block *child_block;
static uint64_t signal_mask;
static int errno_before;

static void announce_child(void) {
    struct recorder *recorder = shim.settings.children != CHILDREN_NONE ? recorder_enter() : NULL;
    if (!recorder)
        return;
    uint32_t unit = pool_take(&shim.pool);
    child_block = unit ? pool_map(&shim.pool, unit, sizeof *child_block) : NULL;
    if (child_block)
        child_block->pause = (uint32_t)shim.block->pause;
    if (unit && !child_block)
        pool_give_back(&shim.pool, unit);
    recorder_send_word(recorder, RECORD_FORK, child_block ? unit : 0);
    recorder_leave(recorder);
}

static void prepare(void) {
    int saved = errno;
    /* A handler must neither fork again under the lock nor run in a child that is half set up. */
    uint64_t mask = shim_block_signals();
    if (shim.phase == SHIM_TRACING && !*shim.generation)
        fork_noticed_late();
    shim_lock(&lock);
    signal_mask = mask;
    errno_before = saved;
    child_block = NULL;
    announce_child();
    errno = 0; /* the only way for `in_parent` to learn that the fork failed */
}

static void finish(void) {
    uint64_t mask = signal_mask;
    int cause = errno_before;
    shim_unlock(&lock);
    shim_restore_signals(mask);
    errno = cause;
}

static void in_parent(void) {
    bool failed = errno == EAGAIN || errno == ENOMEM || errno == ENOSYS;
    if (failed)
        errno_before = errno;
    if (child_block) {
        uint32_t pending = BIRTH_PENDING;
        if (failed && atomic_compare_exchange_strong(&child_block->birth, &pending, BIRTH_FAILED))
            futex_wake(&child_block->birth);
        pool_unmap(&shim.pool, child_block, sizeof *child_block);
        process_block_ring_doorbell(shim.block);
    }
    finish();
}

static void in_child(void) {
    shim.pid = getpid();
    sampler_after_fork();
    claims_after_fork();
    recorders_drop_inherited(child_block);
    if (child_block) {
        pool_unmap(&shim.pool, shim.block, sizeof *shim.block);
        shim.block = child_block;
        claims_publish();
        shim_new_generation();
        child_block->pid = (uint32_t)shim.pid;
        child_block->birth = BIRTH_DONE; /* seq_cst, with the collector's load: publishes the cut */
        futex_wake(&child_block->birth);
        prctl(PR_SET_PTRACER, shim.collector_pid);    /* ours descends from it */
        struct recorder *recorder = recorder_enter(); /* while system calls are still allowed */
        if (recorder)
            recorder_leave(recorder);
    } else {
        shim_stop(SHIM_OFF);
    }
    finish();
}

void fork_resolve(void) {
    next_fork_without_handlers = real_lookup("_Fork");
}

void fork_start(void) {
    __register_atfork(prepare, in_parent, in_child, NULL);
}

void fork_noticed_late(void) {
    uint64_t mask = shim_block_signals();
    lock = 0;
    claims_after_fork();
    recorders_drop_inherited(NULL);
    modules_forget_all();
    shim.phase = SHIM_OFF;
    struct this_thread before = shim_hide();
    if (shim.settings.children == CHILDREN_NONE || !shim_connect(LAUNCH_DESCENDANT | LAUNCH_LATE))
        shim_stop(SHIM_OFF);
    shim_unhide(before);
    shim_restore_signals(mask);
}

EXPORT pid_t _Fork(void) { /* NOLINT(bugprone-reserved-identifier): libc's name */
    shim_start();
    if (shim.phase == SHIM_OFF)
        return next_fork_without_handlers();
    prepare();
    pid_t pid = next_fork_without_handlers();
    if (pid)
        in_parent();
    else
        in_child();
    return pid;
}
