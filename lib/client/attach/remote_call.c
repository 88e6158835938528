#include "client/attach/remote_call.h"

#include "base/maps.h"
#include "base/now.h"
#include "base/proc.h"
#include "client/attach/thread_checks.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SEARCH_MS = 10000,
    GO_SEARCH_MS = 100, /* only a thread that its C code started will do, and that is soon found */
    REOPEN_MS = 500,
    STOP_MS = 2000,
    CALL_MS = 150000, /* a detach waits for its files */
    INTERRUPTED_CALL_MS = 3000,
    LIBC_CODE_LIMIT_BYTES = 64 << 20,
    STACK_NEEDED_BYTES = 96 << 10,
    SEARCH_NAP_NS = 200000,
    SYSCALL_STOP = SIGTRAP | 0x80,
};

struct remote_thread {
    int tid, mem_fd;
    struct call_context *context;
    uint64_t mask, restorer, scratch;
    bool has_called, is_running;
    struct remote_watcher watcher;
    bool is_in_syscall;
    struct remote_syscall asked; /* the latest system call, as the thread asked for it */
    struct remote_syscall made;  /* the latest system call, as the watcher left it */
};

/* The caller may have blocked the signals that would end us, so that its work is left whole. */
static bool is_asked_to_end(void) {
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM);
}

/* Most stops come at once, so we look without a pause at first, and then ever less often. */
enum { EAGER_LOOKS = 20, QUICK_LOOKS = 2000, QUICK_NAP_NS = 10000, SLOW_NAP_NS = 1000000 };

static void nap(long ns) {
    nanosleep(&(struct timespec){.tv_nsec = ns}, NULL);
}

/* The thread's status; or -1 if it has ended or does not stop. WNOWAIT leaves a signal with the
 * kernel, which delivers it if we die. */
static int await_stop(int tid, int64_t end_ms) {
    for (long looks = 0; now_ms() < end_ms; looks++) {
        siginfo_t info = {0};
        if (waitid(P_PID, (id_t)tid, &info, WSTOPPED | WEXITED | WNOWAIT | WNOHANG | __WALL))
            return -1;
        if (info.si_pid && info.si_code == CLD_TRAPPED)
            return info.si_status;
        if (info.si_pid) {
            waitpid(tid, NULL, __WALL);
            return -1;
        }
        if (looks > QUICK_LOOKS) {
            if (is_asked_to_end() && end_ms > now_ms() + INTERRUPTED_CALL_MS)
                end_ms = now_ms() + INTERRUPTED_CALL_MS;
            nap(SLOW_NAP_NS);
        } else if (looks > EAGER_LOOKS) {
            nap(QUICK_NAP_NS);
        }
    }
    return -1;
}

/* The PTRACE_EVENT of a stop's status, or 0. */
static int event_of(int status) {
    return status >> 8;
}

/* The signal that a stop has held back from the thread; 0 if it is one of ptrace's own stops. */
static long signal_of(int status) {
    if (event_of(status) || status == SYSCALL_STOP)
        return 0;
    return status;
}

static bool only_waits(long syscall) {
    /* clang-format off */
    static const long waits[] = {
        SYS_read, SYS_readv, SYS_write, SYS_writev, SYS_openat, SYS_flock,
        SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_accept, SYS_accept4,
        SYS_ppoll, SYS_pselect6, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_io_getevents, SYS_io_uring_enter,
        SYS_nanosleep, SYS_clock_nanosleep, SYS_restart_syscall, SYS_sched_yield, SYS_futex,
        SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_wait4, SYS_waitid,
        SYS_msgrcv, SYS_semop, SYS_semtimedop, SYS_mq_timedreceive,
#ifdef SYS_poll /* newer processors have only the forms above */
        SYS_poll, SYS_select, SYS_epoll_wait, SYS_pause,
#endif
    };
    /* clang-format on */
    for (size_t i = 0; i < COUNT_OF(waits); i++)
        if (syscall == waits[i])
            return true;
    return false;
}

/* The way back from a signal handler: libc's, or the kernel's own. */
static uint64_t find_restorer(const struct remote_thread *thread, const struct mapping *code) {
    size_t size = code->end - code->start;
    if (size > LIBC_CODE_LIMIT_BYTES)
        return 0;
    char *copy = must_calloc(size, 1);
    const char *found = NULL;
    if (remote_thread_peek(thread, code->start, copy, size))
        found = memmem(copy, size, sigreturn_code.bytes, sigreturn_code.size);
    uint64_t address = found ? code->start + (uint64_t)(found - copy) : 0;
    free(copy);
    return address;
}

static bool may_have_restorer(const struct target *target, const struct mapping *mapping) {
    bool is_libc =
        mapping->start >= target->facts.libc.start && mapping->end <= target->facts.libc.end;
    return mapping->is_executable && (is_libc || !strcmp(mapping->path, "[vdso]"));
}

static bool has_restorer(struct remote_thread *thread, const struct target *target) {
    struct maps maps = maps_open(proc_open(thread->tid, "maps", O_RDONLY));
    for (struct mapping mapping; !thread->restorer && maps_next(&maps, &mapping);)
        if (may_have_restorer(target, &mapping))
            thread->restorer = find_restorer(thread, &mapping);
    close(maps.fd);
    maps_close(&maps);
    return thread->restorer;
}

/* Saves its state, if it may be made to call the loader and the allocator where it stands. */
static bool prepare(struct remote_thread *thread, const struct target *target, size_t scratch) {
    int tid = thread->tid;
    struct registers registers;
    long syscall;
    if (!call_context_save(thread->context, tid, &registers, &syscall) ||
        !target_is_safe_point(target, &registers, only_waits(syscall)))
        return false;
    if (!thread_has_stack_room(tid, thread->mem_fd, registers.thread_pointer,
                               registers.general[processor.stack_pointer], STACK_NEEDED_BYTES))
        return false;
    uint64_t resume_at = thread_resume_address(tid, thread->mem_fd, registers.pc);
    if (!resume_at || !has_restorer(thread, target) ||
        ptrace(PTRACE_GETSIGMASK, tid, sizeof thread->mask, &thread->mask))
        return false;
    struct call_frame frame = {.mem_fd = thread->mem_fd,
                               .resume_at = resume_at,
                               .restorer = thread->restorer,
                               .mask = thread->mask,
                               .scratch_bytes = scratch};
    thread->scratch = call_context_put_frame(thread->context, tid, frame);
    return thread->scratch;
}

enum attempt { TAKEN, NOT_NOW, REFUSED };

static enum attempt try_thread(struct remote_thread *thread, const struct target *target,
                               size_t scratch, struct error *err) {
    int tid = thread->tid;
    if (ptrace(PTRACE_SEIZE, tid, NULL, PTRACE_O_TRACESYSGOOD)) {
        if (proc_is_gone(tid) || proc_status_number(tid, "TracerPid", 10) == getpid())
            return NOT_NOW;
        proc_explain_ptrace_refusal(tid, err);
        return REFUSED;
    }
    struct noted_wait wait = registers_note_wait(tid);
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    int status = await_stop(tid, now_ms() + STOP_MS);
    if (status < 0 && proc_status_number(tid, "TracerPid", 10) == getpid()) {
        error_format(err, "its thread %d does not stop; try again", tid);
        return REFUSED; /* only our exit lets go of it */
    }
    if (status < 0)
        return NOT_NOW;
    registers_resume_wait(tid, wait);
    if (thread->mem_fd < 0)
        thread->mem_fd = proc_open(tid, "mem", O_RDWR);
    if (status == (PTRACE_EVENT_STOP << 8 | SIGTRAP) && prepare(thread, target, scratch))
        return TAKEN;
    ptrace(PTRACE_DETACH, tid, NULL, signal_of(status));
    return NOT_NOW;
}

static enum attempt try_each_thread(struct remote_thread *thread, const struct target *target,
                                    size_t scratch, struct error *err) {
    struct tid_list tids = proc_threads(target->pid);
    enum attempt attempt = NOT_NOW;
    for (size_t i = 0; i < tids.count && attempt == NOT_NOW; i++) {
        thread->tid = tids.items[i];
        attempt = try_thread(thread, target, scratch, err);
    }
    if (!tids.count) {
        error_format(err, "it has just ended");
        attempt = REFUSED;
    }
    VEC_FREE(tids);
    return attempt;
}

static bool explain_fruitless_search(const struct target *target, struct error *err) {
    if (target->facts.is_go)
        return error_set(err, "it is a Go program, whose threads run on stacks where no C "
                              "function can be called from outside; start it under `mtracer run`");
    return error_set(err, "for 10 s, no thread of it was seen outside libc, the loader "
                          "and the allocator with a stack that could be followed; try "
                          "again, or start it under `mtracer run`");
}

static bool search(struct remote_thread *thread, struct target *target, size_t scratch,
                   struct error *err) {
    int pid = target->pid;
    int64_t opened_ms = now_ms();
    int64_t end_ms = opened_ms + (target->facts.is_go ? GO_SEARCH_MS : SEARCH_MS);
    for (;;) {
        enum attempt attempt = try_each_thread(thread, target, scratch, err);
        if (attempt != NOT_NOW)
            return attempt == TAKEN;
        if (now_ms() > end_ms)
            return explain_fruitless_search(target, err);
        if (now_ms() <= opened_ms + REOPEN_MS) {
            nap(SEARCH_NAP_NS);
            continue;
        }
        target_close(target); /* it may have loaded more modules */
        if (!target_open(target, pid, err))
            return false;
        opened_ms = now_ms();
    }
}

static void free_thread(struct remote_thread *thread) {
    close(thread->mem_fd);
    free(thread->context);
    free(thread);
}

struct remote_thread *remote_thread_take(struct target *target, size_t scratch, struct error *err) {
    struct remote_thread *thread = must_calloc(1, sizeof *thread);
    *thread = (struct remote_thread){.mem_fd = -1, .context = call_context_new()};
    if (search(thread, target, scratch, err))
        return thread;
    free_thread(thread);
    return NULL;
}

int remote_thread_id(const struct remote_thread *thread) {
    return thread->tid;
}

uint64_t remote_thread_scratch(const struct remote_thread *thread) {
    return thread->scratch;
}

bool remote_thread_write(const struct remote_thread *thread, const void *data, size_t size) {
    return pwrite(thread->mem_fd, data, size, (off_t)thread->scratch) == (ssize_t)size;
}

bool remote_thread_read(const struct remote_thread *thread, void *data, size_t size) {
    return remote_thread_peek(thread, thread->scratch, data, size);
}

bool remote_thread_peek(const struct remote_thread *thread, uint64_t address, void *data,
                        size_t size) {
    return pread(thread->mem_fd, data, size, (off_t)address) == (ssize_t)size;
}

void remote_thread_watch(struct remote_thread *thread, struct remote_watcher watcher) {
    thread->watcher = watcher;
}

/* The thread stops both before and after each system call. */
static bool show_syscall(struct remote_thread *thread, struct remote_syscall seen) {
    const struct remote_watcher *watcher = &thread->watcher;
    thread->is_in_syscall = !thread->is_in_syscall;
    if (thread->is_in_syscall) {
        thread->made = thread->asked = seen;
        watcher->before(watcher->context, thread, &thread->made);
    } else {
        thread->made.result = seen.result;
        watcher->after(watcher->context, &thread->made);
    }
    if (thread->made.number == thread->asked.number)
        return true;
    return call_context_write_syscall(thread->tid,
                                      thread->is_in_syscall ? &thread->made : &thread->asked);
}

/* Runs the thread up to the system call that would restore it. */
static bool run_to_return(struct remote_thread *thread) {
    int64_t end_ms = now_ms() + CALL_MS;
    bool is_return = false;
    for (int status = 0; !is_return;) {
        if (ptrace(PTRACE_SYSCALL, thread->tid, NULL, signal_of(status)))
            return false;
        status = await_stop(thread->tid, end_ms);
        if (status < 0)
            return false;
        if (status != SYSCALL_STOP)
            continue;
        struct remote_syscall seen;
        if (!call_context_read_syscall(thread->context, thread->tid, &seen, &is_return))
            return false;
        if (thread->watcher.before && !show_syscall(thread, seen))
            return false;
    }
    thread->is_in_syscall = false;
    return true;
}

/* rt_sigreturn would make the kernel forget how much of an interrupted sleep is left. So the thread
 * stops short of it, and remote_thread_release restores the registers. */
static bool await_return(struct remote_thread *thread) {
    if (!run_to_return(thread) || !call_context_put_off_return(thread->tid, thread->restorer))
        return false;
    if (ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL) ||
        ptrace(PTRACE_CONT, thread->tid, NULL, NULL))
        return false;
    return event_of(await_stop(thread->tid, now_ms() + CALL_MS)) == PTRACE_EVENT_STOP;
}

bool remote_thread_call(struct remote_thread *thread, uint64_t function, uint64_t first,
                        uint64_t second, struct error *err) {
    enum { SIGNAL_SETXID = 33 }; /* another thread's setuid waits for it, holding a lock */
    static const int unblocked[] = {SIGSEGV, SIGBUS,  SIGILL,       SIGFPE,
                                    SIGSYS,  SIGTRAP, SIGNAL_SETXID};
    uint64_t mask = UINT64_MAX;
    for (size_t i = 0; i < COUNT_OF(unblocked); i++)
        mask &= ~(1ULL << (unblocked[i] - 1));
    thread->has_called = thread->is_running = true;
    if (call_context_enter(thread->context, thread->tid, function, first, second) &&
        !ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof mask, &mask))
        thread->is_running = !await_return(thread);
    if (!thread->is_running)
        return true;
    if (proc_is_gone(thread->tid))
        return error_set(err, "it has just ended");
    return error_set(err,
                     "its thread is waiting for a lock; it will go on by itself once that is free");
}

void remote_thread_release(struct remote_thread *thread) {
    if (thread->has_called && !thread->is_running) {
        ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof thread->mask, &thread->mask);
        call_context_restore(thread->context, thread->tid);
    }
    ptrace(PTRACE_DETACH, thread->tid, NULL, NULL);
    free_thread(thread);
}
