/* inlined_rows.h: keeps blocks from seeming to move when a JIT inlines a function. Its new blocks
 * then have a shorter path, and the old path only shrinks. */
#pragma once
#include "report/analysis/view_result.h"

/* In a view of a difference, adds each row that shrank to the growing row of optimised code whose
 * path is its own with frames left out. */
void inlined_rows_merge(struct view_result *viewed, size_t original_count);
/* Says that the row's function may stand for those inlined into it, and how to part them. NULL if
 * its code is not optimised. */
const char *inlined_rows_remark(struct arena *home, const struct row *row);
