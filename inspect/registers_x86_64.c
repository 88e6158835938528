#include "inspect/registers.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

enum { RED_ZONE_BYTES = 128, RESTART_UNLESS_HANDLED = 514 /* the kernel's ERESTARTNOHAND */ };

const struct processor processor = {.stack_pointer = 7, .dtv_offset = 8, .has_tls_below = true};

bool registers_decode(unsigned machine, const void *stored, struct registers *registers) {
    struct user_regs_struct general;
    memcpy(&general, stored, sizeof general);
    registers->is_in_call = (long)general.orig_rax >= 0;
    registers->live_stack = general.rsp - RED_ZONE_BYTES;
    registers->thread_pointer = general.fs_base;
    registers->pc = general.rip;
    const uint64_t in_order[] = {general.rax, general.rdx, general.rcx, general.rbx,
                                 general.rsi, general.rdi, general.rbp, general.rsp,
                                 general.r8,  general.r9,  general.r10, general.r11,
                                 general.r12, general.r13, general.r14, general.r15};
    memcpy(registers->general, in_order, sizeof in_order);
    memcpy(registers->words, &general, sizeof general);
    registers->count = sizeof general / 8;
    return machine == EM_X86_64;
}

bool registers_read(int tid, struct registers *registers) {
    struct user_regs_struct general;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &general))
        return false;
    registers_decode(EM_X86_64, &general, registers);
    /* A thread in a system call keeps nothing in vector registers. */
    struct iovec vectors = {registers->words + registers->count,
                            sizeof registers->words - sizeof general};
    if (!registers->is_in_call && (!ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &vectors) ||
                                   !ptrace(PTRACE_GETREGSET, tid, NT_PRFPREG, &vectors)))
        registers->count += vectors.iov_len / 8;
    return true;
}

void registers_resume_wait(int tid) {
    static const long waits[] = {
        SYS_epoll_wait, SYS_epoll_pwait,  SYS_epoll_pwait2,   SYS_rt_sigtimedwait, SYS_semop,
        SYS_semtimedop, SYS_io_getevents, SYS_io_uring_enter, SYS_accept,          SYS_accept4,
        SYS_read,       SYS_readv,        SYS_recvfrom,       SYS_recvmsg,         SYS_recvmmsg,
        SYS_write,      SYS_writev,       SYS_sendto,         SYS_sendmsg,         SYS_sendmmsg,
        SYS_connect};
    struct user_regs_struct general;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &general) || (long)general.rax != -EINTR)
        return;
    general.rax = (unsigned long)-RESTART_UNLESS_HANDLED;
    for (size_t i = 0; i < sizeof waits / sizeof *waits; i++)
        if ((long)general.orig_rax == waits[i])
            ptrace(PTRACE_SETREGS, tid, NULL, &general);
}
