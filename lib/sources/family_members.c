#include "sources/family_members.h"

#include <math.h>

static int64_t fact_or_unknown(const struct snapshot *snapshot, enum fact fact) {
    return snapshot_knows(snapshot, fact) ? snapshot->facts[fact] : -1;
}

struct member family_member_of(const struct snapshot *snapshot, const char *directory) {
    return (struct member){
        .command = snapshot->texts[TEXT_COMMAND] ? snapshot->texts[TEXT_COMMAND] : "",
        .directory = directory,
        .pid = snapshot->facts[FACT_PID],
        .run_id = snapshot->facts[FACT_RUN_ID],
        .forked_ms = snapshot->facts[FACT_FORKED_MS],
        .time_ms = snapshot->facts[FACT_TIME_MS],
        .live_bytes = snapshot->totals[LIVE_BYTES],
        .live_blocks = snapshot_has(snapshot, LIVE_BLOCKS) ? snapshot->totals[LIVE_BLOCKS] : -1,
        .allocated_bytes =
            snapshot_has(snapshot, ALLOCATED_BYTES) ? snapshot->totals[ALLOCATED_BYTES] : -1,
        .rss_bytes = fact_or_unknown(snapshot, FACT_RSS_BYTES),
        .slack_bytes = fact_or_unknown(snapshot, FACT_SLACK_BYTES),
        .has_ended = snapshot->ending != ENDING_NONE,
    };
}

void family_add_share(struct snapshot *family, struct member *member, uint32_t stack, int64_t bytes,
                      int64_t blocks) {
    member->own_bytes += bytes;
    if (bytes || blocks)
        VEC_PUSH(family->member_shares,
                 (struct member_share){(uint32_t)family->members.count, stack, bytes, blocks});
}

void family_of_one(struct snapshot *snapshot, const char *directory) {
    struct member member = family_member_of(snapshot, directory);
    for (uint32_t id = 0; id < snapshot->stacks.count; id++) {
        const int64_t *figures = snapshot->stacks.items[id].figures;
        family_add_share(snapshot, &member, id, figures[LIVE_BYTES], figures[LIVE_BLOCKS]);
    }
    snapshot_add_member(snapshot, member);
}

/* A difference between two runs has no time. */
static bool is_of_one_family(const struct snapshot *difference) {
    return snapshot_knows(difference, FACT_TIME_MS);
}

void family_subtract_members(struct snapshot *difference, const struct snapshot *before) {
    struct index index = {0};
    size_t later_count = difference->members.count, unseen = 0;
    for (uint32_t id = 0; id < later_count; id++)
        index_add(&index, hash_mix(0, (uint64_t)difference->members.items[id].run_id), id);
    VEC_EACH (earlier, before->members) {
        size_t found = difference->members.count;
        INDEX_EACH (id, &index, hash_mix(0, (uint64_t)earlier->run_id))
            found = difference->members.items[id].run_id == earlier->run_id ? id : found;
        if (found >= later_count)
            snapshot_add_member(difference,
                                (struct member){earlier->command, earlier->directory, earlier->pid,
                                                earlier->run_id, .time_ms = -1, .has_ended = true});
        struct member *member = &difference->members.items[found];
        unseen += member->time_ms == earlier->time_ms &&
                  (!member->has_ended || earlier->time_ms > before->facts[FACT_TIME_MS]);
        member->is_on_both_sides = found < later_count;
        member->live_bytes -= earlier->live_bytes;
        member->live_blocks -= earlier->live_blocks;
        member->own_bytes -= earlier->own_bytes;
    }
    VEC_EACH (member, difference->members)
        member->rss_bytes = member->slack_bytes = -1;
    if (unseen && later_count > 1)
        snapshot_add_message(difference, WARNING_MISSING_MEMBER,
                             "incomplete: %zu of its processes took no snapshot between these two, "
                             "so any growth of theirs is missing; "
                             "`mtracer snap --tree` takes them all",
                             unseen);
    index_release(&index);
}

int64_t family_ended_bytes(const struct snapshot *snapshot) {
    double bytes = 0;
    bool has_running = false;
    VEC_EACH (member, snapshot->members) {
        bytes += member->has_ended ? (double)member->own_bytes : 0;
        has_running |= !member->has_ended;
    }
    return has_running && fabs(bytes) < (double)FIGURE_LIMIT ? (int64_t)bytes : 0;
}

bool family_has_lost_members(const struct snapshot *difference) {
    VEC_EACH (member, difference->members)
        if (difference->is_difference && member->has_ended && !member->is_on_both_sides)
            return true;
    return false;
}

void family_hide_spoiled_figures(struct snapshot *difference) {
    if (family_has_lost_members(difference) && is_of_one_family(difference))
        difference->has_figures &= ~HEAP_FIGURES | LIVE_FIGURES;
}

int64_t family_remaining_growth(const struct snapshot *difference) {
    double bytes = 0;
    VEC_EACH (member, difference->members)
        bytes += member->time_ms >= 0 ? (double)member->own_bytes : 0;
    return is_of_one_family(difference) ? (int64_t)fmax(0, fmin(bytes, (double)FIGURE_LIMIT)) : 0;
}
