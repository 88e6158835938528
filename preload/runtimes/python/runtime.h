/* runtime.h: finds the CPython in the process, by the symbols that it exports for extensions. */
#pragma once
#include "preload/runtimes/runtimes.h"
#include "python/layout.h"

#define PYTHON_FIELD(type, object, offset) (*(type const *)((const char *)(object) + (offset)))

enum { DEATH_SLOT_BITS = 12 };

extern HIDDEN struct python {
    struct python_layout layout;
    const void *code_type;
    const void *(*own_thread_state)(void);      /* with the GIL or without */
    const void *(*attached_thread_state)(void); /* of a thread that has the GIL */
    int (*is_finalizing)(void);
    /* A code object's address is used again once it dies, so what is known of one holds only while
     * its count here stays the same. `all_deaths` is their sum. */
    _Atomic uint32_t deaths[1 << DEATH_SLOT_BITS];
    _Atomic uint64_t all_deaths;
} python;

static INLINE _Atomic uint32_t *python_deaths_at(uintptr_t code) {
    return &python.deaths[code * 0x9e3779b97f4a7c15ULL >> (64 - DEATH_SLOT_BITS)];
}

extern HIDDEN const struct runtime python_runtime;
