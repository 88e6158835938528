/* call_context.h: all that remote_call.c needs from a processor: the registers of a thread that it
 * has stopped, and the signal frame through which that thread can restore them by itself. */
#pragma once
#include "remote/registers.h"

struct remote_syscall {
    long number;
    uint64_t arguments[2];
    long result; /* once it is over */
};

/* The instructions by which libc returns from a signal handler. */
extern const struct sigreturn_code {
    const char *bytes;
    size_t size;
} sigreturn_code;

/* A thread's whole state, as it was when it was stopped. The caller frees it. */
struct call_context;
struct call_context *call_context_new(void);

/* Saves the general registers. `*syscall` gets the number of the call that it waits in, or -1. */
bool call_context_save(struct call_context *context, int tid, struct registers *registers,
                       long *syscall);

struct call_frame {
    int mem_fd;
    uint64_t resume_at; /* where the thread is to go on */
    uint64_t restorer;  /* where its libc has the sigreturn_code */
    uint64_t mask;      /* of its blocked signals */
    size_t scratch_bytes;
};
/* Saves the other registers, and writes the signal frame on its stack. Returns the address of the
 * scratch bytes, or 0. */
uint64_t call_context_put_frame(struct call_context *context, int tid, struct call_frame frame);

/* Sets the registers for a call that returns into that frame. */
bool call_context_enter(const struct call_context *context, int tid, uint64_t function,
                        uint64_t first, uint64_t second);
/* At a stop for a system call: which it is, and whether it is the return through that frame. */
bool call_context_read_syscall(const struct call_context *context, int tid,
                               struct remote_syscall *call, bool *is_return);
bool call_context_write_syscall(int tid, const struct remote_syscall *call);
/* At that return: makes it a harmless call, after which the thread stands at `restorer` again. */
bool call_context_put_off_return(int tid, uint64_t restorer);
/* Puts back all the registers that were saved. */
void call_context_restore(struct call_context *context, int tid);
