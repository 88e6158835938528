#include "sources/source_kinds.h"

#include "base/files.h"
#include "base/text.h"
#include "formats/snap.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A snapshot may be named without its suffix. */
static bool find_path(const char *path, char found[PATH_MAX], struct stat *status) {
    static const char *const suffixes[] = {"", ".snap", ".massif"};
    int cause = 0;
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        snprintf(found, PATH_MAX, "%s%s", path, suffixes[i]);
        if (!strcmp(path, "-") ? !fstat(STDIN_FILENO, status) : !stat(found, status))
            return true;
        cause = cause ? cause : errno;
    }
    errno = cause;
    return false;
}

bool source_exists(const char *path) {
    char found[PATH_MAX];
    struct stat status;
    return find_path(path, found, &status);
}

static bool file_is_inspection(const char *folder, const char *name) {
    const char *suffix = strrchr(name, '.');
    if (!text_same(suffix, ".snap") && !text_same(suffix, ".massif"))
        return false;
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%.*s.snap", folder, (int)(suffix - name), name);
    struct snapshot *head = directory_load((struct place){path}, true, &(struct error){0});
    bool is_one = head && snapshot_is_inspection(head);
    snapshot_free(head);
    return is_one;
}

static bool directory_is_inspection(const char *path) {
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    const struct dirent *file = NULL;
    if (faccessat(dirfd(folder), "log", F_OK, 0)) /* a collector's has one */
        while ((file = readdir(folder)) && !text_ends(file->d_name, ".snap"))
            continue;
    bool is_one = file && file_is_inspection(path, file->d_name);
    closedir(folder);
    return is_one;
}

bool source_is_inspection(const char *path) {
    char found[PATH_MAX];
    struct stat status;
    if (!find_path(path, found, &status))
        return false;
    if (!S_ISDIR(status.st_mode))
        return S_ISREG(status.st_mode) && file_is_inspection(*found == '/' ? "" : ".", found);
    /* A folder with one directory stands for that directory. */
    struct arena scratch = {0};
    struct place_list inner = directory_list_inner(&scratch, found);
    bool is_one =
        inner.count <= 1 && directory_is_inspection(inner.count ? inner.items[0].path : found);
    VEC_FREE(inner);
    arena_release(&scratch);
    return is_one;
}

bool source_has_label(const char *path, const char *label) {
    struct source *source = file_is_folder(path)
                                ? source_open(path, &(struct source_needs){0}, &(struct error){0})
                                : NULL;
    bool has = false;
    for (size_t i = 0; source && i < source->entries.count; i++)
        has |= text_same(source->entries.items[i].label, label);
    source_close(source);
    return has;
}

struct source_entry source_entry_for(struct source *source, const struct snapshot *snapshot) {
    bool has_whole_heap = snapshot_knows(snapshot, FACT_WHOLE_HEAP_BYTES);
    const char *name = snapshot->texts[TEXT_NAME];
    return (struct source_entry){
        .name = arena_strdup(&source->arena, name ? name : "0"),
        .kind = name ? snapshot->kind : SNAPSHOT_NUMBERED,
        .label = arena_strdup(&source->arena, snapshot->texts[TEXT_LABEL]),
        .time = (double)(snapshot->facts[FACT_TIME_MS] + snapshot->facts[FACT_DUMPED_UNIX_MS]),
        .is_of_core = snapshot_knows(snapshot, FACT_DUMPED_UNIX_MS),
        .live_bytes = snapshot->totals[LIVE_BYTES],
        .rss_bytes =
            snapshot_knows(snapshot, FACT_RSS_BYTES) ? snapshot->facts[FACT_RSS_BYTES] : -1,
        .trigger = arena_strdup(&source->arena, snapshot->texts[TEXT_TRIGGER]),
        .has_tree = snapshot->has_tree,
        .has_scan = has_whole_heap || snapshot_has(snapshot, UNREACHABLE_BYTES),
        .has_holders = has_whole_heap || snapshot_knows(snapshot, FACT_HOLDER_COUNT),
        .is_peak = snapshot->kind == SNAPSHOT_PEAK,
    };
}

void source_describe_by(struct source *source, const struct snapshot *snapshot) {
    source->common->warnings.count = 0;
    source->common->texts[TEXT_COMMAND] =
        snapshot_intern(source->common, snapshot->texts[TEXT_COMMAND]);
    VEC_EACH (warning, snapshot->warnings)
        VEC_PUSH(source->common->warnings,
                 (struct message){warning->kind, snapshot_intern(source->common, warning->text)});
}

bool source_entry_is_gone(const struct source_entry *entry) {
    return entry->file && access(entry->file, F_OK) && errno == ENOENT;
}

static bool visit_series(struct source *source, const struct source_needs *needs,
                         struct error *err) {
    VEC_EACH (entry, source->entries) {
        if (entry->kind != SNAPSHOT_NUMBERED && source->kind != SOURCE_SNAP)
            continue;
        struct family_members members;
        struct snapshot *snapshot = source_load(source, entry, &members, err);
        if (!snapshot && !source_entry_is_gone(entry))
            return false;
        if (snapshot)
            needs->visit(needs->context, entry, snapshot, &members);
    }
    return true;
}

static struct source *source_new(struct place place) {
    struct source *source = must_calloc(1, sizeof *source);
    source->path = arena_strdup(&source->arena, place.path);
    source->pin = place.pin;
    source->time_unit = "ms";
    source->common = snapshot_new();
    return source;
}

struct source *source_open_directory(struct place directory, struct error *err) {
    struct source *source = source_new(directory);
    if (directory_list(source, err))
        return source;
    source_close(source);
    return NULL;
}

/* What a collector names is its own directory, whatever it has put there. */
static void add_directories(struct source *source, struct place folder, struct place_list *all) {
    struct place_list inner = {0};
    if (!folder.pin.is_peers)
        inner = directory_list_inner(&source->arena, folder.path);
    VEC_EACH (directory, inner)
        VEC_PUSH(*all, *directory);
    if (!inner.count)
        VEC_PUSH(*all, folder);
    else if (!access(arena_printf(&source->arena, "%s/" PRUNED_MARK, folder.path), F_OK))
        source->folder.was_pruned = true;
    VEC_FREE(inner);
}

/* Globs may overlap. */
static void drop_repeats(struct place_list *all) {
    struct arena scratch = {0};
    struct names seen = {0};
    size_t kept = 0;
    VEC_EACH (place, *all) {
        char real[PATH_MAX];
        if (names_id(&seen, &scratch, realpath(place->path, real) ? real : place->path) == kept)
            all->items[kept++] = *place;
    }
    all->count = kept;
    names_release(&seen);
    arena_release(&scratch);
}

/* A scan is of one process. If only one has any, that one is meant. */
static void keep_the_scanned(struct place_list *all) {
    const struct place *found = NULL;
    VEC_EACH (place, *all) {
        struct source *own = source_open_directory(*place, &(struct error){0});
        bool has_scan = false;
        for (size_t i = 0; own && i < own->entries.count; i++)
            has_scan |= own->entries.items[i].has_scan;
        source_close(own);
        if (has_scan && found)
            return;
        found = has_scan ? place : found;
    }
    if (found) {
        all->items[0] = *found;
        all->count = 1;
    }
}

static bool list_folder(struct source *source, const struct source_needs *needs,
                        struct error *err) {
    struct place_list all = {0};
    add_directories(source, (struct place){source->path, source->pin}, &all);
    for (size_t i = 0; i < needs->other_count; i++)
        add_directories(
            source,
            (struct place){needs->others[i], needs->pins ? needs->pins[i + 1] : (struct pin){0}},
            &all);
    drop_repeats(&all);
    size_t whole_count = all.count;
    if (all.count > 1 && (needs->wishes.scan || needs->wishes.holders))
        keep_the_scanned(&all);
    if (all.count < whole_count)
        source->folder.only_scanned = true;
    bool ok;
    if (all.count != 1) {
        ok = family_list(source, all.items, all.count, err);
    } else {
        source->folder.is_family_of_one = all.items[0].path != source->path;
        source->path = all.items[0].path;
        source->pin = all.items[0].pin;
        ok = directory_list(source, err);
    }
    VEC_FREE(all);
    return ok;
}

enum path_kind { PATH_OF_FOLDER, PATH_OF_NAMED_FILE, PATH_OF_FOUND_FILE };

/* Closes the source if it cannot be read. */
static struct source *read_source(struct source *source, enum path_kind kind,
                                  const struct source_needs *needs, struct error *err) {
    source->wishes = needs->wishes;
    source->wishes.asides = needs->visit;
    bool ok;
    if (kind == PATH_OF_FOLDER)
        ok = list_folder(source, needs, err);
    else
        ok = stream_read(source, kind == PATH_OF_FOUND_FILE, needs, err);
    for (size_t i = source->entries.count; ok && i--;) /* cores count from the first of them */
        source->entries.items[i].time -=
            source->entries.items[i].is_of_core ? source->entries.items[0].time : 0;
    if (ok && needs->visit && source->kind != SOURCE_STREAM)
        ok = visit_series(source, needs, err);
    if (ok)
        return source;
    source_close(source);
    return NULL;
}

struct source *source_open_found(struct place file, const struct source_needs *needs,
                                 struct error *err) {
    return read_source(source_new(file), PATH_OF_FOUND_FILE, needs, err);
}

struct source *source_open(const char *path, const struct source_needs *needs, struct error *err) {
    char found[PATH_MAX];
    struct stat status;
    if (!find_path(path, found, &status)) {
        error_format_errno(err, "cannot read %s", path);
        return NULL;
    }
    struct source *source =
        source_new((struct place){found, needs->pins ? *needs->pins : (struct pin){0}});
    if (S_ISDIR(status.st_mode))
        return read_source(source, PATH_OF_FOLDER, needs, err);
    bool is_found = source->pin.inode || strcmp(found, path) != 0;
    return read_source(source, is_found ? PATH_OF_FOUND_FILE : PATH_OF_NAMED_FILE, needs, err);
}

void source_close(struct source *source) {
    if (!source)
        return;
    if (source->reader)
        source->reader->release(source);
    VEC_EACH (entry, source->entries) {
        snapshot_free(entry->unsaved);
        members_release(&entry->unsaved_members);
    }
    VEC_FREE(source->entries);
    snapshot_free(source->common);
    arena_release(&source->arena);
    free(source);
}

void source_measure(struct source *source) {
    VEC_EACH (entry, source->entries) {
        if (source->kind != SOURCE_FAMILY || entry->kind == SNAPSHOT_LIVE)
            continue;
        struct family_members members = {0};
        struct snapshot *sum = source->reader->load(source, entry, &members, &(struct error){0});
        entry->live_bytes = sum->totals[LIVE_BYTES];
        source->common->texts[TEXT_COMMAND] =
            snapshot_intern(source->common, sum->texts[TEXT_COMMAND]);
        VEC_EACH (warning, sum->warnings)
            if (!message_find(&source->common->warnings, warning->kind))
                snapshot_add_message(source->common, warning->kind, "%s", warning->text);
        members_release(&members);
        snapshot_free(sum);
    }
}

struct source *source_add_present(struct source *source, const char *name,
                                  struct snapshot *snapshot, struct family_members *members) {
    source = source ? source : source_new((struct place){"running"});
    if (source->kind == SOURCE_FAMILY) {
        if (source->entries.items[source->entries.count - 1].kind != SNAPSHOT_LIVE)
            source->entries.count--; /* the present replaces the sum of each process's latest */
        int64_t shift_ms = snapshot->facts[FACT_STARTED_UNIX_MS] - family_origin_unix_ms(source);
        snapshot->facts[FACT_TIME_MS] += shift_ms;
        VEC_EACH (member, members->list) {
            member->forked_ms += shift_ms;
            member->time_ms += shift_ms;
        }
    }
    struct source_entry entry = source_entry_for(source, snapshot);
    entry.position = source->entries.count;
    entry.name = arena_strdup(&source->arena, name);
    entry.unsaved = snapshot;
    entry.unsaved_members = *members;
    VEC_PUSH(source->entries, entry);
    source->common->texts[TEXT_COMMAND] =
        snapshot_intern(source->common, snapshot->texts[TEXT_COMMAND]);
    return source;
}

bool source_name_matches(const char *name, const char *selector) {
    bool numeric = snapshot_kind_of(selector) == SNAPSHOT_NUMBERED &&
                   snapshot_kind_of(name) == SNAPSHOT_NUMBERED;
    return numeric ? !strcmp(name + strspn(name, "0"), selector + strspn(selector, "0"))
                   : !strcmp(name, selector);
}

/* Adds the names of the snapshots that have trees to the message. */
static void *offer_choices(const struct source *source, struct error *err) {
    enum { AT_EACH_END = 40 };
    size_t count = 0, seen = 0;
    VEC_EACH (entry, source->entries)
        count += entry->has_tree;
    struct buffer names = {0};
    VEC_EACH (entry, source->entries) {
        if (!entry->has_tree)
            continue;
        const char *remark =
            entry->is_peak && entry->kind == SNAPSHOT_NUMBERED ? "peak" : entry->label;
        if (++seen <= AT_EACH_END || count - seen < AT_EACH_END)
            buffer_printf(&names, remark ? "%s%s (%s)" : "%s%s", seen > 1 ? ", " : "", entry->name,
                          remark);
        else if (seen == AT_EACH_END + 1)
            buffer_add_text(&names, ", ...");
    }
    struct error problem = *err;
    error_format(err, "%s; %s%s", problem.text,
                 !count                          ? "none of its snapshots has a tree"
                 : source->kind == SOURCE_STREAM ? "those with a tree are "
                                                 : "it has ",
                 buffer_text(&names));
    VEC_FREE(names);
    return NULL;
}

/* Of a directory, the peak is a last resort: it repeats a moment that is past. */
static const struct source_entry *last_before(const struct source *source,
                                              const struct source_entry *end, bool series_only) {
    const struct source_entry *peak = NULL;
    while (end-- != source->entries.items) {
        if (source->wishes.holders && !end->has_holders)
            continue;
        if (end->has_tree && (end->kind == SNAPSHOT_NUMBERED || (!series_only && !end->is_peak)))
            return end;
        peak = end->has_tree && !series_only ? end : peak;
    }
    return peak;
}

static const struct source_entry *find(const struct source *source, const char *selector) {
    const struct source_entry *found = NULL, *end = source->entries.items + source->entries.count;
    bool wants_peak = snapshot_kind_of(selector) == SNAPSHOT_PEAK;
    VEC_EACH (entry, source->entries)
        if (source_name_matches(entry->name, selector) || (entry->is_peak && wants_peak))
            found = entry;
    if (!found && wants_peak)
        return source->largest;
    if (!found && !strcmp(selector, "last"))
        return last_before(source, end, false);
    while (!found && end-- != source->entries.items)
        found = text_same(end->label, selector) ? end : NULL;
    return found;
}

const struct source_entry *source_select(const struct source *source, const char *selector,
                                         struct error *err) {
    const struct source_entry *end = source->entries.items + source->entries.count;
    const struct source_entry *found =
        selector ? find(source, selector) : last_before(source, end, false);
    if (!selector)
        return found ? found : end - 1;
    if (found && found->has_tree)
        return found;
    if (found)
        error_format(err, "snapshot %s of %s has no tree, only a total of %s", found->name,
                     source->path, text_bytes(found->live_bytes, false).text);
    else
        error_format(err, "%s has no snapshot %s", source->path, selector);
    return offer_choices(source, err);
}

bool source_select_pair(const struct source *source, const struct source_entry *pair[2],
                        struct error *err) {
    for (int series_only = 1; series_only >= 0; series_only--) {
        pair[1] = last_before(source, source->entries.items + source->entries.count, series_only);
        pair[0] = pair[1] ? last_before(source, pair[1], series_only) : NULL;
        if (pair[0])
            return true;
    }
    if (source->wishes.holders)
        return error_set(
            err,
            "%s has fewer than two snapshots with a scan: run `mtracer holders PID` now "
            "and later, or trace with MTRACE_SCAN=1",
            source->path);
    error_format(err, "%s has fewer than two snapshots to compare", source->path);
    return offer_choices(source, err);
}

void source_warn_of_lost_end(const struct source *source, struct snapshot *snapshot) {
    if (source->lacks_exit)
        snapshot_add_message(snapshot, WARNING_NO_EXIT,
                             "incomplete: the record stops before the process did");
}

static void add_caveats(const struct source *source, const struct source_entry *entry,
                        struct snapshot *snapshot) {
    if (source->folder.only_scanned)
        snapshot_add_message(snapshot, WARNING_MISSING_MEMBER,
                             "incomplete: this is only %s, as no other process has a scan",
                             source->path);
    if (source->folder
            .was_pruned) /* of the figures at the end, only the sum over all lives lacks them */
        snapshot_add_message(
            snapshot,
            entry->kind == SNAPSHOT_NUMBERED || entry->kind == SNAPSHOT_LIVE
                ? NOTE_OTHER
                : WARNING_MISSING_MEMBER,
            "MTRACE_DISK has removed some ended processes, which are in no figure");
    VEC_EACH (note, source->common->notes)
        snapshot_add_message(snapshot, note->kind, "%s", note->text);
    if (entry->kind != SNAPSHOT_NUMBERED)
        source_warn_of_lost_end(source, snapshot);
}

static struct snapshot *take(struct source *source, const struct source_entry *entry,
                             struct family_members *members, struct error *err) {
    if (!entry->unsaved)
        return source->reader->load(source, entry, members, err);
    struct source_entry *own = &source->entries.items[entry->position];
    struct snapshot *snapshot = own->unsaved;
    *members = own->unsaved_members;
    own->unsaved = NULL;
    own->unsaved_members = (struct family_members){0};
    return snapshot;
}

struct snapshot *source_load(struct source *source, const struct source_entry *entry,
                             struct family_members *members, struct error *err) {
    struct family_members found = {0};
    struct snapshot *snapshot = take(source, entry, &found, err);
    if (snapshot && source->wishes.scan) {
        snapshot = snap_take_whole_heap(snapshot, err);
        if (!snapshot)
            error_prefix(err, "cannot read %s", entry->file ? entry->file : source->path);
    }
    if (snapshot && source->folder.is_family_of_one && !found.list.count)
        family_of_one(&found, snapshot, source->path);
    if (snapshot)
        add_caveats(source, entry, snapshot);
    if (!snapshot || !members)
        members_release(&found);
    if (members)
        *members = found;
    return snapshot;
}
