/* suppressor.h: applies suppression rules to the stacks of one snapshot. */
#pragma once
#include "report/analysis/sheet.h"
#include "report/analysis/suppressions.h"

struct suppressor;

/* Borrows its arguments. NULL if there are no rules; the other functions accept that NULL. */
struct suppressor *suppressor_new(const struct suppressions *suppressions,
                                  const struct sheet *sheet);
void suppressor_free(struct suppressor *suppressor);

/* Whether that stack's blocks would be suppressed if they were lost directly. Figures that are not
 * of leaks go by this, as any block may be such a leak. */
bool suppressor_covers(struct suppressor *suppressor, size_t stack);

struct suppressed_part {
    int64_t figures[FIGURE_COUNT], before[FIGURE_COUNT];
};
/* How much of that stack's leak figures is suppressed: the kinds that a rule names, and the blocks
 * that suppressed ones lead to. */
struct suppressed_part suppressor_lost_part(struct suppressor *suppressor, size_t stack);
