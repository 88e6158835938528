/* frame_keys.h: decides which frames of two snapshots are the same place in the program. */
#pragma once
#include "report/analysis/sheet.h"
#include "snapshot/snapshot.h"

/* Equal keys mean the same place. A frame with KEY_NONE plays no part in matching, and
 * KEY_HIDDEN is the key of every mark of another tool's threshold. */
enum { KEY_NONE, KEY_HIDDEN };

struct frame_keys {
    enum matching matching;
    uint32_t *keys[2]; /* for each side, by frame */
};

/* The keys live in `home`. */
struct frame_keys frame_keys_for(struct arena *home, const struct snapshot *const sides[2]);
