/* watch.h: what `top` knows of a running process: its latest heap, and how that has changed. */
#pragma once
#include "base/buffer.h"
#include "client/collectors.h"
#include "report/analysis/view_result.h"

enum watch_key { WATCH_LIVE, WATCH_GROWTH, WATCH_CALLS, WATCH_KEYS };

struct watch_row {
    const struct stack *stack; /* of `viewed` */
    int64_t values[WATCH_KEYS];
};

/* Zeroed but for `traced`. */
struct watch {
    struct traced traced;
    struct snapshot *now, *mark; /* they may be the same */
    double bytes_a_second, calls_a_second;
    bool has_ended;
    struct reply status;
    struct view_result viewed;
    VEC(struct watch_row) rows;
};

/* Fails if the collector is stuck, or has never answered. Any other failure is the process's end.
 */
bool watch_update(struct watch *watch, struct error *err);
/* How the process ended, for a watch that has_ended. */
const char *watch_ending(const struct watch *watch);
/* Growth is counted from the present heap from now on. */
void watch_set_mark(struct watch *watch);
void watch_rank(struct watch *watch, const struct view *view, enum watch_key key);
/* The totals and rates, as one line. */
void watch_add_summary(struct buffer *out, const struct watch *watch);
/* A row's figures and path, safe to show, to go under WATCH_HEADING. */
void watch_add_row(struct buffer *out, const struct watch *watch, const struct watch_row *row);
#define WATCH_HEADING "      live     growth         calls  where"
void watch_release(struct watch *watch);
