/* roots.h: finds the pointers to blocks that are outside all blocks, and live. */
#pragma once
#include "remote/stopped_process.h"
#include "scan/graph/graph.h"

struct allocator_test {
    /* Whether the module that holds `address` made the allocating call of that stack. */
    bool (*is_allocated_by)(void *context, uint32_t stack, uint64_t address);
    void *context;
};

/* `graph` has the blocks. It changes the registers of exiting threads. */
void roots_find(struct graph *graph, struct stopped_process *process, struct allocator_test test);
