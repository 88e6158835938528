/* Several processes' directories as one source. Each entry is the sum of one round (see
 * family_rounds.h), but for the last: that is the sum of each process's latest snapshot, whether it
 * has ended or not. */
#include "sources/source_kinds.h"

#include "base/files.h"
#include "base/text.h"
#include "sources/family_rounds.h"
#include "sources/family_sum.h"

#include <sys/param.h>

enum { ASIDE_LIMIT = 8 }; /* for each process */

/* A family's run id has this bit, which no process's has. */
#define FAMILY_RUN_ID_BIT (1LL << 52)

static struct roster *roster_of(const struct source *source) {
    return source->state;
}

static int64_t start_of(const struct source *own, const struct source_entry *last) {
    struct stat status;
    int64_t started_unix_ms = directory_process_of(own).started_unix_ms;
    if (started_unix_ms || stat(last->file, &status)) /* an inspection does not say */
        return started_unix_ms;
    return file_modified_ns(&status) / 1000000 - (int64_t)last->time;
}

static void add_relative(struct source *source, const struct source *own) {
    struct arena *home = &source->arena;
    const struct source_entry *last = source_select(own, NULL, &(struct error){0});
    int64_t started = start_of(own, last);
    struct relative relative = {
        .directory = arena_strdup(home, own->path),
        .pin = own->pin,
        .started_unix_ms = started,
        .began_unix_ms = started + directory_process_of(own).forked_ms,
        .run_id = directory_process_of(own).run_id,
        .ended_unix_ms = INT64_MAX,
        .last = {.file = arena_strdup(home, last->file), .unix_ms = started + (int64_t)last->time},
        .last_kind = last->kind,
    };
    if (last->kind == SNAPSHOT_EXIT || own->lacks_exit)
        relative.ended_unix_ms = relative.last.unix_ms;
    VEC_EACH (entry, own->entries) {
        if (entry->kind != SNAPSHOT_NUMBERED)
            continue;
        struct shot shot = {
            .file = arena_strdup(home, entry->file),
            .label = arena_strdup(home, entry->label),
            .unix_ms = started + (int64_t)entry->time,
            .number = (uint32_t)strtoul(entry->name, NULL, 10),
            .is_by_timer = text_same(entry->trigger, trigger_names[TRIGGER_TIMER]),
        };
        VEC_PUSH(relative.shots, shot);
    }
    VEC_PUSH(roster_of(source)->relatives, relative);
    source->lacks_exit |= own->lacks_exit;
    if (own->damage && !source->damage)
        source->damage = arena_strdup(home, own->damage);
}

static bool mixes_traces_and_inspections(const struct place *directories, size_t count) {
    size_t inspections = 0;
    for (size_t i = 0; i < count; i++)
        inspections += source_is_inspection(directories[i].path);
    return inspections && inspections < count;
}

static bool read_relatives(struct source *source, const struct place *directories, size_t count,
                           struct error *err) {
    /* An inspection has no stacks, and may be of a process that was traced as well. */
    bool skips_inspections = mixes_traces_and_inspections(directories, count);
    size_t missing = 0; /* `err` has the cause for the first of them */
    for (size_t i = 0; i < count; i++) {
        if (skips_inspections && source_is_inspection(directories[i].path))
            continue;
        struct error cause;
        struct source *own = source_open_directory(directories[i], &cause);
        if (own) {
            add_relative(source, own);
        } else if (file_is_folder(directories[i].path)) {
            if (!missing)
                *err = cause;
            missing++;
        }
        source_close(own);
    }
    if (skips_inspections)
        snapshot_add_message(source->common, NOTE_OTHER,
                             "the directories of inspections are left out");
    if (missing)
        snapshot_add_message(source->common, WARNING_MISSING_MEMBER,
                             "incomplete: %zu of its processes %s left out, as %s", missing,
                             missing > 1 ? "are" : "is", err->text);
    if (roster_of(source)->relatives.count)
        return true;
    if (!missing)
        error_format(err, "%s holds no snapshots", source->path);
    return false;
}

static int youngest_first(const void *left, const void *right) {
    const struct relative *a = left, *b = right;
    if (a->began_unix_ms != b->began_unix_ms)
        return ORDER(b->began_unix_ms, a->began_unix_ms);
    /* Where times of forks are not known, a lower pid is mostly an ancestor's. */
    return strverscmp(b->directory, a->directory);
}

static enum snapshot_kind kind_of_latest(const struct roster *roster) {
    enum snapshot_kind kind = SNAPSHOT_EXIT;
    VEC_EACH (relative, roster->relatives) {
        if (relative->last_kind == SNAPSHOT_CHECKPOINT)
            return SNAPSHOT_CHECKPOINT;
        if (relative->last_kind != SNAPSHOT_EXIT)
            kind = SNAPSHOT_OTHER;
    }
    return kind;
}

/* The entry for the sum of each process's latest snapshot. */
static struct source_entry entry_of_latest(const struct roster *roster) {
    int64_t time_ms = 0;
    VEC_EACH (relative, roster->relatives)
        time_ms = MAX(time_ms, relative->last.unix_ms - roster->origin_unix_ms);
    enum snapshot_kind kind = kind_of_latest(roster);
    return (struct source_entry){
        .name = kind == SNAPSHOT_EXIT ? "exit" : "last", .kind = kind, .time = (double)time_ms};
}

static void add_entries(struct source *source) {
    enum { SHORTEST_SERIES = 3 }; /* a partial round leaves the series only if this many remain */
    struct roster *roster = roster_of(source);
    VEC_EACH (round, roster->rounds) {
        struct source_entry entry = {
            .name = arena_printf(&source->arena, "%04u", round->number),
            .label = round->label,
            .kind = SNAPSHOT_NUMBERED,
            .time = (double)(round->last_unix_ms - roster->origin_unix_ms),
        };
        VEC_PUSH(source->entries, entry);
    }
    if (roster->rounds.count > SHORTEST_SERIES && roster_last_round_is_partial(roster))
        source->entries.items[source->entries.count - 1].kind = SNAPSHOT_OTHER;
    VEC_PUSH(source->entries, entry_of_latest(roster));
    VEC_EACH (entry, source->entries) {
        entry->position = (size_t)(entry - source->entries.items);
        entry->has_tree = true;
        entry->rss_bytes = -1;
    }
}

/* Whether a running collector has thinned it out since it was listed. */
static bool is_gone(const struct shot *shot) {
    return source_entry_is_gone(&(struct source_entry){.file = shot->file});
}

/* For a shot that is gone: the nearest earlier one that is left, or else the nearest later one.
 * NULL if none is left. */
static const struct shot *stand_in_for(const struct relative *relative, const struct shot *gone) {
    const struct shot *found = NULL;
    VEC_EACH (shot, relative->shots)
        if ((!found || shot->unix_ms <= gone->unix_ms) && !is_gone(shot))
            found = shot;
    return found;
}

/* `*is_pruned` becomes true if the process has no snapshot left. */
static struct snapshot *load_shot(const struct relative *relative, const struct shot *shot,
                                  bool *is_pruned, struct error *err) {
    for (; shot; shot = stand_in_for(relative, shot)) {
        struct snapshot *snapshot =
            directory_load((struct place){shot->file, relative->pin}, false, err);
        if (snapshot || !is_gone(shot))
            return snapshot;
    }
    *is_pruned = true;
    return NULL;
}

/* A short life may fall between the rounds that are kept. So a few snapshots from all over it come
 * with the next such round. */
static void add_asides(struct family_sum *sum, const struct relative *relative,
                       const struct round *round, const struct shot *counted) {
    size_t count = relative->shots.count;
    size_t wanted = MIN(count, ASIDE_LIMIT);
    for (size_t i = 0; i < wanted; i++) {
        const struct shot *shot = relative->shots.items;
        if (i)
            shot += i * (count - 1) / (wanted - 1);
        bool is_since_previous =
            shot->unix_ms > round[-1].last_unix_ms && shot->unix_ms <= round->last_unix_ms;
        if (shot == counted || !is_since_previous)
            continue;
        struct snapshot *part =
            directory_load((struct place){shot->file, relative->pin}, false, &(struct error){0});
        if (part)
            family_sum_add_aside(sum, part, relative->directory, relative->started_unix_ms);
        snapshot_free(part);
    }
}

/* The same in all the family's snapshots. */
static int64_t run_id_of(const struct roster *roster) {
    const struct relative *oldest = &roster->relatives.items[roster->relatives.count - 1];
    return (oldest->run_id & (FAMILY_RUN_ID_BIT - 1)) | FAMILY_RUN_ID_BIT;
}

static struct snapshot *load_sum(struct source *source, const struct source_entry *entry,
                                 struct family_members *members, struct error *unused) {
    (void)unused; /* a process that cannot be read gives a warning */
    const struct roster *roster = roster_of(source);
    const struct round *round = NULL; /* the last entry is no round */
    if (entry->position < roster->rounds.count)
        round = &roster->rounds.items[entry->position];
    bool follows_gap = round && entry->position && round->number > round[-1].number + 1;
    struct family_sum *sum = family_sum_new(roster->origin_unix_ms);
    size_t absent = 0, unreadable = 0;
    struct error err;
    VEC_EACH (relative, roster->relatives) {
        bool is_in_it;
        const struct shot *shot = relative_shot_in(relative, round, &is_in_it);
        struct snapshot *part = NULL;
        bool is_pruned = false;
        if (shot)
            part = load_shot(relative, shot, &is_pruned, &err);
        source->folder.was_pruned |= is_pruned;
        if (part)
            family_sum_add(sum, part, relative->directory, relative->started_unix_ms);
        if (source->wishes.asides && follows_gap)
            add_asides(sum, relative, round, shot);
        absent += shot && !is_in_it;
        unreadable += shot && !part && !is_pruned;
        snapshot_free(part);
    }
    struct snapshot *snapshot = family_sum_finish(sum, members);
    snapshot_set_text(snapshot, TEXT_NAME, entry->name);
    snapshot_set_text(snapshot, TEXT_LABEL, entry->label);
    snapshot->kind = entry->kind;
    snapshot_set(snapshot, FACT_TIME_MS, (int64_t)entry->time);
    snapshot_set(snapshot, FACT_RUN_ID, run_id_of(roster));
    VEC_EACH (warning, source->common->warnings)
        if (warning->kind == WARNING_MISSING_MEMBER)
            snapshot_add_message(snapshot, warning->kind, "%s", warning->text);
    if (unreadable)
        snapshot_add_message(snapshot, WARNING_MISSING_MEMBER,
                             "incomplete: a process is left out: %s", err.text);
    if (absent)
        snapshot_add_message(snapshot, NOTE_OTHER,
                             "a process that has no snapshot of some moment counts there with its "
                             "nearest earlier one, or its first");
    return snapshot;
}

int64_t family_origin_unix_ms(const struct source *source) {
    return roster_of(source)->origin_unix_ms;
}

static void release(struct source *source) {
    struct roster *roster = roster_of(source);
    VEC_EACH (relative, roster->relatives)
        VEC_FREE(relative->shots);
    VEC_FREE(roster->relatives);
    VEC_FREE(roster->rounds);
}

static const struct source_reader family_reader = {.load = load_sum, .release = release};

bool family_list(struct source *source, const struct place *directories, size_t count,
                 struct error *err) {
    source->kind = SOURCE_FAMILY;
    source->reader = &family_reader;
    struct roster *roster = ARENA_NEW(&source->arena, struct roster, 1);
    source->state = roster;
    if (source->wishes.scan || source->wishes.holders)
        return error_set(err, "a scan is of one process: name a directory, such as %s",
                         directories[0].path);
    if (!read_relatives(source, directories, count, err))
        return false;
    VEC_SORT(roster->relatives, youngest_first);
    roster->origin_unix_ms = roster->relatives.items[roster->relatives.count - 1].began_unix_ms;
    roster_make_rounds(roster);
    add_entries(source);
    return true;
}
