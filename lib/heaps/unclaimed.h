/* unclaimed.h: names the resident memory that no call stack has claimed, and adds the kernel's own
 * figures to a snapshot. */
#pragma once
#include "remote/kernel_view.h"
#include "snapshot/snapshot.h"

/* Resident bytes, by the state of their pages. Each byte is in just one. */
enum page_state { PAGE_IS_SHARED, PAGE_IS_PRIVATE, PAGE_IS_COPIED, PAGE_STATES };
struct page_tally {
    int64_t bytes[PAGE_STATES];
};

static inline int64_t page_tally_private(const struct page_tally *tally) {
    return tally->bytes[PAGE_IS_PRIVATE] + tally->bytes[PAGE_IS_COPIED];
}

static inline int64_t page_tally_resident(const struct page_tally *tally) {
    return tally->bytes[PAGE_IS_SHARED] + page_tally_private(tally);
}

struct unclaimed {
    struct page_tally *by_mapping; /* of the view, and one more for those that it lacks */
    int64_t *claimed_bytes;        /* by mapping of the view: pages of its file that a stack has */
    struct page_tally slack, main_stack, other_stacks;
    struct page_tally too_new; /* of stacks that the snapshot does not have */
};

/* `slack_name` says what the allocator's memory outside known blocks is. */
void unclaimed_add_groups(const struct unclaimed *unclaimed, const struct kernel_view *view,
                          const char *slack_name, struct snapshot *snapshot);
/* Also says which runtime the process has, if its heap cannot be seen. */
void unclaimed_add_facts(const struct kernel_view *view, struct snapshot *snapshot);
