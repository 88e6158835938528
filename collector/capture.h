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
/* Makes the next capture include the peak. */
void capture_forget_peak(void);
