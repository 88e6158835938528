#include "collector/timeline.h"

#include "collector/heap.h"
#include "collector/process.h"

#include <string.h>

enum { POINT_LIMIT = 256, SHARE_LIMIT = 64, STACKS_SCANNED_PER_MS = 500 };

static struct kept_point {
    struct point point;
    struct share shares[SHARE_LIMIT];
} points[POINT_LIMIT], last_detailed;
static size_t count;
static int64_t period_ms, last_shares_ms;

/* Keeps the largest stacks, in order. */
static void take_shares(struct kept_point *kept, bool at_peak) {
    uint32_t used = 0;
    for (uint32_t id = 0; id < heap.stacks.count; id++) {
        const struct heap_stack *stack = &heap.stacks.items[id];
        int64_t bytes = (at_peak ? heap_stack_at_peak(stack) : &stack->now)->live_bytes;
        if (bytes <= (used == SHARE_LIMIT ? kept->shares[used - 1].bytes : 0))
            continue;
        uint32_t at = used < SHARE_LIMIT ? used++ : used - 1;
        for (; at && kept->shares[at - 1].bytes < bytes; at--)
            kept->shares[at] = kept->shares[at - 1];
        kept->shares[at] = (struct share){id, bytes};
    }
    kept->point.share_count = used;
}

static struct point present(void) {
    struct point point = {.time_ms = heap.now_ms,
                          .live_bytes = heap.live_bytes,
                          .allocated_bytes = heap.allocated_bytes,
                          .allocated_blocks = heap.allocated_blocks};
    int64_t virtual_bytes;
    if (process.ending > ENDING_EXIT || !process_read_sizes(&point.rss_bytes, &virtual_bytes))
        point.rss_bytes = count ? points[count - 1].point.rss_bytes : 0;
    return point;
}

void timeline_restart(void) {
    count = 0;
    period_ms = 2;
    last_shares_ms = heap.now_ms;
    last_detailed.point = (struct point){0};
    points[0].point = present();
    count = 1;
}

static void thin_out(void) {
    for (size_t i = 1; i < POINT_LIMIT / 2; i++)
        points[i] = points[2 * i - (points[2 * i - 1].point.share_count &&
                                    !points[2 * i].point.share_count)];
    count = POINT_LIMIT / 2;
    int64_t spacing_ms = (heap.now_ms - points[0].point.time_ms) / (int64_t)count;
    period_ms = spacing_ms > 2 * period_ms ? spacing_ms : 2 * period_ms;
}

/* While the program is idle the shares stand, and half a million stacks are not looked at again. */
static void add_shares(struct kept_point *kept) {
    if (last_detailed.point.allocated_blocks != heap.allocated_blocks ||
        last_detailed.point.live_bytes != heap.live_bytes) {
        last_detailed.point = kept->point;
        take_shares(&last_detailed, false);
    }
    kept->point.share_count = last_detailed.point.share_count;
    memcpy(kept->shares, last_detailed.shares, sizeof kept->shares);
}

void timeline_tick(void) {
    if (heap.now_ms < points[count - 1].point.time_ms + period_ms)
        return;
    if (count == POINT_LIMIT)
        thin_out();
    points[count].point = present();
    if ((heap.now_ms - last_shares_ms) * STACKS_SCANNED_PER_MS >= (int64_t)heap.stacks.count) {
        add_shares(&points[count]);
        last_shares_ms = heap.now_ms;
    }
    count++;
}

static void copy_point(struct snapshot *snapshot, const struct kept_point *kept) {
    struct point point = kept->point;
    point.shares =
        arena_copy(&snapshot->arena, kept->shares, point.share_count * sizeof *point.shares);
    VEC_PUSH(snapshot->timeline, point);
}

void timeline_copy_to(struct snapshot *snapshot) {
    struct kept_point last = {.point = present()}, peak = {.point = {.time_ms = heap.peak_ms,
                                                                     .live_bytes = heap.peak_bytes,
                                                                     .is_peak = true}};
    take_shares(&last, false);
    take_shares(&peak, true);
    VEC_EACH (stack, heap.stacks) {
        peak.point.allocated_bytes += heap_stack_at_peak(stack)->allocated_bytes;
        peak.point.allocated_blocks += heap_stack_at_peak(stack)->allocated_blocks;
    }
    size_t at = 0;
    for (; at < count && (!at || (points[at].point.time_ms <= heap.peak_ms &&
                                  points[at].point.allocated_blocks < peak.point.allocated_blocks));
         at++)
        copy_point(snapshot, &points[at]);
    peak.point.rss_bytes = (at < count ? &points[at] : &last)->point.rss_bytes; /* the nearest */
    copy_point(snapshot, &peak);
    for (; at < count; at++)
        copy_point(snapshot, &points[at]);
    copy_point(snapshot, &last);
}
