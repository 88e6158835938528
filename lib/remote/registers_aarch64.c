#include "base/proc.h"
#include "remote/registers.h"
#include "remote/waits.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/audit.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

const struct processor processor = {.stack_pointer = 31,
                                    .frame_pointer = 29,
                                    .return_address = 30,
                                    .descriptor_offset = -0x740,
                                    .keys_offset = 0x110,
                                    .audit_arch = AUDIT_ARCH_AARCH64,
                                    .code_mask = (1ULL << 48) - 1};

static bool read_set(int tid, long set, void *to, size_t size) {
    return !ptrace(PTRACE_GETREGSET, tid, set, &(struct iovec){to, size});
}

bool registers_decode(unsigned machine, const void *stored, struct registers *registers) {
    struct user_regs_struct general;
    memcpy(&general, stored, sizeof general);
    registers->live_stack = general.sp;
    registers->pc = general.pc;
    memcpy(registers->general, general.regs, sizeof general.regs);
    registers->general[processor.stack_pointer] = general.sp;
    memcpy(registers->words, &general, sizeof general);
    registers->count = sizeof general / 8;
    return machine == EM_AARCH64;
}

/* Before the stop, the kernel has forgotten the call: it has either moved the pc back to it, or
 * made it fail. */
static bool is_in_call(int tid, const struct user_regs_struct *general) {
    const uint32_t svc = 0xd4000001;
    uint64_t code = (uint64_t)ptrace(PTRACE_PEEKTEXT, tid, general->pc - sizeof svc, NULL);
    return code >> 32 == svc || ((uint32_t)code == svc && (long)general->regs[0] == -EINTR);
}

bool registers_read(int tid, struct registers *registers) {
    struct user_regs_struct general;
    if (!read_set(tid, NT_PRSTATUS, &general, sizeof general))
        return false;
    registers_decode(EM_AARCH64, &general, registers);
    read_set(tid, NT_ARM_TLS, &registers->thread_pointer, sizeof registers->thread_pointer);
    registers->is_in_call = is_in_call(tid, &general);
    if (read_set(tid, NT_PRFPREG, registers->words + registers->count,
                 sizeof(struct user_fpsimd_struct)))
        registers->count += sizeof(struct user_fpsimd_struct) / 8;
    return true;
}

/* The result of a call replaces its first argument. */
struct noted_wait registers_note_wait(int tid) {
    char text[256] = "";
    int fd = proc_open(tid, "syscall", O_RDONLY);
    (void)!read(fd, text, sizeof text - 1);
    close(fd);
    struct noted_wait noted;
    if (sscanf(text, "%*d %" SCNx64 " %" SCNx64 " %*x %*x %*x %*x %" SCNx64 " %" SCNx64,
               &noted.first_argument, &noted.second_argument, &noted.sp, &noted.pc) != 4)
        return (struct noted_wait){0};
    return noted;
}

void registers_resume_wait(int tid, struct noted_wait noted) {
    enum { NUMBER_REGISTER = 8, SVC_BYTES = 4 };
    struct user_regs_struct general;
    if (!read_set(tid, NT_PRSTATUS, &general, sizeof general) || (long)general.regs[0] != -EINTR ||
        general.pc != noted.pc || general.sp != noted.sp ||
        general.regs[1] != noted.second_argument)
        return;
    general.regs[0] = noted.first_argument;
    general.pc -= SVC_BYTES;
    uint64_t arguments[6];
    memcpy(arguments, general.regs, sizeof arguments);
    if (wait_fate_of(tid, (long)general.regs[NUMBER_REGISTER], arguments) == WAIT_RESTARTS)
        ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &(struct iovec){&general, sizeof general});
}
