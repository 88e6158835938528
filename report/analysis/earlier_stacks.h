/* earlier_stacks.h: gives back the frames that a JIT has inlined away, from the stacks that the
 * same call had before. */
#pragma once
#include "report/analysis/sheet.h"

struct earlier_stack {
    uint32_t shown;      /* 1 more than the number of the stack whose frames to show; or 0 */
    bool is_restored;    /* those frames have functions of the user's that it has lost */
    const char *inlined; /* else, a function of the user's that it has lost; or NULL */
};

/* By stack. NULL if nothing is optimised. The caller frees it. */
struct earlier_stack *earlier_stacks_find(const struct sheet *sheet);
/* The mean size of all the blocks that the stack ever allocated; 0 if there is none. */
double earlier_stacks_block_bytes(const struct sheet *sheet, const struct stack *stack);
