/* family_pages.h: adds up the resident memory of a family's processes. A private page counts with
 * its process. Of the pages that they share, a stack or a group counts the most that any one
 * process has: forked processes share the same pages, so that counts each once. Empty when zeroed.
 */
#pragma once
#include "snapshot/snapshot.h"

struct family_pages {
    VEC(int64_t) most_shared; /* by stack of the sum */
    VEC(int64_t) shared;      /* by stack of the sum, in the process that is being added */
    VEC(uint32_t) touched;    /* the stacks for which that is not 0 */
    VEC(uint64_t) open_files; /* the identities of the groups of those that have been counted */
    int64_t bill_ms;          /* the time of the snapshot whose control group the sum has */
    size_t lacking;           /* how many running processes have no such figures */
};

/* `id` is the stack's number in `sum`. */
void family_pages_add_stack(struct family_pages *pages, struct snapshot *sum, uint32_t id,
                            const struct stack *stack);
/* After the process's stacks. `time_ms` is on the family's clock. */
void family_pages_add_process(struct family_pages *pages, struct snapshot *sum,
                              const struct snapshot *process, int64_t time_ms);
/* Releases `pages`. */
void family_pages_finish(struct family_pages *pages, struct snapshot *sum);
