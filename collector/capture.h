/* capture.h: copies the heap model into snapshots that lack only their frames, quickly enough that
 * the rings do not fill. Draining thread only. */
#pragma once
#include "snapshot/snapshot.h"

struct capture {
    struct snapshot *now;
    struct snapshot *peak; /* NULL if it is as last captured; its stacks are those of `now` */
    uint32_t *paths;       /* of each stack; in the arena of `now` */
};

/* `label` may be NULL. */
struct capture capture_take(const char *name, const char *trigger, const char *label, bool is_kept);
/* The figures and the timeline, for a live view. It leaves no trace. */
struct capture capture_peek(void);
enum capture_for_log { CAPTURE_BASELINE, CAPTURE_NEWS, CAPTURE_END };
/* The stacks from `first_stack` on, with figures only for a baseline. Unless there are such stacks,
 * or changed warnings, plain news is empty. */
struct capture capture_for_log(size_t first_stack, enum capture_for_log purpose);
/* Makes the next capture include the peak. */
void capture_forget_peak(void);
