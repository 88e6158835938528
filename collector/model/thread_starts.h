/* thread_starts.h: who started each thread. A start is known by the thread's descriptor, which is
 * at the top of its stack; or, where the shim could not safely learn that, by its routine and
 * argument. Empty when zeroed. */
#pragma once
#include "base/alloc.h"
#include "base/index.h"

#define NO_STARTER UINT32_MAX

struct thread_starts {
    VEC(struct thread_start) list;
    struct index index;
    uint64_t count; /* of all starts so far */
};

struct thread_signs {
    uint64_t descriptor; /* any address in its page; or 0 */
    uint64_t routine, argument;
};

void thread_starts_add(struct thread_starts *starts, struct thread_signs signs, uint32_t stack);
/* The stack of the latest start that has either of those signs, or NO_STARTER. */
uint32_t thread_starts_find(const struct thread_starts *starts, struct thread_signs signs);
void thread_starts_release(struct thread_starts *starts);
