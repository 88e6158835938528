#include "report/analysis/verdict.h"

#include "base/alloc.h"

#include <math.h>

/* A plateau moves at most this share of what the whole series does, in all and for each step. */
#define PLATEAU_SHARE 0.1
/* A line counts once its slope is this many standard errors from flat. */
#define CLEAR_SLOPE 4.0
#define WOBBLE_SHARE 0.02

const char *const verdict_names[VERDICT_COUNT] = {"growing", "levelled", "fluctuating", "steady",
                                                  "shrinking"};

struct summary {
    double low, high, mean, deviation;
    double slope_errors;                /* the fitted slope, in standard errors */
    size_t rises, falls, longest_pause; /* a pause is before a rise, at a size above 0 */
    double last_rise_factor;
};

static struct summary summarise(const int64_t *series, size_t count) {
    struct summary summary = {.low = INFINITY, .high = -INFINITY};
    for (size_t i = 0, last_rise = 0; i < count; i++) {
        summary.low = fmin(summary.low, (double)series[i]);
        summary.high = fmax(summary.high, (double)series[i]);
        summary.mean += (double)series[i] / (double)count;
        summary.falls += i && series[i] < series[i - 1];
        if (!i || series[i] <= series[i - 1])
            continue;
        if ((summary.rises++ || series[0] > 0) && i - last_rise - 1 > summary.longest_pause)
            summary.longest_pause = i - last_rise - 1;
        summary.last_rise_factor = (double)series[i] / fmax(1, (double)series[i - 1]);
        last_rise = i;
    }
    double xx = 0, xy = 0, yy = 0;
    for (size_t i = 0; i < count; i++) {
        double x = (double)i - (double)(count - 1) / 2, y = (double)series[i] - summary.mean;
        xx += x * x;
        xy += x * y;
        yy += y * y;
    }
    summary.deviation = sqrt(yy / (double)count);
    if (count > 2)
        summary.slope_errors = xy / sqrt(fmax(xx * yy - xy * xy, 1e-9) / (double)(count - 2));
    return summary;
}

/* Whether the series only seems flat from `at` on, since those snapshots are close together. */
static bool keeps_its_pace(const int64_t *series, const double *times, size_t count, size_t at) {
    double rise = (double)(series[count - 1] - series[at]),
           whole_rise = (double)(series[count - 1] - series[0]);
    return times && times[count - 1] > times[0] && rise > 0 && whole_rise > 0 &&
           rise * (times[count - 1] - times[0]) >=
               whole_rise * (times[count - 1] - times[at]) / 2 &&
           !summarise(series + at, count - at).falls;
}

/* Where the closing plateau starts; the last index if there is none. `times` may be NULL. */
static size_t plateau_start(const int64_t *series, const double *times, size_t count,
                            double range) {
    size_t start = count - 1;
    double low = (double)series[start], high = low;
    for (size_t at = count - 1; at-- > 1;) {
        low = fmin(low, (double)series[at]);
        high = fmax(high, (double)series[at]);
        if (high - low <= PLATEAU_SHARE * range * fmin(1, (double)(count - 1 - at) / (double)at))
            start = at;
    }
    return keeps_its_pace(series, times, count, start) ? count - 1 : start;
}

static enum verdict after_plateau(const int64_t *series, size_t count, size_t start, double noise) {
    enum { RISES_BEYOND_CHANCE = 4 };
    struct summary whole = summarise(series, count),
                   plateau = summarise(series + start, count - start);
    /* An array that grows by a factor rests that much longer each time. */
    double factor =
        whole.last_rise_factor >= 1.4 && whole.last_rise_factor <= 2.1 ? whole.last_rise_factor : 1;
    bool is_between_steps =
        !whole.falls && whole.longest_pause && whole.rises > plateau.rises &&
        (double)(count - start) <= (double)(whole.longest_pause + 1) * factor + (factor > 1);
    bool creeps = plateau.falls ? count - start > 8 && plateau.slope_errors > 2 * CLEAR_SLOPE
                                : plateau.rises >= RISES_BEYOND_CHANCE;
    /* A slow leak may share a stack with a fast start. */
    if (is_between_steps ||
        (creeps && verdict_of(series + start, count - start, noise) == VERDICT_GROWING))
        return VERDICT_GROWING;
    double net = (double)(series[count - 1] - series[0]), half = (whole.high - whole.low) / 2;
    return net > half ? VERDICT_LEVELLED : net < -half ? VERDICT_SHRINKING : VERDICT_FLUCTUATING;
}

/* A sawtooth whose floor and ceiling both move the same way from each third to the next. */
static int drift_of(const int64_t *series, size_t count, double noise) {
    size_t third = count / 3;
    int votes = 0;
    for (size_t part = 1; third >= 3 && part < 3; part++) {
        struct summary earlier = summarise(series + count - (part + 1) * third, third),
                       later = summarise(series + count - part * third, third);
        double margin = fmax(noise, later.deviation / 2);
        votes += (later.low > earlier.low + margin) + (later.high > earlier.high + margin);
        votes -= (later.low < earlier.low - margin) + (later.high < earlier.high - margin);
    }
    return votes / 4;
}

static enum verdict judge(const int64_t *series, const double *times, size_t count, double noise) {
    struct summary whole = summarise(series, count);
    double range = whole.high - whole.low;
    if (range <= noise)
        return VERDICT_STEADY;
    size_t skipped = count < 5 ? 0 : count / 3, start = plateau_start(series, times, count, range);
    struct summary late = summarise(series + skipped, count - skipped);
    bool is_wobble = whole.rises && whole.falls && range <= WOBBLE_SHARE * whole.high;
    /* A series that goes up and down stands still for a step or two by chance. */
    size_t convincing_steps = summarise(series, start + 1).falls > 1 ? 4 : 1;
    if (start + convincing_steps < count && !is_wobble)
        return after_plateau(series, count, start, noise);
    int drift = drift_of(series, count, noise);
    bool still_moves = late.high - late.low > noise;
    if (still_moves && (!whole.falls || late.slope_errors > CLEAR_SLOPE || drift > 0) &&
        (!late.falls || count > 4))
        return VERDICT_GROWING;
    if (still_moves && (!whole.rises || late.slope_errors < -CLEAR_SLOPE || drift < 0))
        return VERDICT_SHRINKING;
    if (is_wobble)
        return VERDICT_STEADY;
    struct summary half = summarise(series + count / 2, count - count / 2);
    if (still_moves && count >= 6 && !half.falls && half.rises >= 3)
        return VERDICT_GROWING;
    return half.low - (double)series[0] > fmax(noise, 2 * (half.high - half.low))
               ? VERDICT_LEVELLED
               : VERDICT_FLUCTUATING;
}

enum verdict verdict_of(const int64_t *series, size_t count, double noise) {
    return judge(series, NULL, count, noise);
}

static int smallest_first(const void *left, const void *right) {
    return ORDER(*(const double *)left, *(const double *)right);
}

void verdict_mark_hasty(const double *times_ms, size_t count, bool *is_hasty) {
    /* Short steps may be a program's own snapshots of its loop, whose times mean less. */
    enum { SHORT_STEP_MS = 250, HASTE = 5, HASTE_OF_SHORT_STEPS = 15 };
    if (count < 4)
        return;
    double *steps = must_calloc(count - 1, sizeof *steps);
    for (size_t i = 1; i < count; i++)
        steps[i - 1] = times_ms[i] - times_ms[i - 1];
    sort(steps, count - 1, sizeof *steps, smallest_first);
    double usual = steps[(count - 2) / 2];
    for (size_t i = 0; i + 1 < count; i++)
        is_hasty[i] = times_ms[i + 1] - times_ms[i] + 1 <
                      usual / (usual < SHORT_STEP_MS ? HASTE_OF_SHORT_STEPS : HASTE);
    free(steps);
}

enum verdict verdict_without(const bool *is_hasty, const double *times_ms, const int64_t *series,
                             size_t count, double noise) {
    int64_t *spaced = must_calloc(count, sizeof *spaced);
    double *times = must_calloc(count, sizeof *times);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        spaced[kept] = series[i];
        times[kept] = times_ms[i];
        kept += !is_hasty[i];
    }
    enum verdict verdict = judge(spaced, times, kept, noise);
    free(spaced);
    free(times);
    return verdict;
}
