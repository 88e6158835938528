/* family_members.h: what a family's sum has besides its snapshot: its processes, and the part of
 * each stack that is each one's own. */
#pragma once
#include "snapshot/snapshot.h"

/* A process of a family. Its own blocks are those that it did not inherit. */
struct member {
    const char *command, *directory;
    int64_t pid, run_id, forked_ms, time_ms; /* on the family's clock */
    int64_t live_bytes, own_bytes;
    int64_t live_blocks, allocated_bytes, rss_bytes, slack_bytes; /* -1 if unknown */
    bool has_ended;
    bool is_aside; /* a look at it between the family's snapshots, which is in no total */
};

/* A member's own live blocks of one stack. */
struct member_share {
    uint32_t member, stack;
    int64_t bytes, blocks;
};

/* Empty when zeroed, as it is for one process's snapshot. */
struct family_members {
    VEC(struct member) list;
    /* In order of member. Whoever renumbers the stacks must renumber them here too. */
    VEC(struct member_share) shares;
    struct arena arena;
};

/* Copies its strings. */
void members_add(struct family_members *members, struct member member);
/* Gives a stack's own blocks to `member`, which must be the next one that is added. */
void members_add_share(struct family_members *members, struct member *member, uint32_t stack,
                       int64_t bytes, int64_t blocks);
/* Leaves `members` empty. */
void members_release(struct family_members *members);

/* The result borrows its strings, and has no own bytes yet. */
struct member family_member_of(const struct snapshot *snapshot, const char *directory);
/* Makes one process the only member. */
void family_of_one(struct family_members *members, const struct snapshot *snapshot,
                   const char *directory);
