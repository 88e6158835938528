/* frames_x86_64.h: see frames.h. */
#pragma once
#include "protocol/compiler.h"
#include "protocol/records.h"

#define HOOK_FRAME ((const uintptr_t *)__builtin_frame_address(0))

enum { INSTRUCTION_ALIGNMENT = 1, SMALLEST_SIGNAL_FRAME = 1024, LARGEST_PAGE_BYTES = 4096 };
enum { COLUMN_BP = 6, COLUMN_SP = 7, COLUMN_RETURN = 16 };
#define KEPT_COLUMNS COLUMN_BP, 3, 12, 13, 14, 15

static INLINE uintptr_t slot_key(uintptr_t word) {
    return word;
}

static INLINE uintptr_t without_signature(uintptr_t return_address) {
    return return_address;
}

static INLINE uintptr_t save_registers(struct caller_state *state) {
    uintptr_t pc;
    __asm__ volatile("mov %%rsp, (%2); mov %%rbp, 8(%2); mov %%rbx, 16(%2); mov %%r12, 24(%2);"
                     "mov %%r13, 32(%2); mov %%r14, 40(%2); mov %%r15, 48(%2); lea 0(%%rip), %0"
                     : "=a"(pc), "+m"(*state)
                     : "D"(state));
    return pc;
}
