#include "report/analysis/family_changes.h"

#include <math.h>
#include <sys/param.h>

/* A difference between two runs has no time. */
static bool is_of_one_family(const struct sheet *sheet) {
    return snapshot_knows(sheet->snapshot, FACT_TIME_MS);
}

/* Its number among the members; or, if it is not there, their count. */
static size_t find_run(const struct family_members *members, const struct index *index,
                       int64_t run_id) {
    size_t found = members->list.count;
    INDEX_EACH (id, index, hash_mix(0, (uint64_t)run_id))
        if (members->list.items[id].run_id == run_id)
            found = id;
    return found;
}

void family_subtract_members(struct sheet *sheet, const struct sheet *before) {
    struct family_members *members = &sheet->members;
    struct index index = {0};
    size_t later_count = members->list.count;
    size_t unseen = 0; /* members that took no snapshot between the two sides */
    for (uint32_t id = 0; id < later_count; id++)
        index_add(&index, hash_mix(0, (uint64_t)members->list.items[id].run_id), id);
    bool *was_there = must_calloc(later_count, sizeof *was_there);
    VEC_EACH (earlier, before->members.list) {
        size_t found = find_run(members, &index, earlier->run_id);
        if (found < later_count)
            was_there[found] = true;
        else
            members_add(members, (struct member){.command = earlier->command,
                                                 .directory = earlier->directory,
                                                 .pid = earlier->pid,
                                                 .run_id = earlier->run_id,
                                                 .time_ms = -1,
                                                 .has_ended = true});
        struct member *member = &members->list.items[found];
        unseen += member->time_ms == earlier->time_ms &&
                  (!member->has_ended || earlier->time_ms > before->snapshot->facts[FACT_TIME_MS]);
        member->live_bytes -= earlier->live_bytes;
        member->live_blocks -= earlier->live_blocks;
        member->own_bytes -= earlier->own_bytes;
        if (found < later_count)
            member->has_figures &= earlier->has_figures;
        else
            member->has_figures = earlier->has_figures;
        for (enum member_figure figure = 0; figure < MEMBER_FIGURES; figure++)
            member->figures[figure] -= earlier->figures[figure];
    }
    for (size_t id = 0; id < members->list.count; id++) {
        struct member *member = &members->list.items[id];
        member->rss_bytes = member->slack_bytes = -1;
        if (id < later_count && !was_there[id]) /* what it inherited is no growth */
            member->figures[MEMBER_UNSEEN_BYTES] = MIN(member->figures[MEMBER_UNSEEN_BYTES],
                                                       member->figures[MEMBER_OWN_OUTSIDE_BYTES]);
        if (member->has_ended && (id >= later_count || !was_there[id]))
            sheet->difference->has_lost_members = true;
    }
    if (unseen && later_count > 1)
        snapshot_add_message(sheet->snapshot, WARNING_MISSING_MEMBER,
                             "incomplete: %zu of its processes took no snapshot between these two, "
                             "so any growth of theirs is missing; "
                             "`mtracer snap --tree` takes them all",
                             unseen);
    free(was_there);
    index_release(&index);
}

int64_t family_ended_bytes(const struct sheet *sheet) {
    double bytes = 0;
    bool has_running = false;
    VEC_EACH (member, sheet->members.list) {
        if (member->has_ended)
            bytes += (double)member->own_bytes;
        else
            has_running = true;
    }
    if (!has_running || !is_of_one_family(sheet) || fabs(bytes) >= (double)FIGURE_LIMIT)
        return 0;
    return (int64_t)bytes;
}

bool family_has_lost_members(const struct sheet *sheet) {
    return sheet->difference && sheet->difference->has_lost_members;
}

void family_hide_spoiled_figures(struct sheet *sheet) {
    if (family_has_lost_members(sheet) && is_of_one_family(sheet))
        sheet->snapshot->has_figures &= ~HEAP_FIGURES | LIVE_FIGURES;
}

int64_t family_remaining_growth(const struct sheet *sheet) {
    if (!is_of_one_family(sheet))
        return 0;
    double bytes = 0;
    VEC_EACH (member, sheet->members.list)
        if (member->time_ms >= 0)
            bytes += (double)member->own_bytes;
    return (int64_t)fmax(0, fmin(bytes, (double)FIGURE_LIMIT));
}

int64_t family_unseen_growth(const struct sheet *sheet) {
    double bytes = 0;
    VEC_EACH (member, sheet->members.list)
        if (member->time_ms >= 0 && member_has(member, MEMBER_UNSEEN_BYTES))
            bytes += (double)member->figures[MEMBER_UNSEEN_BYTES];
    return (int64_t)fmax(0, fmin(bytes, (double)FIGURE_LIMIT));
}
