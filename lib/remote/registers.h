/* registers.h: the registers of a thread that the caller has stopped with ptrace. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { REGISTER_WORD_LIMIT = 512, GENERAL_REGISTER_LIMIT = 32 };

extern const struct processor {
    unsigned stack_pointer, frame_pointer, return_address; /* their DWARF numbers */
    int dtv_offset, descriptor_offset; /* of glibc's DTV and descriptor, from the thread pointer */
    bool has_tls_below;                /* thread-local storage lies below the thread pointer */
    unsigned keys_offset;              /* in glibc's descriptor, of the values of pthread keys */
    uint32_t audit_arch;               /* how a seccomp filter knows it */
    uint64_t code_mask;                /* takes the signature off a return address */
} processor;

struct registers {
    uint64_t live_stack; /* the lowest address of the stack that may be in use */
    uint64_t thread_pointer;
    uint64_t pc, general[GENERAL_REGISTER_LIMIT]; /* by their DWARF numbers, for unwinding */
    bool is_in_call;                              /* it waits in a system call */
    size_t count;
    uint64_t words[REGISTER_WORD_LIMIT]; /* every register that may hold a live value */
};

/* False unless the thread has stopped. */
bool registers_read(int tid, struct registers *registers);
/* Takes the registers from a core file's NT_PRSTATUS. False if cores of that ELF machine cannot be
 * read here. */
bool registers_decode(unsigned machine, const void *general, struct registers *registers);
/* What a stop would lose of the call that a thread waits in. Empty when zeroed. */
struct noted_wait {
    uint64_t first_argument, second_argument, sp, pc;
};
/* Call it just before the stop. */
struct noted_wait registers_note_wait(int tid);
/* A stop makes epoll_wait and a few other calls fail with EINTR. This makes them go on instead,
 * unless that would start a timeout again: see waits.h. */
void registers_resume_wait(int tid, struct noted_wait noted);
