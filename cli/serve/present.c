#include "cli/serve/present.h"

#include "base/files.h"
#include "base/now.h"
#include "base/text.h"
#include "cli/args/operands.h"
#include "formats/snap.h"
#include "sources/family_members.h"
#include "sources/family_sum.h"

enum { STATUS_PATIENCE_MS = 1000, PRESENT_PATIENCE_MS = 5000, USER_PATIENCE_MS = 10000 };
#define USER_LIMIT_BYTES (1ULL << 30)

/* What one user's collectors have cost in this look. Anyone can start any number of them. */
struct account {
    int64_t uid, waited_ms;
    uint64_t bytes;
};

struct accounts {
    struct account *items;
    size_t count, capacity;
};

static struct account *account_of(struct accounts *accounts, struct traced traced) {
    int64_t uid = proc_status_number(traced.collector_pid, "Uid", 10);
    VEC_EACH (account, *accounts)
        if (account->uid == uid)
            return account;
    VEC_PUSH(*accounts, (struct account){.uid = uid});
    return &accounts->items[accounts->count - 1];
}

static bool is_spent(const struct account *account) {
    return account->bytes >= USER_LIMIT_BYTES || account->waited_ms >= USER_PATIENCE_MS;
}

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* Whether a process's directory is the source, or is in it. */
static bool is_in_source(struct present *present, const char *directory) {
    const char *source = present->subject.source;
    if (!*directory)
        return false;
    return is_same_file(directory, source) ||
           is_same_file(arena_printf(&present->readings.arena, "%s/..", directory), source);
}

/* For a process whose collector does not answer, so that only an earlier look can tell. */
static bool was_in_source(const struct present *present, int pid) {
    const struct track *track = tracks_find(&present->tracks, pid);
    return track && !track->has_ended;
}

/* `status` is NULL if its collector does not answer. */
static bool is_wanted(struct present *present, struct traced traced,
                      const struct control_reply *status) {
    static const struct control_reply unknown;
    const struct subject *subject = &present->subject;
    if (subject->source && status)
        return is_in_source(present, status->text);
    if (subject->source)
        return was_in_source(present, traced.pid);
    if (!status)
        status = &unknown;
    VEC_EACH (pid, subject->pids)
        if (*pid == traced.pid ||
            (subject->takes_descendants && client_descends_from(traced, status, *pid)))
            return true;
    return !subject->pids.count;
}

/* Gives the reading its figures, unless the collector fails to. */
static void fetch(struct traced traced, struct reading *reading) {
    struct error ignored;
    struct snapshot *head = NULL;
    if (client_fetch(traced, CONTROL_PRESENT, PRESENT_PATIENCE_MS, &reading->snap, &ignored))
        head = snap_decode(reading->snap.items, reading->snap.count, true, &ignored);
    if (!head) {
        VEC_FREE(reading->snap);
        return;
    }
    struct member named = reading->member;
    reading->member = family_member_of(head, named.directory);
    reading->member.pid = named.pid;
    reading->member.command = named.command;
    reading->began_unix_ms = head->facts[FACT_STARTED_UNIX_MS] + head->facts[FACT_FORKED_MS];
    reading->has_figures = true;
    reading->is_exact = !head->warnings.count;
    snapshot_free(head);
}

static void add_reading(struct present *present, struct traced traced, struct account *account) {
    const struct subject *subject = &present->subject;
    if (subject->pids.count && !subject->takes_descendants && !is_wanted(present, traced, NULL))
        return;
    struct reply status = {0};
    struct error err = {.kind = ERROR_NO_ANSWER};
    int64_t start_ms = now_ms();
    bool answers = !is_spent(account) &&
                   client_ask_briefly(traced, CONTROL_STATUS, STATUS_PATIENCE_MS, &status, &err);
    if (!answers)
        present->stalled_ms += now_ms() - start_ms;
    if (!answers && err.kind != ERROR_NO_ANSWER && err.kind != ERROR_OTHER_VERSION)
        return;
    if (!is_wanted(present, traced, answers ? &status.told : NULL))
        return;
    struct arena *home = &present->readings.arena;
    struct reading reading = {
        .member = {.directory = arena_strdup(home, status.told.text), .pid = traced.pid},
        .pin = status.pin};
    if (answers) {
        reading.member.command = arena_strdup(home, status.told.command);
        fetch(traced, &reading);
    } else if (was_in_source(present, traced.pid)) {
        reading.member.command =
            arena_strdup(home, tracks_find(&present->tracks, traced.pid)->command);
    } else {
        reading.member.command = arena_strdup(home, proc_name(traced.pid).text);
    }
    if (reading.has_figures || !proc_is_gone(traced.pid))
        VEC_PUSH(present->readings, reading);
    account->bytes += reading.snap.count;
}

static int youngest_first(const void *left, const void *right) {
    const struct reading *a = left, *b = right;
    if (a->began_unix_ms != b->began_unix_ms)
        return ORDER(b->began_unix_ms, a->began_unix_ms);
    return ORDER(b->member.pid, a->member.pid);
}

static void read_running(struct present *present) {
    struct traced_list list = client_list();
    struct accounts accounts = {0};
    VEC_EACH (traced, list) {
        if (client_is_replaced(&list, traced))
            continue;
        struct account *account = account_of(&accounts, *traced);
        int64_t start_ms = now_ms();
        add_reading(present, *traced, account);
        if (now_ms() - start_ms >= STATUS_PATIENCE_MS)
            account->waited_ms += now_ms() - start_ms;
    }
    VEC_FREE(accounts);
    VEC_FREE(list);
    VEC_SORT(present->readings, youngest_first);
}

/* Of a family that was seen to run, only the processes that it had at its end. */
static bool is_worth_telling(const struct present *present, const struct member *member) {
    const struct track *track = tracks_find(&present->tracks, member->pid);
    return !present->tracks.count || (track && track->is_of_last_look);
}

static bool read_files(struct present *present, struct error *err) {
    struct sheet *saved = operands_load_one(present->subject.source, NULL, &(struct view){0}, err);
    present->saved = saved;
    if (!saved)
        return err->kind == ERROR_NOTHING_YET;
    if (!saved->members.list.count)
        family_of_one(&saved->members, saved->snapshot, present->subject.source);
    VEC_EACH (member, saved->members.list)
        if (is_worth_telling(present, member))
            VEC_PUSH(present->readings,
                     (struct reading){.member = *member,
                                      .has_figures = true,
                                      .is_exact = !saved->snapshot->warnings.count});
    return true;
}

static void release_readings(struct readings *readings) {
    VEC_EACH (reading, *readings)
        VEC_FREE(reading->snap);
    VEC_FREE(*readings);
    arena_release(&readings->arena);
}

/* The oldest reading that has figures; NULL if none has. */
static const struct reading *oldest_of(const struct readings *readings) {
    const struct reading *found = NULL;
    VEC_EACH (reading, *readings)
        if (reading->has_figures)
            found = reading;
    return found;
}

static void clear(struct present *present) {
    release_readings(&present->readings);
    present->readings = (struct readings){0};
    sheet_free(present->saved);
    present->saved = NULL;
}

bool present_update(struct present *present, struct error *err) {
    const char *source = present->subject.source;
    clear(present);
    present->stalled_ms = 0;
    if (!source || file_is_folder(source)) {
        read_running(present);
        tracks_add(&present->tracks, &present->readings);
    }
    if (source && !present->readings.count)
        return read_files(present, err);
    return true;
}

void present_release(struct present *present) {
    clear(present);
    tracks_release(&present->tracks);
    VEC_FREE(present->subject.pids);
}

static const struct reading *find(const struct present *present, int pid) {
    VEC_EACH (reading, present->readings)
        if (reading->member.pid == pid || (!pid && present->readings.count == 1))
            return reading;
    return NULL;
}

bool present_has(const struct present *present, int pid) {
    return !pid || find(present, pid);
}

bool present_has_ended(const struct present *present, int pid) {
    VEC_EACH (track, present->tracks)
        if (!track->has_ended && (!pid || track->looks->member.pid == pid))
            return false;
    return pid ? tracks_find(&present->tracks, pid) != NULL : present->tracks.count > 0;
}

static struct sheet *decode(const struct reading *reading, struct error *err) {
    if (!reading->has_figures) {
        error_format(err, "the collector of process %lld does not answer",
                     (long long)reading->member.pid);
        return NULL;
    }
    struct snapshot *snapshot = snap_decode(reading->snap.items, reading->snap.count, false, err);
    if (snapshot)
        snapshot_set(snapshot, FACT_PID, reading->member.pid);
    return sheet_new(snapshot, NULL);
}

static struct sheet *sum_up(const struct readings *readings) {
    const struct reading *oldest = oldest_of(readings);
    struct family_sum *sum = family_sum_new(oldest ? oldest->began_unix_ms : 0);
    struct error cause;
    bool lacks_one = false;
    VEC_EACH (reading, *readings) {
        struct snapshot *part = sheet_take_snapshot(decode(reading, &cause));
        if (part)
            family_sum_add(sum, part, reading->member.directory, part->facts[FACT_STARTED_UNIX_MS]);
        lacks_one |= !part;
        snapshot_free(part);
    }
    struct family_members members;
    struct snapshot *snapshot = family_sum_finish(sum, &members);
    snapshot_set_text(snapshot, TEXT_NAME, snapshot_kind_names[SNAPSHOT_LIVE]);
    if (lacks_one)
        snapshot_add_message(snapshot, WARNING_MISSING_MEMBER, "incomplete: %s", cause.text);
    if (!readings->count)
        snapshot_add_message(snapshot, WARNING_MISSING_MEMBER, "no traced process is running");
    return sheet_new(snapshot, &members);
}

/* The heap of `one`; or, if that is NULL, the sum of all the `readings`. */
static struct sheet *heap_of(const struct reading *one, const struct readings *readings,
                             struct error *err) {
    if (one)
        return decode(one, err);
    return sum_up(readings);
}

struct sheet *present_load(const struct present *present, int pid, struct error *err) {
    const struct reading *one = find(present, pid);
    if (!present->saved)
        return heap_of(one, &present->readings, err);
    const char *path = one ? one->member.directory : present->subject.source;
    return operands_load_one(path, NULL, &(struct view){0}, err);
}

static bool is_shown(const struct present *present, const struct track *track, int pid) {
    return pid ? track == tracks_find(&present->tracks, pid) : track->is_of_last_look;
}

/* What has been saved of that process, or of all that were ever seen; NULL if nothing has. */
static struct source *open_past(const struct present *present, int pid) {
    struct error ignored;
    if (!pid && present->subject.source)
        return source_open(present->subject.source, &(struct source_needs){0}, &ignored);
    VEC(const char *) directories = {0};
    VEC(struct pin) pins = {0};
    VEC_EACH (track, present->tracks) {
        /* MTRACE_DISK may have removed it. */
        if ((!pid || is_shown(present, track, pid)) && file_is_folder(track->directory)) {
            VEC_PUSH(directories, track->directory);
            VEC_PUSH(pins, track->looks->pin);
        }
    }
    struct source *source = NULL;
    if (directories.count)
        source = source_open(directories.items[0],
                             &(struct source_needs){.others = directories.items + 1,
                                                    .other_count = directories.count - 1,
                                                    .pins = pins.items},
                             &ignored);
    VEC_FREE(directories);
    VEC_FREE(pins);
    return source;
}

static bool has_numbered(const struct source *source) {
    for (size_t i = 0; source && i < source->entries.count; i++)
        if (source->entries.items[i].kind == SNAPSHOT_NUMBERED)
            return true;
    return false;
}

/* Each process's first or last look, as one heap. */
static struct sheet *heap_of_tracks(const struct present *present, int pid, bool is_first,
                                    bool is_sum, struct error *err) {
    struct readings readings = {0};
    VEC_EACH (track, present->tracks)
        if (is_shown(present, track, pid))
            VEC_PUSH(readings, track->looks[is_first ? 0 : track->count - 1]);
    VEC_SORT(readings, youngest_first);
    struct sheet *sheet = heap_of(is_sum ? NULL : readings.items, &readings, err);
    VEC_FREE(readings);
    for (size_t i = 0; sheet && !is_first && i < sheet->members.list.count; i++)
        sheet->members.list.items[i].has_ended =
            present_has_ended(present, (int)sheet->members.list.items[i].pid);
    return sheet;
}

/* Takes over the sheet. */
static struct source *add_unsaved(struct source *source, const char *name, struct sheet *sheet) {
    struct family_members members = sheet->members;
    sheet->members = (struct family_members){0};
    return source_add_present(source, name, sheet_take_snapshot(sheet), &members);
}

bool present_read_series(const struct present *present, int pid, struct snapshot_series *series,
                         struct error *err) {
    size_t shown_count = 0;
    bool has_earlier_look = false;
    VEC_EACH (track, present->tracks) {
        shown_count += is_shown(present, track, pid);
        has_earlier_look |= is_shown(present, track, pid) && track->count > 1;
    }
    if (!shown_count && present->saved) {
        const char *path = pid ? find(present, pid)->member.directory : present->subject.source;
        return series_read(series, path, (struct source_needs){0}, err);
    }
    if (!shown_count && present->readings.count)
        return error_set(err, "no collector answers");
    if (!shown_count) {
        error_format(err, "no traced process is running");
        err->kind = ERROR_NOTHING_YET;
        return false;
    }
    bool has_ended = present_has_ended(present, pid);
    struct source *source = open_past(present, pid);
    bool is_family = source && source->kind == SOURCE_FAMILY;
    if (has_ended && source && (has_numbered(source) || !has_earlier_look))
        return series_take(series, source, err);
    /* One process's past is not the past of a sum. And with no series, its peak and its checkpoint
     * may be of later moments than our first look. */
    if ((shown_count > 1 && !is_family) || (has_earlier_look && !has_numbered(source))) {
        source_close(source);
        source = NULL;
    }
    bool is_sum = shown_count > 1 || (source && is_family);
    struct sheet *first = NULL;
    if (!source && has_earlier_look)
        first = heap_of_tracks(present, pid, true, is_sum, err);
    if (first)
        source = add_unsaved(NULL, "first look", first);
    struct sheet *last;
    if (has_ended)
        last = heap_of_tracks(present, pid, false, is_sum, err);
    else
        last = heap_of(is_sum ? NULL : find(present, pid), &present->readings, err);
    if (!last) {
        source_close(source);
        return false;
    }
    return series_take(series, add_unsaved(source, has_ended ? "last look" : "now", last), err);
}
