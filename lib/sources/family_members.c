#include "sources/family_members.h"

#include "base/text.h"

static int64_t fact_or_unknown(const struct snapshot *snapshot, enum fact fact) {
    return snapshot_knows(snapshot, fact) ? snapshot->facts[fact] : -1;
}

static int64_t total_or_unknown(const struct snapshot *snapshot, enum figure figure) {
    return snapshot_has(snapshot, figure) ? snapshot->totals[figure] : -1;
}

struct member family_member_of(const struct snapshot *snapshot, const char *directory) {
    return (struct member){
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
}

void members_add(struct family_members *members, struct member member) {
    member.command = arena_strdup(&members->arena, member.command);
    member.directory = arena_strdup(&members->arena, member.directory);
    VEC_PUSH(members->list, member);
}

void members_add_share(struct family_members *members, struct member *member, uint32_t stack,
                       int64_t bytes, int64_t blocks) {
    member->own_bytes += bytes;
    struct member_share share = {
        .member = (uint32_t)members->list.count, .stack = stack, .bytes = bytes, .blocks = blocks};
    if (bytes || blocks)
        VEC_PUSH(members->shares, share);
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
        const int64_t *figures = snapshot->stacks.items[id].figures;
        members_add_share(members, &member, id, figures[LIVE_BYTES], figures[LIVE_BLOCKS]);
    }
    members_add(members, member);
}
