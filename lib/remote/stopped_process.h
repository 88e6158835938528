/* stopped_process.h: all that a scan keeps of the moment at which a process stood still. */
#pragma once
#include "remote/freeze.h"
#include "remote/pointer_map.h"

/* A block that a thread is in the middle of reallocating, and that is therefore in no list. */
struct moving_block {
    int tid;
    uint64_t address, size;
};

enum { EXIT_REGISTER_LIMIT = 12 };

/* What is live of a thread that waits in exit: its stack from its call of exit up, and the
 * registers that it had then. */
struct exiting_thread {
    uint64_t stack_pointer;
    uint64_t registers[EXIT_REGISTER_LIMIT];
};

/* A process as it was while it was stopped. */
struct stopped_process {
    int pid;
    struct layout layout;
    struct layout_knowledge knowledge; /* from a collector that cannot read the layout itself */
    struct frozen_threads threads;
    VEC(struct moving_block) moving;
    VEC(struct exiting_thread) exiting;
    struct pointer_map pointers;
    struct known_ranges stale_words; /* an allocator's or the shim's; they hold nothing */
    bool is_partly_recorded;   /* or not at all, so its blocks must be taken from its allocator */
    bool has_recorded_objects; /* so an interpreter's own blocks are among the recorded ones */
    bool is_forked;            /* so some of its stacks may be of threads that never ended */
    bool lacks_memory;         /* it is of a core that was cut, so no block can be called lost */
};

void stopped_process_release(struct stopped_process *process);
