/* call_context.h for aarch64. Before a stop, the kernel has already set a waiting thread to make
 * its call again, so the registers need only be put back as they were. */
#include "base/alloc.h"
#include "client/attach/call_context.h"

#include <elf.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <ucontext.h>
#include <unistd.h>

enum { NUMBER_REGISTER = 8, LINK_REGISTER = 30, STACK_ALIGNMENT = 16 };
enum { DIRECTION_REGISTER = 7 }; /* at a stop, 0 before a system call and 1 after it */

/* mov x8, SYS_rt_sigreturn; svc 0 */
const struct sigreturn_code sigreturn_code = {.bytes = "\x68\x11\x80\xd2\x01\x00\x00\xd4",
                                              .size = 8};

/* As NT_ARM_SVE gives them. The kernel's header for this does not go together with libc's. */
struct scalable_vectors {
    uint32_t size, largest_size;
    uint16_t vector_bytes, largest_vector_bytes, flags, reserved;
    char registers[9 << 10];
};
enum { SCALABLE_ARE_LIVE = 1 };

struct call_context {
    struct user_regs_struct saved;
    struct user_fpsimd_struct vectors;
    struct scalable_vectors scalable;
    uint64_t frame, restorer; /* their addresses */
};

struct signal_frame {
    siginfo_t info;
    ucontext_t state;
};

static bool get(int tid, long set, void *to, size_t size) {
    return !ptrace(PTRACE_GETREGSET, tid, set, &(struct iovec){to, size});
}

static bool set(int tid, long set, const void *from, size_t size) {
    return !ptrace(PTRACE_SETREGSET, tid, set, &(struct iovec){(void *)from, size});
}

static bool set_number(int tid, int number) {
    return set(tid, NT_ARM_SYSTEM_CALL, &number, sizeof number);
}

struct call_context *call_context_new(void) {
    return must_calloc(1, sizeof(struct call_context));
}

bool call_context_save(struct call_context *context, int tid, struct registers *registers,
                       long *syscall) {
    if (!get(tid, NT_PRSTATUS, &context->saved, sizeof context->saved) ||
        !registers_read(tid, registers))
        return false;
    *syscall = registers->is_in_call ? (long)context->saved.regs[NUMBER_REGISTER] : -1;
    return true;
}

/* Writes the vector registers as the records of a signal frame. False if they do not fit. */
static bool put_vectors(const struct call_context *context, mcontext_t *machine) {
    struct fpsimd_context plain = {.head = {FPSIMD_MAGIC, sizeof plain},
                                   .fpsr = context->vectors.fpsr,
                                   .fpcr = context->vectors.fpcr};
    memcpy(plain.vregs, context->vectors.vregs, sizeof plain.vregs);
    memcpy(machine->__reserved, &plain, sizeof plain);
    if (!(context->scalable.flags & SCALABLE_ARE_LIVE))
        return true;
    size_t bytes = SVE_SIG_REGS_SIZE(sve_vq_from_vl(context->scalable.vector_bytes));
    size_t padded = (bytes + STACK_ALIGNMENT - 1) & -(size_t)STACK_ALIGNMENT;
    struct sve_context head = {.head = {SVE_MAGIC, (uint32_t)(sizeof head + padded)},
                               .vl = context->scalable.vector_bytes};
    if (sizeof plain + head.head.size + STACK_ALIGNMENT > sizeof machine->__reserved)
        return false;
    memcpy(machine->__reserved + sizeof plain, &head, sizeof head);
    memcpy(machine->__reserved + sizeof plain + sizeof head, context->scalable.registers, bytes);
    return true;
}

/* Down the stack come the scratch bytes and the frame. */
uint64_t call_context_put_frame(struct call_context *context, int tid, struct call_frame frame) {
    enum { BAD_STACK_FLAGS = 0x7f0 }; /* so that its signal stack is left alone */
    if (!get(tid, NT_PRFPREG, &context->vectors, sizeof context->vectors))
        return 0;
    if (!get(tid, NT_ARM_SVE, &context->scalable, sizeof context->scalable))
        context->scalable.flags = 0;
    context->saved.pc = frame.resume_at;
    context->restorer = frame.restorer;
    struct signal_frame written = {.state.uc_stack.ss_flags = BAD_STACK_FLAGS};
    mcontext_t *machine = &written.state.uc_mcontext;
    memcpy(machine->regs, context->saved.regs, sizeof machine->regs);
    machine->sp = context->saved.sp;
    machine->pc = context->saved.pc;
    machine->pstate = context->saved.pstate;
    memcpy(&written.state.uc_sigmask, &frame.mask, sizeof frame.mask);
    uint64_t scratch = (context->saved.sp - frame.scratch_bytes) & -(uint64_t)STACK_ALIGNMENT;
    context->frame = scratch - sizeof written;
    if (!put_vectors(context, machine) ||
        pwrite(frame.mem_fd, &written, sizeof written, (off_t)context->frame) != sizeof written)
        return 0;
    return scratch;
}

bool call_context_enter(const struct call_context *context, int tid, uint64_t function,
                        uint64_t first, uint64_t second) {
    const uint64_t branch_type = 3 << 10; /* BTI would check the function against it */
    struct user_regs_struct registers = context->saved;
    registers.pc = function;
    registers.regs[0] = first;
    registers.regs[1] = second;
    registers.regs[LINK_REGISTER] = context->restorer;
    registers.sp = context->frame;
    registers.pstate &= ~branch_type;
    return set(tid, NT_PRSTATUS, &registers, sizeof registers);
}

bool call_context_read_syscall(const struct call_context *context, int tid,
                               struct remote_syscall *call, bool *is_return) {
    struct user_regs_struct registers;
    if (!get(tid, NT_PRSTATUS, &registers, sizeof registers))
        return false;
    *call = (struct remote_syscall){.number = (long)registers.regs[NUMBER_REGISTER],
                                    .arguments = {registers.regs[0], registers.regs[1]},
                                    .result = (long)registers.regs[0]};
    *is_return = call->number == SYS_rt_sigreturn && registers.sp == context->frame;
    return true;
}

bool call_context_write_syscall(int tid, const struct remote_syscall *call) {
    struct user_regs_struct registers;
    if (!get(tid, NT_PRSTATUS, &registers, sizeof registers))
        return false;
    bool is_over = registers.regs[DIRECTION_REGISTER];
    if (!is_over) /* else that register has the result */
        registers.regs[0] = call->arguments[0];
    registers.regs[1] = call->arguments[1];
    return set(tid, NT_PRSTATUS, &registers, sizeof registers) &&
           (is_over || set_number(tid, (int)call->number));
}

bool call_context_put_off_return(int tid, uint64_t restorer) {
    struct user_regs_struct registers;
    if (!get(tid, NT_PRSTATUS, &registers, sizeof registers))
        return false;
    registers.pc = restorer;
    return set(tid, NT_PRSTATUS, &registers, sizeof registers) && set_number(tid, SYS_getpid);
}

void call_context_restore(struct call_context *context, int tid) {
    if (context->scalable.flags & SCALABLE_ARE_LIVE)
        set(tid, NT_ARM_SVE, &context->scalable, context->scalable.size);
    else
        set(tid, NT_PRFPREG, &context->vectors, sizeof context->vectors);
    set(tid, NT_PRSTATUS, &context->saved, sizeof context->saved);
}
