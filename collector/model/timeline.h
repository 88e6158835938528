/* timeline.h: the heap over the whole run, in a bounded number of points. Wherever it takes the
 * process's RSS, -1 means that it is unknown, and the last one stands. */
#pragma once
#include "collector/model/heap.h"
#include "snapshot/snapshot.h"

enum { TIMELINE_POINT_LIMIT = 256, TIMELINE_SHARE_LIMIT = 64 };

struct kept_point {
    struct point point;
    struct share shares[TIMELINE_SHARE_LIMIT];
};

/* Only this module changes it. The stacks that its shares name are never folded. */
struct timeline {
    int64_t period_ms, last_shares_ms;
    struct kept_point last_detailed;
    VEC(struct kept_point) points;
};

/* Leaves one point: the present. Call it before any other. */
void timeline_restart(struct timeline *timeline, const struct heap *heap, int64_t rss_bytes);
bool timeline_is_due(const struct timeline *timeline, const struct heap *heap);
void timeline_add_point(struct timeline *timeline, const struct heap *heap, int64_t rss_bytes);
/* A point to measure recent growth from: half its life ago, or ten minutes if that is less, or else
 * the nearest before. */
const struct point *timeline_recent_point(const struct timeline *timeline, const struct heap *heap);
/* Copies the points into `snapshot`, with the peak among them and the present last. */
void timeline_copy_to(const struct timeline *timeline, const struct heap *heap, int64_t rss_bytes,
                      struct snapshot *snapshot);
