/* reference.h: the reference unwinder, libunwind. It is loaded only when it is chosen. */
#pragma once
#include "preload/unwind/unwind.h"

struct reference_trace {
    void **pcs; /* innermost first */
    size_t count, capacity;
};

/* Says why if it fails. */
bool reference_load(void);
/* Whether the process may have had a second thread, which could hold a lock that libunwind needs.
 * Recorders do not show one that has never allocated. It makes no system call. */
bool reference_may_have_threads(void);
/* After a module was unloaded. */
void reference_forget_rules(void);
/* How many return addresses a recorder needs room for; 0 unless it is loaded. */
size_t reference_capacity(void);

/* The stack from the hook's caller outward, in the recorder's memory. */
struct reference_trace reference_trace(struct recorder *recorder, const uintptr_t *hook_frame);
/* As unwind_stack. */
uint32_t reference_stack(struct recorder *recorder, const uintptr_t *hook_frame);
