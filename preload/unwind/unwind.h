/* unwind.h: turns the calling thread's stack into a stack id. */
#pragma once
#include "preload/unwind/frames.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct recorder;

struct unwind_state {
    struct walker *walker; /* the fast unwinder's memory */
    void **pcs;            /* libunwind's */
    size_t pc_capacity;
};

/* How many frames a walk may take. The collector cuts stacks to MTRACE_DEPTH; walking further lets
 * deep ones share their outer frames, where cut ones would have nothing in common. */
uint32_t unwind_depth(void);

/* Loads libunwind if the settings call for it; says why if that fails. */
bool unwind_start(void);

size_t unwind_state_bytes(void);
/* `memory` is zeroed, and unwind_state_bytes() long. */
void unwind_state_init(struct unwind_state *state, void *memory);
void unwind_state_forget(struct unwind_state *state);
void unwind_forget_rules(void);

/* The id of the stack that starts at the hook's caller. */
extern HIDDEN uint32_t (*unwind_stack)(struct recorder *recorder, const uintptr_t *hook_frame);
/* As unwind_stack, for the mapping hooks, whose caller may be an allocator that holds its lock. */
uint32_t unwind_stack_of_mapping(struct recorder *recorder, const uintptr_t *hook_frame);
