/* family_members.h: what a family's sum has besides its snapshot: its processes, and the part of
 * each stack that is each one's own. */
#pragma once
#include "snapshot/snapshot.h"

/* What the kernel charges a process for. */
enum member_figure {
    MEMBER_PRIVATE_BYTES,
    MEMBER_PROPORTIONAL_BYTES,
    MEMBER_MAPPED_BYTES,
    MEMBER_COPIED_BYTES,
    MEMBER_SWAP_BYTES,
    MEMBER_UNMAPPED_SHMEM_BYTES,
    MEMBER_THREADS,
    MEMBER_UNSEEN_BYTES, /* as snapshot_unseen_bytes gives them */
    /* Its resident bytes, but of what it inherited only the private. */
    MEMBER_OWN_RESIDENT_BYTES,
    MEMBER_OWN_GROUP_BYTES,     /* the part of those that has no stack */
    MEMBER_OWN_OUTSIDE_BYTES,   /* the part that is no block of its own, no slack and no file */
    MEMBER_GROUP_PRIVATE_BYTES, /* its private bytes that have no stack */
    MEMBER_FIGURES,
};
/* In JSON; NULL for those that it leaves out. */
extern const char *const member_figure_names[MEMBER_FIGURES];

/* A process of a family. Its own blocks are those that it did not inherit. */
struct member {
    const char *command, *directory;
    int64_t pid, run_id, forked_ms, time_ms; /* on the family's clock */
    int64_t live_bytes, own_bytes;
    int64_t live_blocks, allocated_bytes, rss_bytes, slack_bytes; /* -1 if unknown */
    int64_t figures[MEMBER_FIGURES];
    uint32_t has_figures; /* a bit for each */
    bool has_ended;
    bool is_aside; /* a look at it between the family's snapshots, which is in no total */
};

static inline bool member_has(const struct member *member, enum member_figure figure) {
    return member->has_figures >> figure & 1;
}

/* A member's own part of one stack. */
struct member_share {
    uint32_t member, stack;
    int64_t bytes, blocks; /* live */
    int64_t mapped_bytes, resident_bytes, private_bytes, copied_bytes;
};

/* Whether shares have that figure. */
bool member_shares_have(enum figure figure);
int64_t member_share_of(const struct member_share *share, enum figure figure);
/* Its own part of a figure that shares have, as far as that is in no share. */
int64_t member_beyond_shares(const struct member *member, enum figure figure);

/* Empty when zeroed, as it is for one process's snapshot. */
struct family_members {
    VEC(struct member) list;
    /* In order of member. Whoever renumbers the stacks must renumber them here too. */
    VEC(struct member_share) shares;
    struct arena arena;
};

/* Copies its strings. */
void members_add(struct family_members *members, struct member member);
/* Gives its own part of a stack of its snapshot to `member`, which must be the next one that is
 * added. `id` is the stack's number in the sum; `bytes` and `blocks` are its own live ones. */
void members_add_share(struct family_members *members, struct member *member, uint32_t id,
                       const struct stack *stack, int64_t bytes, int64_t blocks);
/* Leaves `members` empty. */
void members_release(struct family_members *members);

/* The result borrows its strings, and has no own bytes yet. */
struct member family_member_of(const struct snapshot *snapshot, const char *directory);
/* Makes one process the only member. */
void family_of_one(struct family_members *members, const struct snapshot *snapshot,
                   const char *directory);
