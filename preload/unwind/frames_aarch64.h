/* frames_aarch64.h: see frames.h. */
#pragma once
#include "protocol/compiler.h"
#include "protocol/records.h"

/* A frame record may be anywhere in its frame, so it does not tell the caller's stack pointer. That
 * is a third word here. */
#define HOOK_FRAME                                                                                 \
    ((const uintptr_t[]){*(const uintptr_t *)__builtin_frame_address(0),                           \
                         (uintptr_t)__builtin_return_address(0),                                   \
                         (uintptr_t)__builtin_dwarf_cfa()})

enum { INSTRUCTION_ALIGNMENT = 4, SMALLEST_SIGNAL_FRAME = 4096, LARGEST_PAGE_BYTES = 65536 };
enum { COLUMN_BP = 29, COLUMN_RETURN = 30, COLUMN_SP = 31 };
#define KEPT_COLUMNS COLUMN_BP, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28

/* Without the signature, which is above an address's 48 bits. */
static INLINE uintptr_t slot_key(uintptr_t word) {
    return word & ((1ULL << 48) - 1);
}

static INLINE uintptr_t without_signature(uintptr_t return_address) {
    register uintptr_t link __asm__("x30") = return_address;
    __asm__("hint #7" : "+r"(link)); /* xpaclri, which does nothing where nothing is signed */
    return link;
}

static INLINE uintptr_t save_registers(struct caller_state *state) {
    register struct caller_state *to __asm__("x1") = state;
    register uintptr_t pc __asm__("x0");
    __asm__ volatile("mov x0, sp; stp x0, x29, [x1]; stp x19, x20, [x1, 16];"
                     "stp x21, x22, [x1, 32]; stp x23, x24, [x1, 48]; stp x25, x26, [x1, 64];"
                     "stp x27, x28, [x1, 80]; adr x0, ."
                     : "=&r"(pc), "+m"(*state)
                     : "r"(to));
    return pc;
}
