#include "client/attach/remote_call.h"

#include "base/maps.h"
#include "base/now.h"
#include "base/proc.h"
#include "client/attach/thread_checks.h"
#include "remote/registers.h"

#include <cpuid.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <ucontext.h>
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
    RED_ZONE_BYTES = 128,
    XSAVE_LIMIT = 16384,
    SYSCALL_STOP = SIGTRAP | 0x80,
    DIRECTION_FLAG = 0x400,
};

struct remote_thread {
    int tid, mem_fd;
    struct user_regs_struct saved;
    uint64_t mask, restorer, frame, scratch;
    bool has_called, is_running;
    struct remote_watcher watcher;
    bool is_in_syscall;
    struct remote_syscall made, asked; /* the latest, and that as it was before the watcher */
    size_t xsave_bytes;
    char xsave[XSAVE_LIMIT];
};

/* The caller may have blocked the signals that would end us, so that its work is left whole. */
static bool is_asked_to_end(void) {
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM);
}

/* Its status; or -1 if it has ended or does not stop. WNOWAIT leaves a signal with the kernel,
 * which delivers it if we die. */
static int await_stop(int tid, int64_t end_ms) {
    for (long looks = 0; now_ms() < end_ms; looks++) {
        siginfo_t info = {0};
        if (waitid(P_PID, (id_t)tid, &info, WSTOPPED | WEXITED | WNOWAIT | WNOHANG | __WALL))
            return -1;
        if (info.si_pid && info.si_code != CLD_TRAPPED)
            waitpid(tid, NULL, __WALL);
        if (info.si_pid)
            return info.si_code == CLD_TRAPPED ? info.si_status : -1;
        if (looks > 2000 && is_asked_to_end() && end_ms > now_ms() + INTERRUPTED_CALL_MS)
            end_ms = now_ms() + INTERRUPTED_CALL_MS;
        if (looks > 20)
            nanosleep(&(struct timespec){.tv_nsec = looks > 2000 ? 1000000 : 10000}, NULL);
    }
    return -1;
}

static long signal_of(int status) {
    return status >> 8 || status == SYSCALL_STOP ? 0 : status;
}

static bool is_waiting(const struct user_regs_struct *registers) {
    static const long waits[] = {SYS_read,
                                 SYS_readv,
                                 SYS_write,
                                 SYS_writev,
                                 SYS_recvfrom,
                                 SYS_recvmsg,
                                 SYS_recvmmsg,
                                 SYS_accept,
                                 SYS_accept4,
                                 SYS_poll,
                                 SYS_ppoll,
                                 SYS_select,
                                 SYS_pselect6,
                                 SYS_epoll_wait,
                                 SYS_epoll_pwait,
                                 SYS_epoll_pwait2,
                                 SYS_nanosleep,
                                 SYS_clock_nanosleep,
                                 SYS_pause,
                                 SYS_rt_sigsuspend,
                                 SYS_rt_sigtimedwait,
                                 SYS_wait4,
                                 SYS_waitid,
                                 SYS_futex,
                                 SYS_restart_syscall,
                                 SYS_msgrcv,
                                 SYS_semop,
                                 SYS_semtimedop,
                                 SYS_io_getevents,
                                 SYS_io_uring_enter,
                                 SYS_sched_yield,
                                 SYS_openat,
                                 SYS_flock,
                                 SYS_mq_timedreceive};
    for (size_t i = 0; i < COUNT_OF(waits); i++)
        if ((long)registers->orig_rax == waits[i])
            return true;
    return false;
}

/* libc's way back from a signal handler. */
static uint64_t find_restorer(const struct remote_thread *thread, const struct mapping *code) {
    static const char instructions[] = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"; /* rt_sigreturn */
    size_t size = code->end - code->start;
    if (size > LIBC_CODE_LIMIT_BYTES)
        return 0;
    char *copy = must_calloc(size, 1);
    const char *found = pread(thread->mem_fd, copy, size, (off_t)code->start) == (ssize_t)size
                            ? memmem(copy, size, instructions, sizeof instructions - 1)
                            : NULL;
    uint64_t address = found ? code->start + (uint64_t)(found - copy) : 0;
    free(copy);
    return address;
}

static bool has_restorer(struct remote_thread *thread, const struct target *target) {
    struct maps maps = maps_open(proc_open(thread->tid, "maps", O_RDONLY));
    for (struct mapping mapping; !thread->restorer && maps_next(&maps, &mapping);)
        if (mapping.is_executable && mapping.start >= target->facts.libc.start &&
            mapping.end <= target->facts.libc.end)
            thread->restorer = find_restorer(thread, &mapping);
    close(maps.fd);
    maps_close(&maps);
    return thread->restorer;
}

static bool put(const struct remote_thread *thread, uint64_t address, const void *data,
                size_t size) {
    return pwrite(thread->mem_fd, data, size, (off_t)address) == (ssize_t)size;
}

/* Writes the vector registers in a signal frame's format. rt_sigreturn takes them only with its two
 * magic numbers in place, and a size no larger than the state that this thread has in use. */
static bool put_vectors(const struct remote_thread *thread, uint64_t address) {
    enum { LEGACY_BYTES = 512, HEADER_BYTES = 64, SOFTWARE_AT = 464 };
    char area[XSAVE_LIMIT + FP_XSTATE_MAGIC2_SIZE];
    memcpy(area, thread->xsave, sizeof thread->xsave);
    struct _fpx_sw_bytes seal = {.magic1 = FP_XSTATE_MAGIC1,
                                 .xstate_size = LEGACY_BYTES + HEADER_BYTES};
    memcpy(&seal.xstate_bv, area + LEGACY_BYTES, sizeof seal.xstate_bv);
    seal.xstate_bv |= 3;
    for (unsigned feature = 2, size, offset, unused; feature < 64; feature++)
        if (seal.xstate_bv >> feature & 1 &&
            __get_cpuid_count(0xd, feature, &size, &offset, &unused, &unused) &&
            offset + size > seal.xstate_size && offset + size <= XSAVE_LIMIT)
            seal.xstate_size = offset + size;
    seal.extended_size = seal.xstate_size + (uint32_t)FP_XSTATE_MAGIC2_SIZE;
    memcpy(area + SOFTWARE_AT, &seal, sizeof seal);
    memcpy(area + seal.xstate_size, &(uint32_t){FP_XSTATE_MAGIC2}, FP_XSTATE_MAGIC2_SIZE);
    return put(thread, address, area, seal.extended_size);
}

static bool put_frame(struct remote_thread *thread, size_t scratch) {
    enum { RESTART_FIRST = 512, RESTART_WITH_TIME_LEFT = 516 }; /* the kernel's own errors */
    enum { BAD_STACK_FLAGS = 0x7f0, FRAME_FLAGS = 7 };
    struct user_regs_struct r = thread->saved;
    if ((long)r.orig_rax >= 0 && -r.rax == RESTART_WITH_TIME_LEFT) {
        r.rax = (unsigned long)-EINTR; /* rt_sigreturn forgets that time: see waits.h */
    } else if ((long)r.orig_rax >= 0 && -r.rax >= RESTART_FIRST &&
               -r.rax < RESTART_WITH_TIME_LEFT) {
        r.rax = r.orig_rax;
        r.rip -= 2; /* back onto the system call */
    }
    uint64_t vectors = (r.rsp - RED_ZONE_BYTES - XSAVE_LIMIT - FP_XSTATE_MAGIC2_SIZE) & -64ULL;
    struct {
        uint64_t return_address;
        ucontext_t context;
    } frame = {thread->restorer,
               {.uc_flags = FRAME_FLAGS,
                .uc_stack.ss_flags = BAD_STACK_FLAGS, /* so that its signal stack is left alone */
                .uc_mcontext.fpregs = (fpregset_t)vectors}};
    const unsigned long long values[] = {r.r8,
                                         r.r9,
                                         r.r10,
                                         r.r11,
                                         r.r12,
                                         r.r13,
                                         r.r14,
                                         r.r15,
                                         r.rdi,
                                         r.rsi,
                                         r.rbp,
                                         r.rbx,
                                         r.rdx,
                                         r.rax,
                                         r.rcx,
                                         r.rsp,
                                         r.rip,
                                         r.eflags,
                                         r.cs | r.ss << 48};
    memcpy(frame.context.uc_mcontext.gregs, values, sizeof values);
    memcpy(&frame.context.uc_sigmask, &thread->mask, sizeof thread->mask);
    thread->scratch = (vectors - scratch) & -16ULL;
    thread->frame = ((thread->scratch - sizeof frame) & -16ULL) - 8;
    return put_vectors(thread, vectors) && put(thread, thread->frame, &frame, sizeof frame);
}

static bool save(struct remote_thread *thread) {
    struct iovec vectors = {thread->xsave, sizeof thread->xsave};
    bool ok = !ptrace(PTRACE_GETREGSET, thread->tid, NT_X86_XSTATE, &vectors) &&
              !ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof thread->mask, &thread->mask);
    thread->xsave_bytes = vectors.iov_len;
    return ok;
}

/* Saves its state, if it may be made to call the loader and the allocator where it stands. */
static bool prepare(struct remote_thread *thread, const struct target *target, size_t scratch) {
    struct user_regs_struct *saved = &thread->saved;
    if (ptrace(PTRACE_GETREGS, thread->tid, NULL, saved))
        return false;
    struct registers registers;
    registers_decode(EM_X86_64, saved, &registers);
    if (!target_is_safe_point(target, &registers, is_waiting(saved)))
        return false;
    if (!thread_has_stack_room(thread->tid, thread->mem_fd, saved->fs_base, saved->rsp,
                               STACK_NEEDED_BYTES))
        return false;
    saved->rip = thread_resume_address(thread->tid, thread->mem_fd, saved->rip);
    return saved->rip && has_restorer(thread, target) && save(thread) && put_frame(thread, scratch);
}

enum attempt { TAKEN, NOT_NOW, REFUSED };

static enum attempt try_thread(struct remote_thread *thread, const struct target *target,
                               size_t scratch, struct error *err) {
    int tid = thread->tid;
    if (ptrace(PTRACE_SEIZE, tid, NULL, PTRACE_O_TRACESYSGOOD)) {
        return proc_is_gone(tid) || proc_status_number(tid, "TracerPid", 10) == getpid() ||
                       proc_explain_ptrace_refusal(tid, err)
                   ? NOT_NOW
                   : REFUSED;
    }
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    int status = await_stop(tid, now_ms() + STOP_MS);
    if (status < 0 && proc_status_number(tid, "TracerPid", 10) == getpid()) {
        error_format(err, "its thread %d does not stop; try again", tid);
        return REFUSED; /* only our exit lets go of it */
    }
    if (status < 0)
        return NOT_NOW;
    registers_resume_wait(tid);
    if (thread->mem_fd < 0)
        thread->mem_fd = proc_open(tid, "mem", O_RDWR);
    if (status == (PTRACE_EVENT_STOP << 8 | SIGTRAP) && prepare(thread, target, scratch))
        return TAKEN;
    ptrace(PTRACE_DETACH, tid, NULL, signal_of(status));
    return NOT_NOW;
}

struct remote_thread *remote_thread_take(struct target *target, size_t scratch, struct error *err) {
    struct remote_thread *thread = must_calloc(1, sizeof *thread);
    thread->mem_fd = -1;
    enum attempt attempt = NOT_NOW;
    int pid = target->pid;
    for (int64_t end_ms = now_ms() + (target->facts.is_go ? GO_SEARCH_MS : SEARCH_MS),
                 opened_ms = now_ms();
         attempt == NOT_NOW;) {
        struct tid_list tids = proc_threads(pid);
        for (size_t i = 0; i < tids.count && attempt == NOT_NOW; i++) {
            thread->tid = tids.items[i];
            attempt = try_thread(thread, target, scratch, err);
        }
        if (attempt == NOT_NOW && (!tids.count || now_ms() > end_ms)) {
            error_format(err, "%s",
                         !tids.count ? "it has just ended"
                         : target->facts.is_go
                             ? "it is a Go program, whose threads run on stacks where no C "
                               "function can be called from outside; start it under `mtracer run`"
                             : "for 10 s, no thread of it was seen outside libc, the loader "
                               "and the allocator with a stack that could be followed; try "
                               "again, or start it under `mtracer run`");
            attempt = REFUSED;
        } else if (attempt == NOT_NOW && now_ms() > opened_ms + REOPEN_MS) {
            target_close(target);
            attempt = target_open(target, pid, err) ? NOT_NOW : REFUSED;
            opened_ms = now_ms();
        } else if (attempt == NOT_NOW) {
            nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
        }
        VEC_FREE(tids);
    }
    if (attempt == TAKEN)
        return thread;
    close(thread->mem_fd);
    free(thread);
    return NULL;
}

int remote_thread_id(const struct remote_thread *thread) {
    return thread->tid;
}

uint64_t remote_thread_scratch(const struct remote_thread *thread) {
    return thread->scratch;
}

bool remote_thread_write(const struct remote_thread *thread, const void *data, size_t size) {
    return put(thread, thread->scratch, data, size);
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
static bool show_syscall(struct remote_thread *thread, struct user_regs_struct registers) {
    const struct remote_watcher *watcher = &thread->watcher;
    thread->is_in_syscall = !thread->is_in_syscall;
    if (thread->is_in_syscall) {
        thread->made = thread->asked =
            (struct remote_syscall){(long)registers.orig_rax, {registers.rdi, registers.rsi}};
        watcher->before(watcher->context, thread, &thread->made);
    } else {
        thread->made.result = (long)registers.rax;
        watcher->after(watcher->context, &thread->made);
    }
    if (thread->made.number == thread->asked.number)
        return true;
    const struct remote_syscall *call = thread->is_in_syscall ? &thread->made : &thread->asked;
    registers.orig_rax = (uint64_t)call->number;
    registers.rdi = call->arguments[0];
    registers.rsi = call->arguments[1];
    return !ptrace(PTRACE_SETREGS, thread->tid, NULL, &registers);
}

/* Runs the thread up to the system call that would restore it, and stops it short of that. */
static bool await_return(struct remote_thread *thread) {
    struct user_regs_struct registers = {0};
    int status = 0;
    for (int64_t end_ms = now_ms() + CALL_MS; status != SYSCALL_STOP ||
                                              registers.orig_rax != SYS_rt_sigreturn ||
                                              registers.rsp != thread->frame + 8;)
        if (ptrace(PTRACE_SYSCALL, thread->tid, NULL, signal_of(status)) ||
            (status = await_stop(thread->tid, end_ms)) < 0 ||
            ptrace(PTRACE_GETREGS, thread->tid, NULL, &registers) ||
            (status == SYSCALL_STOP && thread->watcher.before && !show_syscall(thread, registers)))
            return false;
    thread->is_in_syscall = false;
    /* rt_sigreturn would make the kernel forget how much of an interrupted sleep is left. So it
     * becomes a harmless call, and remote_thread_release restores the registers. */
    registers.orig_rax = SYS_getpid;
    registers.rip = thread->restorer;
    return !ptrace(PTRACE_SETREGS, thread->tid, NULL, &registers) &&
           !ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL) &&
           !ptrace(PTRACE_CONT, thread->tid, NULL, NULL) &&
           await_stop(thread->tid, now_ms() + CALL_MS) >> 8 == PTRACE_EVENT_STOP;
}

bool remote_thread_call(struct remote_thread *thread, uint64_t function, uint64_t first,
                        uint64_t second, struct error *err) {
    enum { SIGNAL_SETXID = 33 }; /* another thread's setuid waits for it, holding a lock */
    static const int unblocked[] = {SIGSEGV, SIGBUS,  SIGILL,       SIGFPE,
                                    SIGSYS,  SIGTRAP, SIGNAL_SETXID};
    uint64_t mask = UINT64_MAX;
    for (size_t i = 0; i < COUNT_OF(unblocked); i++)
        mask &= ~(1ULL << (unblocked[i] - 1));
    struct user_regs_struct registers = thread->saved;
    registers.rip = function;
    registers.rdi = first;
    registers.rsi = second;
    registers.rsp = thread->frame;
    registers.rax = 0;
    registers.orig_rax = UINT64_MAX;
    registers.eflags &= ~(uint64_t)DIRECTION_FLAG;
    thread->has_called = true;
    thread->is_running = ptrace(PTRACE_SETREGS, thread->tid, NULL, &registers) ||
                         ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof mask, &mask) ||
                         !await_return(thread);
    if (!thread->is_running)
        return true;
    return error_set(
        err, "%s",
        proc_is_gone(thread->tid)
            ? "it has just ended"
            : "its thread is waiting for a lock; it will go on by itself once that is free");
}

void remote_thread_release(struct remote_thread *thread) {
    if (thread->has_called && !thread->is_running) {
        ptrace(PTRACE_SETREGSET, thread->tid, NT_X86_XSTATE,
               &(struct iovec){thread->xsave, thread->xsave_bytes});
        ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof thread->mask, &thread->mask);
        ptrace(PTRACE_SETREGS, thread->tid, NULL, &thread->saved);
    }
    ptrace(PTRACE_DETACH, thread->tid, NULL, NULL);
    close(thread->mem_fd);
    free(thread);
}
