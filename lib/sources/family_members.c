#include "sources/family_members.h"

#include "base/text.h"
#include "snapshot/memory_groups.h"

#include <sys/param.h>

const char *const member_figure_names[MEMBER_FIGURES] = {
    [MEMBER_PRIVATE_BYTES] = "private_bytes",
    [MEMBER_PROPORTIONAL_BYTES] = "proportional_bytes",
    [MEMBER_MAPPED_BYTES] = "mapped_bytes",
    [MEMBER_COPIED_BYTES] = "copied_bytes",
    [MEMBER_SWAP_BYTES] = "swap_bytes",
    [MEMBER_UNMAPPED_SHMEM_BYTES] = "unmapped_shmem_bytes",
    [MEMBER_THREADS] = "threads",
    [MEMBER_OWN_RESIDENT_BYTES] = "own_resident_bytes"};

static int64_t fact_or_unknown(const struct snapshot *snapshot, enum fact fact) {
    return snapshot_knows(snapshot, fact) ? snapshot->facts[fact] : -1;
}

static int64_t total_or_unknown(const struct snapshot *snapshot, enum figure figure) {
    return snapshot_has(snapshot, figure) ? snapshot->totals[figure] : -1;
}

static void add_figure(struct member *member, enum member_figure figure, int64_t amount) {
    if (amount < 0)
        return;
    member->figures[figure] = MIN(member->figures[figure] + amount, FIGURE_LIMIT);
    member->has_figures |= 1U << figure;
}

static void add_groups(struct member *member, const struct snapshot *snapshot) {
    VEC_EACH (group, snapshot->groups) {
        int64_t own = group->resident_bytes;
        if (snapshot->ancestors.count && group->kind != MEMORY_OPEN_FILES)
            own = group->private_bytes;
        add_figure(member, MEMBER_OWN_RESIDENT_BYTES, own);
        add_figure(member, MEMBER_OWN_GROUP_BYTES, own);
        bool is_outside = group->kind != MEMORY_SLACK && group->kind != MEMORY_HEAP &&
                          group->kind != MEMORY_FILES && group->kind != MEMORY_LIBRARIES;
        add_figure(member, MEMBER_OWN_OUTSIDE_BYTES, is_outside ? own : 0);
        add_figure(member, MEMBER_GROUP_PRIVATE_BYTES, group->private_bytes);
    }
}

static void add_memory(struct member *member, const struct snapshot *snapshot) {
    add_figure(member, MEMBER_PRIVATE_BYTES, fact_or_unknown(snapshot, FACT_PRIVATE_BYTES));
    add_figure(member, MEMBER_PROPORTIONAL_BYTES,
               fact_or_unknown(snapshot, FACT_PROPORTIONAL_BYTES));
    add_figure(member, MEMBER_MAPPED_BYTES, total_or_unknown(snapshot, MAPPED_BYTES));
    add_figure(member, MEMBER_COPIED_BYTES, total_or_unknown(snapshot, COPIED_BYTES));
    add_figure(member, MEMBER_SWAP_BYTES, fact_or_unknown(snapshot, FACT_SWAP_BYTES));
    add_figure(member, MEMBER_UNMAPPED_SHMEM_BYTES,
               fact_or_unknown(snapshot, FACT_UNMAPPED_SHMEM_BYTES));
    add_figure(member, MEMBER_THREADS, fact_or_unknown(snapshot, FACT_THREADS));
    if (snapshot_knows(snapshot, FACT_OUTSIDE_HEAP_BYTES))
        add_figure(member, MEMBER_UNSEEN_BYTES, MAX(snapshot_unseen_bytes(snapshot), 0));
    if (snapshot_has(snapshot, RESIDENT_BYTES))
        add_groups(member, snapshot);
}

struct member family_member_of(const struct snapshot *snapshot, const char *directory) {
    struct member member = {
        .command = text_or(snapshot->texts[TEXT_COMMAND], ""),
        .directory = directory,
        .pid = snapshot->facts[FACT_PID],
        .run_id = snapshot->facts[FACT_RUN_ID],
        .forked_ms = snapshot->facts[FACT_FORKED_MS],
        .time_ms = snapshot->facts[FACT_TIME_MS],
        .live_bytes = snapshot->totals[LIVE_BYTES],
        .live_blocks = total_or_unknown(snapshot, LIVE_BLOCKS),
        .allocated_bytes = total_or_unknown(snapshot, ALLOCATED_BYTES),
        .rss_bytes = fact_or_unknown(snapshot, FACT_RSS_BYTES),
        .slack_bytes = fact_or_unknown(snapshot, FACT_SLACK_BYTES),
        .has_ended = snapshot->ending != ENDING_NONE,
    };
    add_memory(&member, snapshot);
    return member;
}

void members_add(struct family_members *members, struct member member) {
    member.command = arena_strdup(&members->arena, member.command);
    member.directory = arena_strdup(&members->arena, member.directory);
    VEC_PUSH(members->list, member);
}

void members_add_share(struct family_members *members, struct member *member, uint32_t id,
                       const struct stack *stack, int64_t bytes, int64_t blocks) {
    const int64_t *figures = stack->figures;
    bool is_heap = memory_kind_of(stack) == MEMORY_HEAP;
    int64_t inherited = is_heap ? figures[LIVE_BYTES] - bytes : stack->bytes_at_fork;
    struct member_share share = {.member = (uint32_t)members->list.count,
                                 .stack = id,
                                 .bytes = bytes,
                                 .blocks = blocks,
                                 .resident_bytes =
                                     inherited ? figures[PRIVATE_BYTES] : figures[RESIDENT_BYTES],
                                 .private_bytes = figures[PRIVATE_BYTES],
                                 .copied_bytes = figures[COPIED_BYTES]};
    if (!is_heap)
        share.mapped_bytes = MAX(figures[MAPPED_BYTES] - inherited, 0);
    member->own_bytes += bytes;
    if (member_has(member, MEMBER_OWN_RESIDENT_BYTES)) {
        add_figure(member, MEMBER_OWN_RESIDENT_BYTES, share.resident_bytes);
        add_figure(member, MEMBER_OWN_OUTSIDE_BYTES,
                   is_heap ? share.copied_bytes : share.resident_bytes);
    }
    if (bytes || blocks || share.mapped_bytes || share.resident_bytes)
        VEC_PUSH(members->shares, share);
}

bool member_shares_have(enum figure figure) {
    return figure <= LIVE_BLOCKS || figure == MAPPED_BYTES || figure_is_of_pages(figure);
}

int64_t member_share_of(const struct member_share *share, enum figure figure) {
    switch (figure) {
    case LIVE_BLOCKS:
        return share->blocks;
    case MAPPED_BYTES:
        return share->mapped_bytes;
    case RESIDENT_BYTES:
        return share->resident_bytes;
    case PRIVATE_BYTES:
        return share->private_bytes;
    case COPIED_BYTES:
        return share->copied_bytes;
    default:
        return share->bytes;
    }
}

int64_t member_beyond_shares(const struct member *member, enum figure figure) {
    if (figure == RESIDENT_BYTES)
        return member->figures[MEMBER_OWN_GROUP_BYTES];
    if (figure == PRIVATE_BYTES)
        return member->figures[MEMBER_GROUP_PRIVATE_BYTES];
    return 0;
}

void members_release(struct family_members *members) {
    VEC_FREE(members->list);
    VEC_FREE(members->shares);
    arena_release(&members->arena);
    *members = (struct family_members){0};
}

void family_of_one(struct family_members *members, const struct snapshot *snapshot,
                   const char *directory) {
    struct member member = family_member_of(snapshot, directory);
    for (uint32_t id = 0; id < snapshot->stacks.count; id++) {
        const struct stack *stack = &snapshot->stacks.items[id];
        members_add_share(members, &member, id, stack, stack->figures[LIVE_BYTES],
                          stack->figures[LIVE_BLOCKS]);
    }
    members_add(members, member);
}
