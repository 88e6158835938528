#include "report/analysis/two_runs.h"

#include <string.h>
#include <sys/param.h>

enum { LEAST_PARTS_OF_HEAP = 10, LEAST_TIMES_THE_EXITS = 10 };

/* The last of that kind; of numbered ones, the one with that name unless it is NULL. */
static const struct source_entry *find(const struct source *source, enum snapshot_kind kind,
                                       const char *name) {
    const struct source_entry *found = NULL;
    VEC_EACH (entry, source->entries)
        if (entry->kind == kind && !entry->is_unreadable && (!name || !strcmp(entry->name, name)))
            found = entry;
    return found;
}

static void find_latest_common(struct source *const sources[2],
                               const struct source_entry *found[2]) {
    for (size_t i = sources[0]->entries.count; i-- && !found[1];) {
        found[0] = &sources[0]->entries.items[i];
        if (found[0]->kind == SNAPSHOT_NUMBERED && !found[0]->is_unreadable)
            found[1] = find(sources[1], SNAPSHOT_NUMBERED, found[0]->name);
    }
}

static int64_t gap(const struct source_entry *const pair[2]) {
    return llabs(pair[1]->live_bytes - pair[0]->live_bytes);
}

static bool tells_more(const struct source_entry *const pair[2], int64_t gap_of_exits) {
    if (!pair[0] || !pair[1])
        return false;
    int64_t larger = MAX(pair[0]->live_bytes, pair[1]->live_bytes);
    return gap(pair) > larger / LEAST_PARTS_OF_HEAP &&
           gap(pair) / LEAST_TIMES_THE_EXITS > gap_of_exits;
}

bool two_runs_find_moment(struct source *const sources[2], const struct source_entry *found[2]) {
    const struct source_entry *exits[2];
    for (size_t side = 0; side < 2; side++) {
        found[side] = NULL;
        exits[side] = find(sources[side], SNAPSHOT_EXIT, NULL);
        if (!exits[side])
            return false;
    }
    find_latest_common(sources, found);
    if (tells_more(found, gap(exits)))
        return true;
    for (size_t side = 0; side < 2; side++)
        found[side] = find(sources[side], SNAPSHOT_PEAK, NULL);
    return tells_more(found, gap(exits));
}
