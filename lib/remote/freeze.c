#include "remote/freeze.h"

#include "base/index.h"
#include "base/now.h"
#include "base/proc.h"
#include "base/thread.h"

#include <signal.h>
#include <sys/ptrace.h>

enum { PATIENCE_MS = 2000, NUDGE_LIMIT = 1000, SEIZE_ATTEMPTS = 20, STACK_BYTES = 256 << 10 };

static bool seize(struct freeze *freeze, int tid) {
    /* The holder of the last freeze may still be on its way out. */
    for (int left = SEIZE_ATTEMPTS; ptrace(PTRACE_SEIZE, tid, NULL, NULL); left--) {
        if (proc_is_gone(tid))
            return true;
        if (!left)
            return proc_explain_ptrace_refusal(tid, freeze->err);
        sleep_ms(1);
    }
    struct noted_wait wait = registers_note_wait(tid);
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    VEC_PUSH(freeze->threads, (struct frozen_thread){.tid = tid, .wait = wait});
    return true;
}

/* Not by waitpid, which would swallow a signal that a thread was about to get. */
static bool await_stop(struct freeze *freeze, struct frozen_thread *thread, int64_t end_ms) {
    for (int looks = 0; !registers_read(thread->tid, &thread->registers); looks++) {
        if (looks > 10 && proc_is_gone(thread->tid))
            return true;
        if (now_ms() > end_ms)
            return error_set(freeze->err, "its thread %d did not stop within 2 s; try again",
                             thread->tid);
        nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
        remote_note_progress(freeze->remote);
    }
    registers_resume_wait(thread->tid, thread->wait);
    thread->has_stopped = true;
    return true;
}

/* Lets the thread run for a moment. Single steps would be surer, but if we were killed during one,
 * the trap would kill the program. A stop for a signal is left as it is, or the signal would be
 * lost. */
static bool nudge(struct frozen_thread *thread) {
    siginfo_t stop;
    if (ptrace(PTRACE_GETSIGINFO, thread->tid, NULL, &stop) ||
        stop.si_code != (SIGTRAP | PTRACE_EVENT_STOP << 8) ||
        ptrace(PTRACE_CONT, thread->tid, NULL, NULL))
        return false;
    thread->has_stopped = false;
    nanosleep(&(struct timespec){.tv_nsec = 10000}, NULL);
    ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL);
    return true;
}

bool freeze_rules_avoid(const struct freeze_rules *rules, uint64_t pc) {
    for (size_t i = 0; i < rules->avoided_count; i++)
        if (pc >= rules->avoided[i].start && pc < rules->avoided[i].end)
            return true;
    return false;
}

static bool leave_avoided_code(struct freeze *freeze, struct frozen_thread *thread) {
    const struct registers *registers = &thread->registers;
    for (int left = NUDGE_LIMIT; left; left--) {
        if (!thread->has_stopped || registers->is_in_call ||
            !freeze_rules_avoid(&freeze->rules, registers->pc))
            break;
        if (!nudge(thread))
            break;
        if (!await_stop(freeze, thread, now_ms() + PATIENCE_MS))
            return false;
    }
    return true;
}

/* Seizes the threads that are not in `seen`, and adds them to it. */
static bool seize_new_threads(struct freeze *freeze, struct index *seen) {
    struct tid_list tids = proc_threads(freeze->remote->pid);
    bool ok = true;
    VEC_EACH (tid, tids) {
        bool is_new = *tid != freeze->rules.exempt_tid;
        INDEX_EACH (id, seen, *tid)
            is_new = false;
        if (is_new && ok) {
            index_add(seen, (uint64_t)*tid, 0);
            ok = seize(freeze, *tid);
        }
    }
    VEC_FREE(tids);
    return ok;
}

/* Waits for all the threads from `first` on, even after one has failed. */
static bool await_threads(struct freeze *freeze, size_t first) {
    int64_t end_ms = now_ms() + PATIENCE_MS;
    bool ok = true;
    for (size_t i = first; i < freeze->threads.count; i++) {
        struct frozen_thread *thread = &freeze->threads.items[i];
        if (!await_stop(freeze, thread, end_ms) || !leave_avoided_code(freeze, thread))
            ok = false;
    }
    return ok;
}

static void keep_only_stopped(struct frozen_threads *threads) {
    size_t kept = 0;
    VEC_EACH (thread, *threads)
        if (thread->has_stopped)
            threads->items[kept++] = *thread;
    threads->count = kept;
}

/* A thread that is not stopped yet may start another, so this goes on until a pass finds none. */
static bool stop_all(struct freeze *freeze) {
    struct index seen = {0};
    bool ok = true;
    for (size_t known = SIZE_MAX; ok && known != seen.count;) {
        known = seen.count;
        size_t first_new = freeze->threads.count;
        ok = seize_new_threads(freeze, &seen);
        ok &= await_threads(freeze, first_new);
    }
    index_release(&seen);
    keep_only_stopped(&freeze->threads);
    if (ok && !freeze->threads.count && !freeze->rules.exempt_tid)
        return error_set(freeze->err, "it has just ended");
    return ok;
}

static void await(sem_t *semaphore) {
    while (sem_wait(semaphore))
        continue;
}

static void *hold(void *argument) {
    struct freeze *freeze = argument;
    freeze->awake = awake_begin();
    freeze->ok = stop_all(freeze);
    sem_post(&freeze->is_done);
    await(&freeze->may_end);
    return NULL;
}

bool freeze_begin(struct freeze *freeze, const struct remote *remote, struct freeze_rules rules,
                  struct error *err) {
    *freeze = (struct freeze){.remote = remote, .rules = rules, .err = err};
    if (!remote_has_memory(remote)) /* its pid may be another process's by now */
        return error_set(err, "its memory cannot be read: it has ended, or made itself undumpable");
    sem_init(&freeze->is_done, 0, 0);
    sem_init(&freeze->may_end, 0, 0);
    if (!thread_start(&freeze->holder, STACK_BYTES, hold, freeze))
        return error_set(err, "the scan cannot start a thread");
    await(&freeze->is_done);
    if (!freeze->ok)
        freeze_end(freeze);
    return freeze->ok;
}

void freeze_end(struct freeze *freeze) {
    sem_post(&freeze->may_end);
    pthread_join(freeze->holder, NULL);
    awake_end(&freeze->awake);
    VEC_FREE(freeze->threads);
}
