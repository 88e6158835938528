#include "remote/registers.h"
#include "remote/waits.h"

#include <elf.h>
#include <errno.h>
#include <linux/audit.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

enum { RED_ZONE_BYTES = 128, RESTART_UNLESS_HANDLED = 514 /* the kernel's ERESTARTNOHAND */ };

const struct processor processor = {.stack_pointer = 7,
                                    .frame_pointer = 6,
                                    .return_address = 16,
                                    .dtv_offset = 8,
                                    .has_tls_below = true,
                                    .keys_offset = 0x310,
                                    .audit_arch = AUDIT_ARCH_X86_64,
                                    .code_mask = UINT64_MAX};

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
    memset(registers->general, 0, sizeof registers->general);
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

struct noted_wait registers_note_wait(int tid) {
    (void)tid;
    return (struct noted_wait){0};
}

void registers_resume_wait(int tid, struct noted_wait noted) {
    (void)noted;
    struct user_regs_struct general;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &general) || (long)general.orig_rax < 0)
        return;
    long result = (long)general.rax;
    if (result != -EINTR && result != -RESTART_UNLESS_HANDLED)
        return;
    enum wait_fate fate = wait_fate_of(
        tid, (long)general.orig_rax,
        (uint64_t[]){general.rdi, general.rsi, general.rdx, general.r10, general.r8, general.r9});
    if (fate == WAIT_AS_USUAL)
        return;
    general.rax = (unsigned long)(fate == WAIT_RESTARTS ? -RESTART_UNLESS_HANDLED : -EINTR);
    ptrace(PTRACE_SETREGS, tid, NULL, &general);
}
