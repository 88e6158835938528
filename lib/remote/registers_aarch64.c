#include "remote/registers.h"

#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

const struct processor processor = {.stack_pointer = 31, .descriptor_offset = -0x740};

static bool read_set(int tid, long set, void *to, size_t size) {
    return !ptrace(PTRACE_GETREGSET, tid, set, &(struct iovec){to, size});
}

bool registers_read(int tid, struct registers *registers) {
    struct user_regs_struct general;
    if (!read_set(tid, NT_PRSTATUS, &general, sizeof general))
        return false;
    registers->live_stack = general.sp;
    read_set(tid, NT_ARM_TLS, &registers->thread_pointer, sizeof registers->thread_pointer);
    registers->pc = general.pc;
    int call = -1;
    registers->is_in_call = read_set(tid, NT_ARM_SYSTEM_CALL, &call, sizeof call) && call >= 0;
    memcpy(registers->general, general.regs, sizeof general.regs);
    registers->general[processor.stack_pointer] = general.sp;
    memcpy(registers->words, &general, sizeof general);
    registers->count = sizeof general / 8;
    if (read_set(tid, NT_PRFPREG, registers->words + registers->count,
                 sizeof(struct user_fpsimd_struct)))
        registers->count += sizeof(struct user_fpsimd_struct) / 8;
    return true;
}

bool registers_decode(unsigned machine, const void *general, struct registers *registers) {
    (void)machine, (void)general, (void)registers;
    return false;
}

/* The result has replaced the call's first argument, so it cannot be made again. */
void registers_resume_wait(int tid) {
    (void)tid;
}
