/* estimate.h: how far a sampled figure may be from the truth. */
#pragma once
#include "report/analysis/sheet.h"

static inline bool estimate_applies(const struct snapshot *snapshot) {
    return snapshot_knows(snapshot, FACT_SAMPLE_BYTES) && snapshot->facts[FACT_SAMPLE_BYTES] > 0;
}

/* Two standard deviations, so right 19 times in 20; 0 if the snapshot is exact. */
int64_t estimate_error(const struct sheet *sheet, const struct stack *stack, enum figure figure);
int64_t estimate_total_error(const struct sheet *sheet, enum figure figure);
/* Whether a change could well be chance. Stricter than the error, as a report tests many paths. */
bool estimate_is_noise(const struct sheet *sheet, const struct stack *stack, enum figure figure);
/* How far apart chance alone may put the values of a series. */
double estimate_series_noise(const struct snapshot *snapshot, const struct stack *stack,
                             const int64_t *series, size_t count);
