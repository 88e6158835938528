/* A process's directory as a source. */
#include "sources/source_kinds.h"

#include "base/files.h"
#include "base/text.h"
#include "formats/snap.h"
#include "sources/collector_state.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static struct snapshot *load_massif(struct place file, struct error *err) {
    struct source *source = source_open_found(file, &(struct source_needs){.last_count = 1}, err);
    if (!source)
        return NULL;
    struct snapshot *snapshot = source_load(source, source_select(source, NULL, err), NULL, err);
    source_close(source);
    return snapshot;
}

static struct snapshot *load_snap(int fd, bool head_only, struct error *err) {
    struct buffer data = {0};
    struct snapshot *snapshot = NULL;
    if (place_read_whole(fd, SNAP_SIZE_LIMIT, &data, err))
        snapshot = snap_decode(data.items, data.count, head_only, err);
    VEC_FREE(data);
    return snapshot;
}

struct snapshot *directory_load(struct place file, bool head_only, struct error *err) {
    if (text_ends(file.path, ".massif"))
        return load_massif(file, err);
    int fd = place_open_file(file, err);
    struct snapshot *snapshot = NULL;
    if (fd >= 0) {
        snapshot = load_snap(fd, head_only, err);
        close(fd);
    }
    if (!snapshot)
        error_prefix(err, "cannot read %s", file.path);
    return snapshot;
}

struct held_file {
    const char *file; /* an entry's; or NULL, and then the rest means nothing */
    uint64_t number;
    int fd;
};

struct directory {
    /* Its newest numbered snapshots, the newest first. Held open, they load even once removed. */
    struct held_file newest[2];
    int64_t latest_ms;
    struct directory_process process;
};

/* MTRACE_KEEP often removes the newest, which are the ones that commands want. */
static void hold_if_newest(struct directory *directory, struct held_file file) {
    for (size_t i = 0; i < COUNT_OF(directory->newest); i++) {
        struct held_file displaced = directory->newest[i];
        if (displaced.file && file.number <= displaced.number)
            continue;
        directory->newest[i] = file;
        if (!displaced.file)
            return;
        file = displaced;
    }
    close(file.fd);
}

static struct snapshot *load_entry(struct source *source, const struct source_entry *entry,
                                   struct family_members *members, struct error *err) {
    (void)members;
    const struct directory *directory = source->state;
    struct snapshot *snapshot =
        directory_load((struct place){entry->file, source->pin}, false, err);
    for (size_t i = 0; !snapshot && i < COUNT_OF(directory->newest); i++)
        if (directory->newest[i].file == entry->file && source_entry_is_gone(entry))
            snapshot = load_snap(directory->newest[i].fd, false, &(struct error){0});
    return snapshot;
}

static void release(struct source *source) {
    const struct directory *directory = source->state;
    for (size_t i = 0; i < COUNT_OF(directory->newest); i++)
        if (directory->newest[i].file)
            close(directory->newest[i].fd);
}

static const struct source_reader directory_reader = {.load = load_entry, .release = release};

struct directory_process directory_process_of(const struct source *source) {
    return ((const struct directory *)source->state)->process;
}

/* A run's warnings only gather, so its latest snapshot has them all. */
static void describe_if_latest(struct source *source, const struct snapshot *head) {
    struct directory *directory = source->state;
    if (head->facts[FACT_TIME_MS] < directory->latest_ms)
        return;
    directory->latest_ms = head->facts[FACT_TIME_MS];
    directory->process =
        (struct directory_process){.pid = head->facts[FACT_PID],
                                   .ending = head->ending,
                                   .run_id = head->facts[FACT_RUN_ID],
                                   .started_unix_ms = head->facts[FACT_STARTED_UNIX_MS],
                                   .forked_ms = head->facts[FACT_FORKED_MS]};
    source_describe_by(source, head);
}

static bool exists_in(struct source *source, const char *stem, const char *suffix) {
    return !access(arena_printf(&source->arena, "%s/%s%s", source->path, stem, suffix), F_OK);
}

/* A damaged snapshot is still listed, so that choosing it gives its error, and others still work.
 */
static void add_entry(struct source *source, const char *file_name) {
    const char *stem = arena_strndup(&source->arena, file_name, strcspn(file_name, "."));
    const char *suffix = file_name + strlen(stem);
    enum snapshot_kind kind = snapshot_kind_of(stem);
    if (!snapshot_kind_is_saved(kind))
        return;
    bool is_lone_massif = !strcmp(suffix, ".massif") && !exists_in(source, stem, ".snap");
    if (strcmp(suffix, ".snap") != 0 && !is_lone_massif)
        return;
    const char *file = arena_printf(&source->arena, "%s/%s", source->path, file_name);
    struct place place = {file, source->pin};
    struct error err;
    int fd = -1;
    if (kind == SNAPSHOT_NUMBERED)
        fd = place_open_file(place, &err);
    struct snapshot *head = directory_load(place, true, &err);
    if (!head && access(file, F_OK) && errno == ENOENT) { /* thinned out just now */
        close(fd);
        return;
    }
    if (fd >= 0)
        hold_if_newest(
            source->state,
            (struct held_file){.file = file, .number = strtoull(stem, NULL, 10), .fd = fd});
    struct source_entry entry;
    if (head) {
        entry = source_entry_for(source, head);
        describe_if_latest(source, head);
    } else {
        entry = (struct source_entry){
            .time = -1, .rss_bytes = -1, .has_tree = true, .is_unreadable = true};
        source->damage = arena_strdup(&source->arena, err.text);
    }
    entry.name = stem;
    entry.file = file;
    entry.kind = kind;
    entry.is_peak = kind == SNAPSHOT_PEAK;
    VEC_PUSH(source->entries, entry);
    snapshot_free(head);
}

/* Orders the snapshots of one moment. */
static int rank_of(const struct source_entry *entry) {
    return entry->is_peak ? -1 : (int)entry->kind;
}

static int by_name(const void *left, const void *right) {
    const struct source_entry *a = left, *b = right;
    if (rank_of(a) != rank_of(b))
        return ORDER(rank_of(a), rank_of(b));
    return ORDER(strtoull(a->name, NULL, 10), strtoull(b->name, NULL, 10));
}

static int by_time(const void *left, const void *right) {
    const struct source_entry *a = left, *b = right;
    if (a->time != b->time)
        return ORDER(a->time, b->time);
    return by_name(a, b);
}

/* An unreadable snapshot has no time. It gets the latest of those before it by name. */
static void fill_in_times(struct source *source) {
    VEC_SORT(source->entries, by_name);
    double latest = 0;
    VEC_EACH (entry, source->entries) {
        if (entry->time < 0)
            entry->time = latest;
        latest = MAX(latest, entry->time);
    }
}

static void sort_entries(struct source *source) {
    fill_in_times(source);
    VEC_SORT(source->entries, by_time);
    VEC_EACH (entry, source->entries)
        entry->position = (size_t)(entry - source->entries.items);
}

/* The last path that exists in the unbroken run "STEM.FIRST", "STEM.FIRST+1", ...; or NULL. */
static const char *last_numbered(struct arena *home, const char *stem, long first) {
    const char *last = NULL;
    for (long number = first;; number++) {
        const char *next = arena_printf(home, "%s.%ld", stem, number);
        if (access(next, F_OK))
            return last;
        last = next;
    }
}

static void mention_newer(struct source *source) {
    char *stem = arena_strdup(&source->arena, source->path);
    if (!text_starts(text_basename(stem), "mtrace."))
        return;
    /* Either "mtrace.NAME.PID" with ".2" after it, or "mtrace.NAME.PID.2" with ".3" in its place.
     */
    const char *newest = last_numbered(&source->arena, stem, 2);
    char *dot = strrchr(stem, '.');
    long own = strtol(dot + 1, NULL, 10);
    *dot = 0;
    if (!newest && !access(stem, F_OK))
        newest = last_numbered(&source->arena, stem, own + 1);
    if (newest)
        snapshot_add_message(source->common, NOTE_OTHER,
                             "there is a newer directory for this name and pid: %s", newest);
}

static int by_version(const void *left, const void *right) {
    return strverscmp(((const struct place *)left)->path, ((const struct place *)right)->path);
}

struct place_list directory_list_inner(struct arena *home, const char *path) {
    struct place_list inner = {0};
    bool is_collectors = text_starts(text_basename(path), "mtrace.") &&
                         collector_state_of(AT_FDCWD, path) != COLLECTOR_UNKNOWN;
    if (is_collectors)
        return inner;
    DIR *folder = opendir(path);
    if (!folder)
        return inner;
    const char *slash = text_ends(path, "/") ? "" : "/";
    for (struct dirent *file; (file = readdir(folder));) {
        if (!text_starts(file->d_name, "mtrace."))
            continue;
        struct place place;
        if (place_find_folder(arena_printf(home, "%s%s%s", path, slash, file->d_name), &place))
            VEC_PUSH(inner, place);
    }
    closedir(folder);
    VEC_SORT(inner, by_version);
    return inner;
}

/* Also pins the source to the folder that is opened. */
static DIR *open_listing(struct source *source, struct error *err) {
    struct place place = {source->path, source->pin};
    if (!place.pin.inode && !place_find_folder(source->path, &place) &&
        file_is_folder(source->path)) {
        error_format(err, "it is a link that another user made; name the folder that it leads to");
        return NULL;
    }
    source->pin = place.pin;
    int fd = place_open_folder(place, err);
    if (fd < 0)
        return NULL;
    DIR *listing = fdopendir(fd);
    if (!listing)
        out_of_memory();
    return listing;
}

bool directory_list(struct source *source, struct error *err) {
    source->kind = SOURCE_DIRECTORY;
    source->reader = &directory_reader;
    source->state = ARENA_NEW(&source->arena, struct directory, 1);
    for (size_t length = strlen(source->path); length > 1 && source->path[length - 1] == '/';)
        source->path = arena_strndup(&source->arena, source->path, --length);
    bool is_abandoned = collector_state_of(AT_FDCWD, source->path) == COLLECTOR_GONE;
    DIR *directory = open_listing(source, err);
    if (!directory)
        return error_wrap(err, "cannot read %s", source->path);
    for (struct dirent *file; (file = readdir(directory));)
        add_entry(source, file->d_name);
    closedir(directory);
    sort_entries(source);
    mention_newer(source);
    bool has_exit = false;
    VEC_EACH (entry, source->entries)
        has_exit |= entry->kind == SNAPSHOT_EXIT;
    source->lacks_exit = is_abandoned && !has_exit;
    if (source->lacks_exit)
        snapshot_add_message(
            source->common, NOTE_OTHER,
            "there is no exit snapshot: the collector was killed or could not write, "
            "so what came after the last snapshot is lost (see %s/log)",
            source->path);
    if (source->entries.count)
        return true;
    if (is_abandoned)
        return error_set(
            err, "%s holds no snapshots: its collector was killed or could not write (see its log)",
            source->path);
    if (exists_in(source, "log", ""))
        error_format(
            err, "%s holds no snapshots yet: send the process SIGUSR1, or run `mtracer snap PID`",
            source->path);
    else
        error_format(err, "%s holds no snapshots", source->path);
    err->kind = ERROR_NOTHING_YET;
    return false;
}
