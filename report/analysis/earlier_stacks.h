/* earlier_stacks.h: gives back the frames that a JIT has inlined away, from the stacks that the
 * same call had before. */
#pragma once
#include "report/analysis/sheet.h"

/* By stack: 1 more than the number of the stack whose frames it should show, or 0. NULL if that is
 * 0 for all. The caller frees it. */
uint32_t *earlier_stacks_find(const struct sheet *sheet);
