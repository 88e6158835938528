/* slack.h: where the free but resident memory of a heap of slabs is, and what would give it back.
 */
#pragma once
#include "heaps/reader.h"

struct slack_cures {
    const char *for_unreturned, *for_cached; /* settings, as "NAME=VALUE"; the second may be NULL */
    const char *before_idle; /* in its place: the calls by which a thread empties its cache */
};

/* The step `describe` of a heap reader. */
void slack_describe(const struct opened_heap *opened, const struct remote *remote,
                    struct snapshot *snapshot);
const char *slack_sum_up(struct arena *home, const struct snapshot *snapshot);
const char *slack_cure(struct arena *home, const struct snapshot *snapshot,
                       struct slack_cures cures);
