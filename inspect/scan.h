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

struct scan_input {
    const struct remote *remote;
    struct freeze *freeze; /* the scan may change the registers that it holds */
    const struct layout *layout;
    VEC(struct moving_block) moving;
    /* For each thread that waits in exit, where its live stack starts: below is the tracer's. */
    struct address_list exit_stacks;
    /* Whether the module that holds `address` made the allocating call of that stack. */
    bool (*is_allocated_by)(const void *context, uint32_t stack, uint64_t address);
    const void *context;
};

/* Fills in the words and the roots of `reach`, which has the blocks. */
bool scan_copy_pointers(const struct scan_input *input, struct reach *reach, struct error *err);
