/* epilogues.h: works out a frame from its function's code, where there is no unwind table, as in
 * musl. It reads only the bytes that it is given, and never allocates. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The CFA is the caller's stack pointer. */
struct epilogue {
    enum {
        EPILOGUE_UNKNOWN,
        EPILOGUE_NONE, /* the function never returns from there */
        EPILOGUE_FOUND,
    } outcome;
    bool is_from_bp;       /* the CFA is counted from the frame pointer, not the stack pointer */
    int32_t cfa_offset;    /* from that register */
    int32_t return_offset; /* from the CFA; 0 if the address is still in the link register */
    int32_t bp_offset;     /* from the CFA; 0 if the frame pointer is still the caller's */
};

/* For a frame that stands at `code + at`, just after a call or a system call. */
struct epilogue epilogue_find(const uint8_t *code, size_t size, size_t at);

/* The registers that an epilogue tells of. */
struct epilogue_registers {
    uint64_t sp, bp, link;
};
typedef bool epilogue_reader(const void *context, uint64_t address, uint64_t *word);
/* Makes them the caller's, with the return address in `link`. False if there is no epilogue, or a
 * saved word cannot be read. */
bool epilogue_step(struct epilogue epilogue, struct epilogue_registers *registers,
                   epilogue_reader *read_word, const void *context);

/* Whether the `room` bytes before `end` end with a call. */
bool epilogue_follows_call(const uint8_t *end, size_t room);
