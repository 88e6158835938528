#include "report/analysis/estimate.h"

#include <math.h>

int64_t estimate_error(const struct sheet *sheet, const struct stack *stack, enum figure figure) {
    const struct snapshot *snapshot = sheet->snapshot;
    if (!estimate_applies(snapshot) || figure > FREED_BLOCKS)
        return 0;
    enum figure bytes = figure_table[figure].is_bytes ? figure : figure_table[figure].partner;
    double mean = (double)snapshot->facts[FACT_SAMPLE_BYTES],
           size = fabs((double)stack->figures[bytes]);
    double count = fabs((double)stack->figures[figure]), variance = stack->variance;
    const int64_t *before = sheet_row(sheet, stack)->before;
    bool spans_runs = before && !snapshot_knows(snapshot, FACT_TIME_MS);
    /* A family's stacks have these figures even where an ended process spoils them for display. */
    bool knows_frees = snapshot_has(snapshot, FREED_BYTES) || sheet->members.list.count;
    if (bytes != LIVE_BYTES)
        variance = mean * (size + (spans_runs ? 2 * (double)before[bytes] : 0));
    else if (before && !spans_runs && knows_frees)
        /* Samples that are live on both sides cancel: only those that came or went count. */
        variance = fmin(variance, mean * (fabs((double)stack->figures[ALLOCATED_BYTES]) +
                                          fabs((double)stack->figures[FREED_BYTES])));
    double error = 2 * sqrt(variance) * (figure == bytes ? 1 : size ? count / size : 0);
    return (int64_t)fmin(error, (double)FIGURE_LIMIT);
}

int64_t estimate_total_error(const struct sheet *sheet, enum figure figure) {
    const struct snapshot *snapshot = sheet->snapshot;
    double squares = 0;
    for (size_t i = 0; estimate_applies(snapshot) && i < snapshot->stacks.count; i++)
        squares += pow((double)estimate_error(sheet, &snapshot->stacks.items[i], figure), 2);
    return (int64_t)fmin(sqrt(squares), (double)FIGURE_LIMIT);
}

bool estimate_is_noise(const struct sheet *sheet, const struct stack *stack, enum figure figure) {
    return sheet->difference && estimate_applies(sheet->snapshot) && figure <= FREED_BLOCKS &&
           llabs(stack->figures[figure]) <= estimate_error(sheet, stack, figure) / 2 * 3;
}

double estimate_series_noise(const struct snapshot *snapshot, const struct stack *stack,
                             const int64_t *series, size_t count) {
    enum { DEVIATIONS = 6 };
    if (!estimate_applies(snapshot))
        return 0;
    double level = 0, variance_per_byte = (double)snapshot->facts[FACT_SAMPLE_BYTES];
    for (size_t i = 0; i < count; i++)
        level += (double)series[i] / (double)count;
    if (stack->figures[LIVE_BYTES]) /* less for large blocks, which are nearly always sampled */
        variance_per_byte =
            fmin(variance_per_byte, stack->variance / (double)stack->figures[LIVE_BYTES]);
    return DEVIATIONS * sqrt(level * variance_per_byte);
}
