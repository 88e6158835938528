#include "report/analysis/verdict.h"

#include "base/alloc.h"

#include <math.h>

/* A plateau moves at most this share of what the whole series does, in all and for each step. */
#define PLATEAU_SHARE 0.1
/* A line counts once its slope is this many standard errors from flat. */
#define CLEAR_SLOPE 4.0
/* A series that goes up and down by at most this share of its highest value only wobbles. */
#define WOBBLE_SHARE 0.02
/* The range of the factors by which growing arrays are enlarged. */
#define LEAST_ARRAY_FACTOR 1.4
#define MOST_ARRAY_FACTOR 2.1
/* Keeps the error of a perfect line above 0. */
#define LEAST_RESIDUE 1e-9

/* A series with fewer values is judged with its first third, and any fall rules out growth. */
enum { LONG_SERIES = 5 };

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
        size_t pause = i - last_rise - 1;
        if ((summary.rises || series[0] > 0) && pause > summary.longest_pause)
            summary.longest_pause = pause;
        summary.rises++;
        summary.last_rise_factor = (double)series[i] / fmax(1, (double)series[i - 1]);
        last_rise = i;
    }
    double xx = 0, xy = 0, yy = 0;
    for (size_t i = 0; i < count; i++) {
        double x = (double)i - (double)(count - 1) / 2;
        double y = (double)series[i] - summary.mean;
        xx += x * x;
        xy += x * y;
        yy += y * y;
    }
    summary.deviation = sqrt(yy / (double)count);
    if (count > 2)
        summary.slope_errors =
            xy / sqrt(fmax(xx * yy - xy * xy, LEAST_RESIDUE) / (double)(count - 2));
    return summary;
}

/* Whether the series only seems flat from `at` on, since those snapshots are close together. */
static bool keeps_its_pace(const int64_t *series, const double *times, size_t count, size_t at) {
    double rise = (double)(series[count - 1] - series[at]);
    double whole_rise = (double)(series[count - 1] - series[0]);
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
    if (keeps_its_pace(series, times, count, start))
        return count - 1;
    return start;
}

/* Whether a series that rises in steps has rested no longer than it did before. */
static bool is_between_steps(const struct summary *whole, const struct summary *plateau,
                             size_t plateau_count) {
    if (whole->falls || !whole->longest_pause || whole->rises <= plateau->rises)
        return false;
    double longest_rest = (double)(whole->longest_pause + 1);
    /* An array that grows by a factor rests that much longer each time. */
    double factor = whole->last_rise_factor;
    if (factor >= LEAST_ARRAY_FACTOR && factor <= MOST_ARRAY_FACTOR)
        longest_rest = longest_rest * factor + 1;
    return (double)plateau_count <= longest_rest;
}

static bool creeps(const struct summary *plateau, size_t plateau_count) {
    enum { RISES_BEYOND_CHANCE = 4, FEWEST_FOR_A_SLOPE = 9 };
    if (!plateau->falls)
        return plateau->rises >= RISES_BEYOND_CHANCE;
    return plateau_count >= FEWEST_FOR_A_SLOPE && plateau->slope_errors > 2 * CLEAR_SLOPE;
}

static enum verdict after_plateau(const int64_t *series, size_t count, size_t start, double noise) {
    size_t plateau_count = count - start;
    struct summary whole = summarise(series, count);
    struct summary plateau = summarise(series + start, plateau_count);
    if (is_between_steps(&whole, &plateau, plateau_count))
        return VERDICT_GROWING;
    /* A slow leak may share a stack with a fast start. */
    if (creeps(&plateau, plateau_count) &&
        verdict_of(series + start, plateau_count, noise) == VERDICT_GROWING)
        return VERDICT_GROWING;
    double net = (double)(series[count - 1] - series[0]);
    double half = (whole.high - whole.low) / 2;
    if (net > half)
        return VERDICT_LEVELLED;
    if (net < -half)
        return VERDICT_SHRINKING;
    return VERDICT_FLUCTUATING;
}

/* 1 for a sawtooth whose floor and ceiling both rise from each third to the next, -1 if they all
 * fall, and else 0. */
static int drift_of(const int64_t *series, size_t count, double noise) {
    enum { FEWEST_IN_A_THIRD = 3, ALL_VOTES = 4 };
    size_t third = count / 3;
    if (third < FEWEST_IN_A_THIRD)
        return 0;
    int votes = 0;
    for (size_t part = 1; part < 3; part++) {
        struct summary earlier = summarise(series + count - (part + 1) * third, third);
        struct summary later = summarise(series + count - part * third, third);
        double margin = fmax(noise, later.deviation / 2);
        votes += (later.low > earlier.low + margin) + (later.high > earlier.high + margin);
        votes -= (later.low < earlier.low - margin) + (later.high < earlier.high - margin);
    }
    return votes / ALL_VOTES;
}

/* A series that goes up and down stands still for a step or two by chance. */
static bool is_convincing_plateau(const int64_t *series, size_t count, size_t start) {
    enum { STEPS_BEYOND_CHANCE = 4 };
    if (summarise(series, start + 1).falls > 1)
        return start + STEPS_BEYOND_CHANCE < count;
    return start + 1 < count;
}

static enum verdict judge(const int64_t *series, const double *times, size_t count, double noise) {
    struct summary whole = summarise(series, count);
    double range = whole.high - whole.low;
    if (range <= noise)
        return VERDICT_STEADY;
    size_t skipped = 0;
    if (count >= LONG_SERIES)
        skipped = count / 3;
    size_t start = plateau_start(series, times, count, range);
    struct summary late = summarise(series + skipped, count - skipped);
    bool is_wobble = whole.rises && whole.falls && range <= WOBBLE_SHARE * whole.high;
    if (is_convincing_plateau(series, count, start) && !is_wobble)
        return after_plateau(series, count, start, noise);
    int drift = drift_of(series, count, noise);
    bool still_moves = late.high - late.low > noise;
    if (still_moves && (!whole.falls || late.slope_errors > CLEAR_SLOPE || drift > 0) &&
        (!late.falls || count >= LONG_SERIES))
        return VERDICT_GROWING;
    if (still_moves && (!whole.rises || late.slope_errors < -CLEAR_SLOPE || drift < 0))
        return VERDICT_SHRINKING;
    if (is_wobble)
        return VERDICT_STEADY;
    enum { FEWEST_FOR_HALVES = 6, RISES_OF_A_LATE_CLIMB = 3 };
    struct summary half = summarise(series + count / 2, count - count / 2);
    if (still_moves && count >= FEWEST_FOR_HALVES && !half.falls &&
        half.rises >= RISES_OF_A_LATE_CLIMB)
        return VERDICT_GROWING;
    if (half.low - (double)series[0] > fmax(noise, 2 * (half.high - half.low)))
        return VERDICT_LEVELLED;
    return VERDICT_FLUCTUATING;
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
    enum { FEWEST_FOR_A_USUAL_STEP = 4 };
    if (count < FEWEST_FOR_A_USUAL_STEP)
        return;
    double *steps = must_calloc(count - 1, sizeof *steps);
    for (size_t i = 1; i < count; i++)
        steps[i - 1] = times_ms[i] - times_ms[i - 1];
    sort(steps, count - 1, sizeof *steps, smallest_first);
    double usual = steps[(count - 2) / 2];
    double haste = usual < SHORT_STEP_MS ? HASTE_OF_SHORT_STEPS : HASTE;
    for (size_t i = 0; i + 1 < count; i++)
        is_hasty[i] = times_ms[i + 1] - times_ms[i] + 1 < usual / haste;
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
