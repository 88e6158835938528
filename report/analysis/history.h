/* history.h: every stack that ever had any bytes in a series of snapshots, with its size in each.
 */
#pragma once
#include "report/analysis/family_course.h"
#include "report/analysis/view_result.h"

struct moment {
    const char *name;
    double time;
    int64_t live_bytes;
    int64_t bytes; /* of the history's metric */
    struct balance balance;
};

/* Empty when zeroed. */
struct history {
    enum figure metric; /* a figure of bytes. Snapshots that lack it are left out */
    const char *heap;   /* a named heap to follow in place of malloc's, or NULL */
    bool has_heap;      /* some snapshot had it */
    VEC(struct moment) moments;
    struct sheet *latest;         /* has all the stacks, with the last moment's figures */
    int64_t **series;             /* by stack: its bytes at each moment */
    struct family_course *course; /* if the snapshots are a family's */
    struct arena arena;
};

/* Takes over `sheet`. */
void history_add(struct history *history, const char *name, double time, struct sheet *sheet);
void history_release(struct history *history);

/* The two moments between which growth is reconciled with the kernel's figures. The first third of
 * a long history is taken for warming up. */
struct history_span {
    const struct balance *before, *after;
};
struct history_span history_late_span(const struct history *history);

struct trend_row {
    const struct stack *stack; /* of the viewed snapshot */
    const int64_t *series;
    enum verdict verdict;
    int64_t highest;
    double rate; /* bytes for each unit of time, over the last third of the moments */
};

struct trend {
    struct view_result viewed;
    VEC(struct trend_row) rows;    /* the still-growing first, the fastest first among those */
    struct judged_members members; /* of a family whose processes could be judged */
    bool rate_is_per_snapshot;
    struct arena arena;
};

/* Without `has_clock`, times are ignored and rates are for each snapshot. */
struct trend history_trend(const struct history *history, const struct view *view, bool has_clock);
void trend_release(struct trend *trend);
