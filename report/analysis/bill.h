/* bill.h: what a control group with a limit is charged for, in words. */
#pragma once
#include "report/analysis/balance.h"

/* NULL if there is no limit. With `before`, it says what grew, and when the limit will be met. */
const char *bill_text(struct arena *home, const struct balance *before, const struct balance *now);
/* Whether the charge has grown by enough of the limit to be said first. */
bool bill_is_urgent(const struct balance *before, const struct balance *now);
