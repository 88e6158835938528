/* thread_stacks.h: finds the stacks of a process's threads, and those that glibc keeps from ended
 * ones, by the descriptor at the top of each. The maps file does not show them apart: with guard
 * pages made by madvise, or none, neighbours merge into one line. The process may be running. */
#pragma once
#include "remote/glibc_threads.h"
#include "remote/layout.h"

struct thread_stack {
    uint64_t start, end;
    struct glibc_thread thread;
};
struct thread_stacks {
    struct thread_stack *items;
    size_t count, capacity;
};

/* In order of address; empty if its memory may not be read. The caller frees it. */
struct thread_stacks thread_stacks_find(const struct remote *remote, const struct layout *layout);
