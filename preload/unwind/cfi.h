/* cfi.h: reads DWARF call frame information from a loaded module's .eh_frame, in place and without
 * allocating. It follows three things: the CFA (the caller's stack pointer), the frame pointer and
 * the return address. The tables are trusted, as the C++ runtime trusts them. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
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

/* A module's tables: their index, or for one that was linked without that, the entries. */
struct cfi_tables {
    const uint8_t *index;
    const uint8_t *entries, *entries_end;
};

/* Looks for the entries among those bytes, by their form. Empty if there are none. */
struct cfi_tables cfi_find_entries(const uint8_t *start, size_t size);
/* False if no entry covers `address`, or its entry uses what this reader does not know. */
bool cfi_find(const struct cfi_tables *tables, uintptr_t address, struct cfi_columns columns,
              struct cfi_frame *frame);
