/* bare_libc.h: follows a stack through a libc that has no unwind tables, by its code. */
#pragma once
#include "client/attach/thread_state.h"

#include <libelf.h>

/* Empty when zeroed. */
struct bare_libc {
    const uint8_t *code; /* it is the file's */
    size_t size;
    uint64_t address; /* of that code in the process */
};

struct bare_libc bare_libc_of(Elf *elf, uint64_t bias);
/* Whether the function never returns after the call that has that return address. */
bool bare_libc_never_returns(const struct bare_libc *libc, uint64_t return_address);
/* Moves to the caller. Only the pc, the stack pointer and the frame pointer are then right. */
bool bare_libc_step(const struct bare_libc *libc, int mem_fd, struct thread_state *thread);
