/* scan.h: copies out of a stopped process everything that may be a pointer to a block. */
#pragma once
#include "inspect/freeze.h"
#include "inspect/layout.h"
#include "inspect/reach.h"

/* A block that a thread is in the middle of reallocating, and that is therefore in no list. */
struct moving_block {
    int tid;
    uint64_t address, size;
};

/* What is live of a thread that waits in exit: its stack from its call of exit up, and the
 * registers that it had then. */
struct exiting_thread {
    uint64_t stack_pointer;
    const uint64_t *registers;
    size_t register_count;
};

struct scan_input {
    const struct remote *remote;
    struct freeze *freeze; /* the scan may change the registers that it holds */
    const struct layout *layout;
    VEC(struct moving_block) moving;
    VEC(struct exiting_thread) exiting;
    /* Whether the module that holds `address` made the allocating call of that stack. */
    bool (*is_allocated_by)(const void *context, uint32_t stack, uint64_t address);
    const void *context;
};

/* Fills in the words and the roots of `reach`, which has the blocks. */
bool scan_copy_pointers(const struct scan_input *input, struct reach *reach, struct error *err);
