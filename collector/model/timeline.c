#include "collector/model/timeline.h"

#include <string.h>
#include <sys/param.h>

enum { FIRST_PERIOD_MS = 2, STACKS_SCANNED_PER_MS = 500 };

/* Keeps the largest stacks, in order. */
static void take_shares(struct kept_point *kept, const struct heap *heap, bool at_peak) {
    uint32_t used = 0;
    for (uint32_t id = 0; id < heap->stacks.count; id++) {
        const struct heap_stack *stack = &heap->stacks.items[id];
        const struct counters *counters = at_peak ? heap_stack_at_peak(heap, stack) : &stack->now;
        int64_t bytes = counters->live_bytes;
        bool is_full = used == TIMELINE_SHARE_LIMIT;
        int64_t bytes_to_beat = is_full ? kept->shares[used - 1].bytes : 0;
        if (bytes <= bytes_to_beat)
            continue;
        if (!is_full)
            used++;
        uint32_t at = used - 1;
        for (; at && kept->shares[at - 1].bytes < bytes; at--)
            kept->shares[at] = kept->shares[at - 1];
        kept->shares[at] = (struct share){id, bytes};
    }
    kept->point.share_count = used;
}

static const struct kept_point *newest(const struct timeline *timeline) {
    return &timeline->points.items[timeline->points.count - 1];
}

static struct point present(const struct timeline *timeline, const struct heap *heap,
                            int64_t rss_bytes) {
    if (rss_bytes < 0)
        rss_bytes = timeline->points.count ? newest(timeline)->point.rss_bytes : 0;
    return (struct point){.time_ms = heap->clock.now_ms,
                          .live_bytes = heap->live_bytes,
                          .rss_bytes = rss_bytes,
                          .allocated_bytes = heap->allocated_bytes,
                          .allocated_blocks = heap->allocated_blocks};
}

void timeline_restart(struct timeline *timeline, const struct heap *heap, int64_t rss_bytes) {
    timeline->points.count = 0;
    timeline->period_ms = FIRST_PERIOD_MS;
    timeline->last_shares_ms = heap->clock.now_ms;
    timeline->last_detailed.point = (struct point){0};
    VEC_PUSH(timeline->points, (struct kept_point){present(timeline, heap, rss_bytes)});
}

/* Keeps one point of each pair, if possible one with shares, and slows down to match. */
static void halve(struct timeline *timeline, int64_t now_ms) {
    struct kept_point *points = timeline->points.items;
    timeline->points.count /= 2;
    for (size_t i = 1; i < timeline->points.count; i++) {
        size_t chosen = 2 * i;
        if (points[chosen - 1].point.share_count && !points[chosen].point.share_count)
            chosen--;
        points[i] = points[chosen];
    }
    int64_t spacing_ms = (now_ms - points[0].point.time_ms) / (int64_t)timeline->points.count;
    timeline->period_ms = MAX(spacing_ms, 2 * timeline->period_ms);
}

/* While the program is idle the shares stand, and half a million stacks are not looked at again. */
static void add_shares(struct timeline *timeline, const struct heap *heap,
                       struct kept_point *kept) {
    struct kept_point *last = &timeline->last_detailed;
    if (last->point.allocated_blocks != heap->allocated_blocks ||
        last->point.live_bytes != heap->live_bytes) {
        last->point = kept->point;
        take_shares(last, heap, false);
    }
    kept->point.share_count = last->point.share_count;
    memcpy(kept->shares, last->shares, sizeof kept->shares);
}

bool timeline_is_due(const struct timeline *timeline, const struct heap *heap) {
    return heap->clock.now_ms >= newest(timeline)->point.time_ms + timeline->period_ms;
}

void timeline_add_point(struct timeline *timeline, const struct heap *heap, int64_t rss_bytes) {
    int64_t now_ms = heap->clock.now_ms;
    if (timeline->points.count == TIMELINE_POINT_LIMIT)
        halve(timeline, now_ms);
    struct kept_point kept = {present(timeline, heap, rss_bytes)};
    /* Shares take a pass over all stacks, so the more there are, the fewer points have them. */
    if ((now_ms - timeline->last_shares_ms) * STACKS_SCANNED_PER_MS >=
        (int64_t)heap->stacks.count) {
        add_shares(timeline, heap, &kept);
        timeline->last_shares_ms = now_ms;
    }
    VEC_PUSH(timeline->points, kept);
}

const struct point *timeline_recent_point(const struct timeline *timeline,
                                          const struct heap *heap) {
    enum { LONGEST_MS = 10 * 60 * 1000 };
    const struct kept_point *first = timeline->points.items;
    const struct kept_point *found = newest(timeline);
    int64_t now_ms = heap->clock.now_ms;
    int64_t half_ms = (now_ms - first->point.time_ms) / 2;
    while (found > first && now_ms - found->point.time_ms < MIN(half_ms, LONGEST_MS))
        found--;
    return &found->point;
}

static void copy_point(struct snapshot *snapshot, const struct kept_point *kept) {
    struct point point = kept->point;
    point.shares =
        arena_copy(&snapshot->arena, kept->shares, point.share_count * sizeof *point.shares);
    VEC_PUSH(snapshot->timeline, point);
}

/* Within one millisecond, only the count of allocations shows which came first. */
static bool is_before(const struct point *point, const struct point *peak) {
    return point->time_ms <= peak->time_ms && point->allocated_blocks < peak->allocated_blocks;
}

/* All of it but its RSS. */
static void describe_peak(struct kept_point *peak, const struct heap *heap) {
    *peak = (struct kept_point){
        .point = {.time_ms = heap->peak_ms, .live_bytes = heap->peak_bytes, .is_peak = true}};
    take_shares(peak, heap, true);
    VEC_EACH (stack, heap->stacks) {
        if (stack->entry_point == ENTRY_NONE)
            continue;
        peak->point.allocated_bytes += heap_stack_at_peak(heap, stack)->allocated_bytes;
        peak->point.allocated_blocks += heap_stack_at_peak(heap, stack)->allocated_blocks;
    }
}

void timeline_copy_to(const struct timeline *timeline, const struct heap *heap, int64_t rss_bytes,
                      struct snapshot *snapshot) {
    struct kept_point last = {.point = present(timeline, heap, rss_bytes)};
    take_shares(&last, heap, false);
    struct kept_point peak;
    describe_peak(&peak, heap);
    const struct kept_point *points = timeline->points.items;
    size_t at = 0;
    for (; at < timeline->points.count && (!at || is_before(&points[at].point, &peak.point)); at++)
        copy_point(snapshot, &points[at]);
    const struct kept_point *after_peak = at < timeline->points.count ? &points[at] : &last;
    peak.point.rss_bytes = after_peak->point.rss_bytes;
    copy_point(snapshot, &peak);
    for (; at < timeline->points.count; at++)
        copy_point(snapshot, &points[at]);
    copy_point(snapshot, &last);
}
