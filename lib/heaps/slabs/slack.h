/* slack.h: where the free but resident memory of a heap of slabs is, and what would give it back.
 */
#pragma once
#include "heaps/reader.h"

/* An allocator's settings, as "NAME=VALUE". The second may be NULL. */
struct slack_cures {
    const char *for_unreturned, *for_cached;
};

/* The step `describe` of a heap reader. */
void slack_describe(const struct opened_heap *opened, const struct remote *remote,
                    struct snapshot *snapshot);
const char *slack_sum_up(struct arena *home, const struct snapshot *snapshot);
const char *slack_cure(struct arena *home, const struct snapshot *snapshot,
                       struct slack_cures cures);
