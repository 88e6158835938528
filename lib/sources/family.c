/* Several processes' directories as one source.
 *
 * Each process takes its snapshots at its own times. They are put in one order of time, and cut
 * into rounds, in none of which a process comes twice. A round is a snapshot of the family:
 *
 *     master     1      2       3
 *     worker A    1      2 exit
 *     worker B                   1
 *     round     [ 1 ]  [ 2 ]   [ 3 ]
 *
 * A process that lives through a round and has no snapshot in it counts with its last one before,
 * or else with its first. One that has ended does not count. The source's last entry is not a
 * round, but each process's latest snapshot, whether it has ended or not. */
#include "sources/source_kinds.h"

#include "base/files.h"
#include "base/text.h"
#include "sources/family_sum.h"

enum { ROUND_LIMIT = 100, ASIDES = 8 };

struct shot {
    const char *file, *label;
    int64_t unix_ms;
    uint32_t number, relative;
    bool is_by_timer;
};

struct relative {
    const char *directory;
    struct pin pin;
    int64_t started_unix_ms, began_unix_ms, ended_unix_ms; /* the last is INT64_MAX while it runs */
    int64_t run_id;
    VEC(struct shot) shots; /* the numbered ones */
    struct shot last;
    enum snapshot_kind last_kind;
};

struct round {
    int64_t first_unix_ms, last_unix_ms;
    size_t size;
    const char *label;
    uint32_t number;
    bool is_by_timers;
};

struct roster {
    VEC(struct relative) relatives; /* the youngest first */
    VEC(struct round) rounds;       /* by entry */
    int64_t origin_unix_ms;
};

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
        .last = {arena_strdup(home, last->file), NULL, started + (int64_t)last->time},
        .last_kind = last->kind,
    };
    relative.ended_unix_ms =
        last->kind == SNAPSHOT_EXIT || own->lacks_exit ? relative.last.unix_ms : INT64_MAX;
    VEC_EACH (entry, own->entries)
        if (entry->kind == SNAPSHOT_NUMBERED)
            VEC_PUSH(relative.shots,
                     (struct shot){
                         arena_strdup(home, entry->file), arena_strdup(home, entry->label),
                         started + (int64_t)entry->time, (uint32_t)strtoul(entry->name, NULL, 10),
                         .is_by_timer = text_same(entry->trigger, trigger_names[TRIGGER_TIMER])});
    VEC_PUSH(roster_of(source)->relatives, relative);
    source->lacks_exit |= own->lacks_exit;
    if (own->damage && !source->damage)
        source->damage = arena_strdup(home, own->damage);
}

/* An inspection has no stacks, and may be of a process that was traced as well. */
static bool read_relatives(struct source *source, const struct place *directories, size_t count,
                           struct error *err) {
    size_t inspections = 0, missing = 0;
    struct error cause;
    for (size_t i = 0; i < count; i++)
        inspections += source_is_inspection(directories[i].path);
    for (size_t i = 0; i < count; i++) {
        if (inspections && inspections < count && source_is_inspection(directories[i].path))
            continue;
        struct source *own = source_open_directory(directories[i], &cause);
        if (own)
            add_relative(source, own);
        else if (file_is_folder(directories[i].path) && !missing++)
            *err = cause;
        source_close(own);
    }
    if (inspections && inspections < count)
        snapshot_add_message(source->common, NOTE_OTHER,
                             "the directories of inspections are left out");
    if (missing)
        snapshot_add_message(source->common, WARNING_MISSING_MEMBER,
                             "incomplete: %zu of its processes %s left out, as %s", missing,
                             missing > 1 ? "are" : "is", err->text);
    return roster_of(source)->relatives.count ||
           (!missing && error_set(err, "%s holds no snapshots", source->path));
}

static int youngest_first(const void *left, const void *right) {
    const struct relative *a = left, *b = right;
    /* Where times of forks are not known, a lower pid is mostly an ancestor's. */
    return a->began_unix_ms != b->began_unix_ms ? ORDER(b->began_unix_ms, a->began_unix_ms)
                                                : strverscmp(b->directory, a->directory);
}

static int by_time(const void *left, const void *right) {
    return ORDER(((const struct shot *)left)->unix_ms, ((const struct shot *)right)->unix_ms);
}

static void add_round(struct roster *roster, const struct shot *first, const struct shot *end) {
    struct round round = {first->unix_ms, end[-1].unix_ms, (size_t)(end - first),
                          .number = (uint32_t)roster->rounds.count + 1};
    for (round.is_by_timers = true; first < end; first++) {
        round.label = first->label ? first->label : round.label;
        round.is_by_timers &= first->is_by_timer;
    }
    VEC_PUSH(roster->rounds, round);
}

/* A round ends before a process would come again, at the longest pause since it came; and before a
 * process that began after one of its own had ended. */
static void cut_into_rounds(struct roster *roster) {
    VEC(struct shot) all = {0};
    VEC_EACH (relative, roster->relatives) {
        VEC_EACH (shot, relative->shots) {
            shot->relative = (uint32_t)(relative - roster->relatives.items);
            VEC_PUSH(all, *shot);
        }
    }
    VEC_SORT(all, by_time);
    /* By process: the index of its latest shot so far, plus 1; or 0. */
    size_t *seen_at = must_calloc(roster->relatives.count, sizeof *seen_at), start = 0;
    int64_t first_end_ms = INT64_MAX;
    for (size_t at = 0; at < all.count; at++) {
        const struct shot *shots = all.items;
        const struct relative *relative = &roster->relatives.items[shots[at].relative];
        size_t again = seen_at[shots[at].relative], cut = at;
        for (size_t i = at; again > start && i >= again; i--)
            cut = shots[i].unix_ms - shots[i - 1].unix_ms >
                          shots[cut].unix_ms - shots[cut - 1].unix_ms
                      ? i
                      : cut;
        if (again > start || (at > start && relative->began_unix_ms > first_end_ms)) {
            add_round(roster, shots + start, shots + cut);
            start = cut;
            first_end_ms = INT64_MAX;
            for (size_t i = cut; i < at; i++)
                if (roster->relatives.items[shots[i].relative].ended_unix_ms < first_end_ms)
                    first_end_ms = roster->relatives.items[shots[i].relative].ended_unix_ms;
        }
        seen_at[shots[at].relative] = at + 1;
        first_end_ms =
            relative->ended_unix_ms < first_end_ms ? relative->ended_unix_ms : first_end_ms;
    }
    if (start < all.count)
        add_round(roster, all.items + start, all.items + all.count);
    free(seen_at);
    VEC_FREE(all);
}

/* Keeps the fullest round of each stretch of time, the labelled ones, and the last two. */
static void thin_rounds(struct roster *roster) {
    struct round *rounds = roster->rounds.items;
    size_t count = roster->rounds.count, kept = 1;
    if (count <= ROUND_LIMIT)
        return;
    int64_t origin = rounds->last_unix_ms,
            stretch_ms = (rounds[count - 1].last_unix_ms - origin) / ROUND_LIMIT + 1;
    for (size_t at = 1; at < count; at++) {
        const struct round *last = &rounds[kept - 1];
        if (at + 2 >= count || rounds[at].label || last->label ||
            (rounds[at].last_unix_ms - origin) / stretch_ms >
                (last->last_unix_ms - origin) / stretch_ms)
            rounds[kept++] = rounds[at];
        else if (rounds[at].size > last->size)
            rounds[kept - 1] = rounds[at];
    }
    roster->rounds.count = kept;
}

/* The snapshot that it counts with, or NULL. `round` is NULL for the latest. */
static const struct shot *shot_in(const struct relative *relative, const struct round *round,
                                  bool *is_in_it) {
    const struct shot *found =
        relative->shots.count && round ? relative->shots.items : &relative->last;
    for (size_t after = round ? relative->shots.count : 0, at = 0; at + 1 < after;) {
        size_t middle = (at + after) / 2;
        *(relative->shots.items[middle].unix_ms <= round->last_unix_ms ? &at : &after) = middle;
        found = &relative->shots.items[at];
    }
    *is_in_it =
        !round || (found->unix_ms >= round->first_unix_ms && found->unix_ms <= round->last_unix_ms);
    return *is_in_it || (relative->began_unix_ms <= round->first_unix_ms &&
                         relative->ended_unix_ms > round->last_unix_ms)
               ? found
               : NULL;
}

/* Whether it ran through the round, and its snapshots of that time have been removed. */
static bool is_thinned_at(const struct relative *relative, const struct shot *counted,
                          const struct round *round) {
    if (counted == &relative->last)
        return false;
    return counted->unix_ms > round->last_unix_ms
               ? counted->number > 1
               : counted + 1 < relative->shots.items + relative->shots.count &&
                     counted[1].number > counted->number + 1;
}

/* Each process thins its own snapshots. Where many have, their stand-ins would show a fall that
 * never was. */
static void drop_hollow_rounds(struct roster *roster) {
    size_t kept = 0;
    VEC_EACH (round, roster->rounds) {
        size_t thinned = 0;
        VEC_EACH (relative, roster->relatives) {
            bool is_in_it;
            const struct shot *counted = shot_in(relative, round, &is_in_it);
            thinned += counted && !is_in_it && is_thinned_at(relative, counted, round);
        }
        if (3 * thinned <= round->size || round->label)
            roster->rounds.items[kept++] = *round;
    }
    roster->rounds.count = kept;
}

/* Of the timers' last round: some of those in the round before are yet to come, or the service was
 * stopping. */
static bool last_round_is_partial(const struct roster *roster) {
    const struct round *last = &roster->rounds.items[roster->rounds.count - 1];
    bool is_awaited = false, has_stopped = true;
    VEC_EACH (relative, roster->relatives) {
        bool is_in_last, is_in_earlier;
        is_awaited |= shot_in(relative, last, &is_in_last) && !is_in_last &&
                      shot_in(relative, last - 1, &is_in_earlier) && is_in_earlier;
        has_stopped &= relative->ended_unix_ms != INT64_MAX;
    }
    return last->is_by_timers && (is_awaited || (has_stopped && last->size < last[-1].size));
}

static void add_entries(struct source *source) {
    struct roster *roster = roster_of(source);
    VEC_EACH (round, roster->rounds)
        VEC_PUSH(source->entries,
                 (struct source_entry){arena_printf(&source->arena, "%04u", round->number),
                                       round->label, SNAPSHOT_NUMBERED,
                                       (double)(round->last_unix_ms - roster->origin_unix_ms)});
    if (roster->rounds.count > 3 && last_round_is_partial(roster))
        source->entries.items[source->entries.count - 1].kind = SNAPSHOT_OTHER;
    struct source_entry last = {"exit", .kind = SNAPSHOT_EXIT};
    VEC_EACH (relative, roster->relatives) {
        double time = (double)(relative->last.unix_ms - roster->origin_unix_ms);
        last.time = time > last.time ? time : last.time;
        if (relative->last_kind != SNAPSHOT_EXIT && last.kind != SNAPSHOT_CHECKPOINT)
            last = (struct source_entry){
                "last", NULL,
                relative->last_kind == SNAPSHOT_CHECKPOINT ? SNAPSHOT_CHECKPOINT : SNAPSHOT_OTHER,
                last.time};
    }
    VEC_PUSH(source->entries, last);
    VEC_EACH (entry, source->entries) {
        entry->position = (size_t)(entry - source->entries.items);
        entry->has_tree = true;
        entry->rss_bytes = -1;
    }
}

/* A running collector may have thinned that one out since; its neighbour then stands in. */
static struct snapshot *load_shot(const struct relative *relative, const struct shot *shot,
                                  struct error *err) {
    struct snapshot *snapshot =
        directory_load((struct place){shot->file, relative->pin}, false, err);
    const struct source_entry entry = {.file = shot->file};
    if (snapshot || !source_entry_is_gone(&entry) || !relative->shots.count ||
        shot == relative->shots.items)
        return snapshot;
    return load_shot(relative,
                     shot == &relative->last ? &relative->shots.items[relative->shots.count - 1]
                                             : shot - 1,
                     err);
}

/* A short life may fall between the rounds that are kept. So a few snapshots from all over it come
 * with the next such round. */
static void add_asides(struct family_sum *sum, const struct relative *relative,
                       const struct round *round, const struct shot *counted) {
    size_t count = relative->shots.count, wanted = count < ASIDES ? count : ASIDES;
    for (size_t i = 0; i < wanted; i++) {
        const struct shot *shot = &relative->shots.items[i ? i * (count - 1) / (wanted - 1) : 0];
        struct snapshot *part = shot != counted && shot->unix_ms > round[-1].last_unix_ms &&
                                        shot->unix_ms <= round->last_unix_ms
                                    ? directory_load((struct place){shot->file, relative->pin},
                                                     false, &(struct error){0})
                                    : NULL;
        if (part)
            family_sum_add_aside(sum, part, relative->directory, relative->started_unix_ms);
        snapshot_free(part);
    }
}

static struct snapshot *load_sum(struct source *source, const struct source_entry *entry,
                                 struct family_members *members, struct error *unused) {
    (void)unused; /* a process that cannot be read gives a warning */
    const struct roster *roster = roster_of(source);
    const struct round *round =
        entry->position < roster->rounds.count ? &roster->rounds.items[entry->position] : NULL;
    struct family_sum *sum = family_sum_new(roster->origin_unix_ms);
    size_t absent = 0, unreadable = 0;
    struct error err;
    VEC_EACH (relative, roster->relatives) {
        bool is_in_it;
        const struct shot *shot = shot_in(relative, round, &is_in_it);
        struct snapshot *part = shot ? load_shot(relative, shot, &err) : NULL;
        if (part)
            family_sum_add(sum, part, relative->directory, relative->started_unix_ms);
        if (source->wishes.asides && round && entry->position &&
            round->number > round[-1].number + 1)
            add_asides(sum, relative, round, shot);
        absent += shot && !is_in_it;
        unreadable += shot && !part;
        snapshot_free(part);
    }
    struct snapshot *snapshot = family_sum_finish(sum, members);
    snapshot_set_text(snapshot, TEXT_NAME, entry->name);
    snapshot_set_text(snapshot, TEXT_LABEL, entry->label);
    snapshot->kind = entry->kind;
    snapshot_set(snapshot, FACT_TIME_MS, (int64_t)entry->time);
    /* No process has this id, and all the family's snapshots do. */
    snapshot_set(snapshot, FACT_RUN_ID,
                 (roster->relatives.items[roster->relatives.count - 1].run_id & ((1LL << 52) - 1)) +
                     (1LL << 52));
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
    struct roster *roster = source->state = ARENA_NEW(&source->arena, struct roster, 1);
    if (source->wishes.scan || source->wishes.holders)
        return error_set(err, "a scan is of one process: name a directory, such as %s",
                         directories[0].path);
    if (!read_relatives(source, directories, count, err))
        return false;
    VEC_SORT(roster->relatives, youngest_first);
    roster->origin_unix_ms = roster->relatives.items[roster->relatives.count - 1].began_unix_ms;
    cut_into_rounds(roster);
    drop_hollow_rounds(roster);
    thin_rounds(roster);
    add_entries(source);
    return true;
}
