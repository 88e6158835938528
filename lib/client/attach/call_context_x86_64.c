/* call_context.h for x86-64. */
#include "base/alloc.h"
#include "client/attach/call_context.h"

#include <cpuid.h>
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <ucontext.h>
#include <unistd.h>

enum { RED_ZONE_BYTES = 128, XSAVE_LIMIT = 16384, DIRECTION_FLAG = 0x400, SYSCALL_BYTES = 2 };

/* mov $15, %rax; syscall */
const struct sigreturn_code sigreturn_code = {.bytes = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05",
                                              .size = 9};

struct call_context {
    struct user_regs_struct saved;
    uint64_t frame; /* its address */
    size_t xsave_bytes;
    char xsave[XSAVE_LIMIT];
};

struct call_context *call_context_new(void) {
    return must_calloc(1, sizeof(struct call_context));
}

bool call_context_save(struct call_context *context, int tid, struct registers *registers,
                       long *syscall) {
    if (ptrace(PTRACE_GETREGS, tid, NULL, &context->saved))
        return false;
    *syscall = (long)context->saved.orig_rax;
    return registers_decode(EM_X86_64, &context->saved, registers);
}

static bool put(int mem_fd, uint64_t address, const void *data, size_t size) {
    return pwrite(mem_fd, data, size, (off_t)address) == (ssize_t)size;
}

/* Writes the vector registers in a signal frame's format. rt_sigreturn takes them only with its two
 * magic numbers in place, and a size no larger than the state that this thread has in use. */
static bool put_vectors(const struct call_context *context, int mem_fd, uint64_t address) {
    enum { LEGACY_BYTES = 512, HEADER_BYTES = 64, SOFTWARE_AT = 464 };
    enum { X87_AND_SSE = 3, FIRST_EXTENDED_FEATURE = 2, CPUID_XSAVE = 0xd };
    char area[XSAVE_LIMIT + FP_XSTATE_MAGIC2_SIZE];
    memcpy(area, context->xsave, sizeof context->xsave);
    struct _fpx_sw_bytes seal = {.magic1 = FP_XSTATE_MAGIC1,
                                 .xstate_size = LEGACY_BYTES + HEADER_BYTES};
    memcpy(&seal.xstate_bv, area + LEGACY_BYTES, sizeof seal.xstate_bv);
    seal.xstate_bv |= X87_AND_SSE;
    for (unsigned feature = FIRST_EXTENDED_FEATURE, size, offset, unused; feature < 64; feature++)
        if (seal.xstate_bv >> feature & 1 &&
            __get_cpuid_count(CPUID_XSAVE, feature, &size, &offset, &unused, &unused) &&
            offset + size > seal.xstate_size && offset + size <= XSAVE_LIMIT)
            seal.xstate_size = offset + size;
    seal.extended_size = seal.xstate_size + (uint32_t)FP_XSTATE_MAGIC2_SIZE;
    memcpy(area + SOFTWARE_AT, &seal, sizeof seal);
    memcpy(area + seal.xstate_size, &(uint32_t){FP_XSTATE_MAGIC2}, FP_XSTATE_MAGIC2_SIZE);
    return put(mem_fd, address, area, seal.extended_size);
}

/* rt_sigreturn restarts no system call, so the frame must say what becomes of one that waits. */
static void settle_syscall(struct user_regs_struct *registers) {
    enum { RESTART_FIRST = 512, RESTART_WITH_TIME_LEFT = 516 }; /* the kernel's own errors */
    long error = -(long)registers->rax;
    if ((long)registers->orig_rax < 0)
        return;
    if (error == RESTART_WITH_TIME_LEFT) {
        registers->rax = (unsigned long)-EINTR; /* rt_sigreturn forgets that time: see waits.h */
    } else if (error >= RESTART_FIRST && error < RESTART_WITH_TIME_LEFT) {
        registers->rax = registers->orig_rax;
        registers->rip -= SYSCALL_BYTES;
    }
}

static void copy_to_frame(greg_t *to, const struct user_regs_struct *from) {
    const unsigned long long values[] = {[REG_R8] = from->r8,
                                         [REG_R9] = from->r9,
                                         [REG_R10] = from->r10,
                                         [REG_R11] = from->r11,
                                         [REG_R12] = from->r12,
                                         [REG_R13] = from->r13,
                                         [REG_R14] = from->r14,
                                         [REG_R15] = from->r15,
                                         [REG_RDI] = from->rdi,
                                         [REG_RSI] = from->rsi,
                                         [REG_RBP] = from->rbp,
                                         [REG_RBX] = from->rbx,
                                         [REG_RDX] = from->rdx,
                                         [REG_RAX] = from->rax,
                                         [REG_RCX] = from->rcx,
                                         [REG_RSP] = from->rsp,
                                         [REG_RIP] = from->rip,
                                         [REG_EFL] = from->eflags,
                                         [REG_CSGSFS] = from->cs | from->ss << 48};
    memcpy(to, values, sizeof values);
}

static uint64_t align_down(uint64_t address, uint64_t alignment) {
    return address & -alignment;
}

/* Down the stack from the red zone come the vector registers, the scratch bytes and the frame. */
uint64_t call_context_put_frame(struct call_context *context, int tid, struct call_frame frame) {
    enum { BAD_STACK_FLAGS = 0x7f0, XSAVE_ALIGNMENT = 64, STACK_ALIGNMENT = 16 };
    enum { FRAME_FLAGS = 7 }; /* UC_FP_XSTATE | UC_SIGCONTEXT_SS | UC_STRICT_RESTORE_SS */
    struct iovec xsave = {.iov_base = context->xsave, .iov_len = sizeof context->xsave};
    if (ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &xsave))
        return 0;
    context->xsave_bytes = xsave.iov_len;
    context->saved.rip = frame.resume_at;
    struct user_regs_struct resumed = context->saved;
    settle_syscall(&resumed);

    uint64_t vectors = align_down(
        resumed.rsp - RED_ZONE_BYTES - XSAVE_LIMIT - FP_XSTATE_MAGIC2_SIZE, XSAVE_ALIGNMENT);
    struct {
        uint64_t return_address;
        ucontext_t state;
    } written = {
        .return_address = frame.restorer,
        .state = {.uc_flags = FRAME_FLAGS,
                  .uc_stack.ss_flags = BAD_STACK_FLAGS, /* so that its signal stack is left alone */
                  .uc_mcontext.fpregs = (fpregset_t)vectors}};
    copy_to_frame(written.state.uc_mcontext.gregs, &resumed);
    memcpy(&written.state.uc_sigmask, &frame.mask, sizeof frame.mask);
    uint64_t scratch = align_down(vectors - frame.scratch_bytes, STACK_ALIGNMENT);
    context->frame =
        align_down(scratch - sizeof written, STACK_ALIGNMENT) - sizeof written.return_address;
    if (!put_vectors(context, frame.mem_fd, vectors))
        return 0;
    if (!put(frame.mem_fd, context->frame, &written, sizeof written))
        return 0;
    return scratch;
}

bool call_context_enter(const struct call_context *context, int tid, uint64_t function,
                        uint64_t first, uint64_t second) {
    struct user_regs_struct registers = context->saved;
    registers.rip = function;
    registers.rdi = first;
    registers.rsi = second;
    registers.rsp = context->frame;
    registers.rax = 0;
    registers.orig_rax = UINT64_MAX;
    registers.eflags &= ~(uint64_t)DIRECTION_FLAG;
    return !ptrace(PTRACE_SETREGS, tid, NULL, &registers);
}

bool call_context_read_syscall(const struct call_context *context, int tid,
                               struct remote_syscall *call, bool *is_return) {
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &registers))
        return false;
    *call = (struct remote_syscall){.number = (long)registers.orig_rax,
                                    .arguments = {registers.rdi, registers.rsi},
                                    .result = (long)registers.rax};
    uint64_t after_return_address = context->frame + sizeof(uint64_t);
    *is_return = call->number == SYS_rt_sigreturn && registers.rsp == after_return_address;
    return true;
}

bool call_context_write_syscall(int tid, const struct remote_syscall *call) {
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &registers))
        return false;
    registers.orig_rax = (uint64_t)call->number;
    registers.rdi = call->arguments[0];
    registers.rsi = call->arguments[1];
    return !ptrace(PTRACE_SETREGS, tid, NULL, &registers);
}

bool call_context_put_off_return(int tid, uint64_t restorer) {
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &registers))
        return false;
    registers.orig_rax = SYS_getpid;
    registers.rip = restorer;
    return !ptrace(PTRACE_SETREGS, tid, NULL, &registers);
}

void call_context_restore(struct call_context *context, int tid) {
    struct iovec xsave = {.iov_base = context->xsave, .iov_len = context->xsave_bytes};
    ptrace(PTRACE_SETREGSET, tid, NT_X86_XSTATE, &xsave);
    ptrace(PTRACE_SETREGS, tid, NULL, &context->saved);
}
