#include "report/analysis/estimate.h"

#include <math.h>

/* An error is two standard deviations, and a change within three could well be chance. */
enum { ERROR_DEVIATIONS = 2, NOISE_DEVIATIONS = 3 };

/* `bytes` is the live, allocated or freed bytes. */
static double variance_of(const struct sheet *sheet, const struct stack *stack, enum figure bytes) {
    const struct snapshot *snapshot = sheet->snapshot;
    double mean = (double)snapshot->facts[FACT_SAMPLE_BYTES];
    const int64_t *before = sheet_row(sheet, stack)->before;
    bool spans_runs = before && !snapshot_knows(snapshot, FACT_TIME_MS);
    if (bytes != LIVE_BYTES) {
        double sampled = fabs((double)stack->figures[bytes]);
        if (spans_runs) /* each run has sampled for itself what the two have in common */
            sampled += 2 * (double)before[bytes];
        return mean * sampled;
    }
    /* A family's stacks have these figures even where an ended process spoils them for display. */
    bool knows_frees = snapshot_has(snapshot, FREED_BYTES) || sheet->members.list.count;
    if (!before || spans_runs || !knows_frees)
        return stack->variance;
    /* Samples that are live on both sides cancel: only those that came or went count. */
    double moved =
        fabs((double)stack->figures[ALLOCATED_BYTES]) + fabs((double)stack->figures[FREED_BYTES]);
    return fmin(stack->variance, mean * moved);
}

static double blocks_per_byte(const struct stack *stack, enum figure blocks) {
    double size = fabs((double)stack->figures[figure_table[blocks].partner]);
    if (!size)
        return 0;
    return fabs((double)stack->figures[blocks]) / size;
}

int64_t estimate_error(const struct sheet *sheet, const struct stack *stack, enum figure figure) {
    if (!estimate_applies(sheet->snapshot) || figure > FREED_BLOCKS)
        return 0;
    enum figure bytes = figure_table[figure].is_bytes ? figure : figure_table[figure].partner;
    double error = ERROR_DEVIATIONS * sqrt(variance_of(sheet, stack, bytes));
    if (figure != bytes)
        error *= blocks_per_byte(stack, figure);
    return (int64_t)fmin(error, (double)FIGURE_LIMIT);
}

int64_t estimate_total_error(const struct sheet *sheet, enum figure figure) {
    const struct snapshot *snapshot = sheet->snapshot;
    if (!estimate_applies(snapshot))
        return 0;
    double squares = 0;
    for (size_t i = 0; i < snapshot->stacks.count; i++)
        squares += pow((double)estimate_error(sheet, &snapshot->stacks.items[i], figure), 2);
    return (int64_t)fmin(sqrt(squares), (double)FIGURE_LIMIT);
}

bool estimate_is_noise(const struct sheet *sheet, const struct stack *stack, enum figure figure) {
    return sheet->difference && estimate_applies(sheet->snapshot) && figure <= FREED_BLOCKS &&
           llabs(stack->figures[figure]) <=
               estimate_error(sheet, stack, figure) / ERROR_DEVIATIONS * NOISE_DEVIATIONS;
}

double estimate_series_noise(const struct snapshot *snapshot, const struct stack *stack,
                             const int64_t *series, size_t count) {
    enum { DEVIATIONS = 6 };
    if (!estimate_applies(snapshot))
        return 0;
    double level = 0;
    double variance_per_byte = (double)snapshot->facts[FACT_SAMPLE_BYTES];
    for (size_t i = 0; i < count; i++)
        level += (double)series[i] / (double)count;
    if (stack->figures[LIVE_BYTES]) /* less for large blocks, which are nearly always sampled */
        variance_per_byte =
            fmin(variance_per_byte, stack->variance / (double)stack->figures[LIVE_BYTES]);
    return DEVIATIONS * sqrt(level * variance_per_byte);
}
