/* cfi.h: reads DWARF call frame information from a loaded module's .eh_frame, in place and without
 * allocating. It follows three things: the CFA (the caller's stack pointer), the frame pointer and
 * the return address. The tables are trusted, as the C++ runtime trusts them. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* The processor's DWARF register numbers. */
struct cfi_columns {
    uint8_t frame_pointer, return_address;
};

/* Where the caller's value of a register is. */
struct cfi_location {
    enum { CFI_SAME, CFI_UNDEFINED, CFI_AT_CFA_OFFSET, CFI_AT_FRAME_POINTER, CFI_ELSEWHERE } how;
    int32_t offset;
};

struct cfi_row {
    enum {
        CFA_FROM_COLUMN,               /* the register `column`, plus `offset` */
        CFA_LOADED_FROM_FRAME_POINTER, /* the word at the frame pointer plus `offset` */
        CFA_ELSEWHERE,
    } how;
    uint32_t column;
    int64_t offset;
    struct cfi_location frame_pointer, return_address;
};

struct cfi_frame {
    uintptr_t function_start, function_bytes;
    bool is_signal_frame; /* then `row` is not filled in */
    struct cfi_row row;
};

/* False if no entry covers `address`, or its entry uses what this reader does not know. */
bool cfi_find(const uint8_t *eh_frame_hdr, uintptr_t address, struct cfi_columns columns,
              struct cfi_frame *frame);
