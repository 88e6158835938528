/* gate.h: --fail-over. A total over the limit is STATUS_GATE. Otherwise figures that are incomplete
 * against the user's will are STATUS_ERROR, unless --allow-incomplete is given. Each says why. */
#pragma once
#include "cli/command.h"
#include "report/analysis/sheet.h"

/* -1 if there is no gate. */
int64_t gate_limit(const struct arguments *arguments);
/* Judges the total that a report gave of `metric`. */
int gate_judge(const struct arguments *arguments, const struct sheet *sheet, enum figure metric,
               int64_t total);
/* Why the user's filters may have missed some of `metric` in that snapshot; or NULL. */
const char *gate_flaw_of_filters(const struct arguments *arguments, const struct sheet *sheet,
                                 enum figure metric);
/* For a cause that no snapshot states. `where` is a source, or NULL. */
int gate_refuse_incomplete(const struct arguments *arguments, const char *where, const char *cause);
