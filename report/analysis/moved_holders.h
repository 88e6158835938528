/* moved_holders.h: keeps a structure whose owner is in doubt in one row of a difference, though the
 * two scans gave it to different roots; and so one that they reached by different untyped steps. */
#pragma once
#include "report/analysis/sheet.h"

/* Enters such holders of the earlier sheet in `known[0]`, as those of the later one in `result`.
 * Both of `known` are as for holder_import. */
void moved_holders_pair(const struct sheet *const sheets[2], struct snapshot *result,
                        uint32_t *const known[2]);
