/* Starts and ends tracing in a running process. mtracer makes one of its threads call this, at a
 * point where it holds no lock of libc's, while the others run on.
 *
 * Any of those may be descheduled inside a hook for a whole detach and the next attach. So a hook
 * uses only what its recorder holds, and a detach blanks that memory rather than unmap it. */
#include "protocol/attach.h"
#include "preload/hooks/allocators.h"
#include "preload/hooks/real.h"
#include "preload/hooks/reentry.h"
#include "preload/loader/redirect.h"
#include "preload/process/signals.h"
#include "preload/record/modules.h"
#include "preload/record/recorders.h"
#include "preload/runtimes/runtimes.h"
#include "protocol/pages.h"

#include <string.h>

EXPORT void mtrace_attach_1(struct attach_request *request);

static void end_tracing(void) {
    struct process_block *block = shim.block;
    bool block_is_ours = *shim.generation; /* else a fork is yet to be noticed */
    shim_stop(SHIM_OFF);
    signals_stop();
    allocators_stop();
    runtimes_stop();
    if (real_facts.needs_redirect)
        redirect_undo();
    if (block_is_ours) {
        block->stop = STOP_DETACHED;
        process_block_ring_doorbell(block);
    }
    recorders_retire();
    pages_blank(block, sizeof *block);
    block->pause = PAUSE_FROM_START; /* so that hooks which are still called cost little */
}

static bool detach(void) {
    struct recorder *recorder = recorder_enter();
    if (shim.phase == SHIM_OFF) {
        shim_complain("it is not traced", NULL);
        return false;
    }
    if (recorder) {
        uint64_t head = record_head(RECORD_DETACH, DETACH_PROOF);
        recorder_ask(recorder, &head, 1);
        recorder_leave(recorder);
    }
    end_tracing();
    return true;
}

static bool redirect(void) {
    if (!real_facts.needs_redirect || redirect_calls())
        return true;
    shim_complain("its libraries cannot be made writable; start it under `mtracer run` instead",
                  NULL);
    return false;
}

static bool attach(struct attach_request *request) {
    if (shim.phase == SHIM_TRACING && !(shim.block->collector_tid & FUTEX_OWNER_DIED)) {
        shim_complain("it is already traced", NULL);
        return false;
    }
    if (shim.phase != SHIM_OFF) {
        end_tracing();
    } else { /* a forked child that was left untraced still has their hooks in place */
        allocators_stop();
        runtimes_stop();
    }
    char *variables[VARIABLE_LIMIT + 1] = {0};
    char *at = request->variables;
    for (size_t i = 0; i < VARIABLE_LIMIT && *at; i++, at += strlen(at) + 1)
        variables[i] = at;
    if (!real_facts.own.bytes)
        shim_resolve();
    modules_forget_all();
    unwind_forget_rules();
    shim_watch_forks_and_exit();
    bool is_configured = shim_configure(variables);
    shim.spare_collector = NULL;
    for (char **entry = shim.environment; is_configured && *entry && !shim.spare_collector; entry++)
        shim.spare_collector = settings_value_in(*entry, SPARE_COLLECTOR_VARIABLE);
    /* Calls are redirected before any is recorded, so that no known block is freed unseen. */
    if (is_configured && redirect() && shim_begin(LAUNCH_LATE)) {
        redirect(); /* again, for a lazy binding that was under way */
        allocators_hook_all(true);
        runtimes_examine_all();
        return true;
    }
    if (real_facts.needs_redirect)
        redirect_undo();
    return false;
}

void mtrace_attach_1(struct attach_request *request) {
    /* A killed mtracer's call goes on. This holds a pid, so that a forked child finds it free. */
    static _Atomic int busy_pid;
    if (atomic_exchange(&busy_pid, getpid()) == getpid()) {
        stpcpy(request->complaint, "an earlier attach or detach is still under way; try again");
        return;
    }
    int saved = errno;
    shim.complaint = request->complaint;
    bool ok = true;
    if (request->step == STEP_REWRITE_CODE) {
        allocators_rewrite();
    } else if (request->step == STEP_DETACH) {
        ok = detach();
    } else {
        struct reentry_guard outer = reentry_guard_begin();
        shim.outside_launch = request->step == STEP_ATTACH_FROM_OUTSIDE ? &request->launch : NULL;
        ok = attach(request);
        request->handles_signal = signals_is_handled();
        shim.outside_launch = NULL;
        reentry_guard_end(outer);
    }
    const uint64_t *rewrites;
    request->rewrite_count = allocators_list_rewrites(&rewrites);
    request->rewrites = (uintptr_t)rewrites;
    if (!ok)
        request->outcome = ATTACH_FAILED;
    else if (request->rewrite_count)
        request->outcome = ATTACH_MUST_REWRITE_CODE;
    else
        request->outcome = ATTACH_DONE;
    shim.complaint = NULL;
    busy_pid = 0;
    errno = saved;
}
