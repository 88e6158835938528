/* inlined_rows.h: keeps blocks from seeming to move when a JIT inlines a function. Its new blocks
 * then have a shorter path, and the old path only shrinks. */
#pragma once
#include "report/analysis/sheet.h"

/* In a view of a difference, adds each row that shrank to the growing row of optimised code whose
 * path is its own with frames left out. */
/* `ranked` has its largest rows first. The result has, by row, 1 more than the one that it went
 * into, or 0. The caller frees it. */
uint32_t *inlined_rows_merge(struct sheet *sheet, const struct stack *const *ranked, size_t count);
/* Says that the row's function may stand for those inlined into it, and how to part them. NULL if
 * its code is not optimised. */
const char *inlined_rows_remark(struct arena *home, const struct row *row);
