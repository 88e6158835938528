/* Finds what a path names, and hands it to the reader of its kind. */
#include "sources/source_kinds.h"

#include "base/files.h"
#include "base/text.h"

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
    bool is_stdin = !strcmp(path, "-");
    int cause = 0; /* of the first failure, which is about the name as it was given */
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        snprintf(found, PATH_MAX, "%s%s", path, suffixes[i]);
        if (is_stdin && !fstat(STDIN_FILENO, status))
            return true;
        if (!is_stdin && !stat(found, status))
            return true;
        if (!cause)
            cause = errno;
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

static const char *next_snap_file(DIR *folder) {
    for (const struct dirent *file; (file = readdir(folder));)
        if (text_ends(file->d_name, ".snap"))
            return file->d_name;
    return NULL;
}

static bool directory_is_inspection(const char *path) {
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    bool is_collectors = !faccessat(dirfd(folder), "log", F_OK, 0);
    const char *name = NULL;
    if (!is_collectors)
        name = next_snap_file(folder);
    bool is_one = name && file_is_inspection(path, name);
    closedir(folder);
    return is_one;
}

struct program {
    struct directory_process process;
    size_t numbered; /* of its snapshots */
};

/* Its pid is 0 if the directory cannot be read. */
static struct program program_in(struct place directory) {
    struct program program = {0};
    struct source *own = source_open_directory(directory, &(struct error){0});
    if (!own)
        return program;
    program.process = directory_process_of(own);
    VEC_EACH (entry, own->entries)
        program.numbered += entry->kind == SNAPSHOT_NUMBERED;
    source_close(own);
    return program;
}

/* If all are of one process, whose wrappers only led up to its last program, that one is meant.
 * Returns how many numbered snapshots are left out. */
static size_t skip_wrappers(struct place_list *all) {
    const struct place *last = NULL;
    size_t of_last = 0, of_wrappers = 0;
    int64_t pid = 0;
    if (all->count < 2)
        return 0;
    VEC_EACH (place, *all) {
        struct program program = program_in(*place);
        bool is_wrapper = program.process.ending == ENDING_EXEC;
        if (!program.process.pid || (pid && program.process.pid != pid) || (last && !is_wrapper))
            return 0;
        pid = program.process.pid;
        if (is_wrapper) {
            of_wrappers += program.numbered;
        } else {
            last = place;
            of_last = program.numbered;
        }
    }
    if (!last || (of_wrappers && of_wrappers >= of_last))
        return 0;
    all->items[0] = *last;
    all->count = 1;
    return of_wrappers;
}

static size_t count_processes(const char *path, char first[PATH_MAX]) {
    struct arena scratch = {0};
    struct place_list inner = {0};
    if (file_is_folder(path))
        inner = directory_list_inner(&scratch, path);
    skip_wrappers(&inner);
    snprintf(first, PATH_MAX, "%s", inner.count ? inner.items[0].path : path);
    size_t count = inner.count ? inner.count : 1;
    VEC_FREE(inner);
    arena_release(&scratch);
    return count;
}

bool source_of_one_process(const char *path, char found[PATH_MAX], struct error *err) {
    size_t count = count_processes(path, found);
    if (count > 1)
        return error_set(err, "%s has the directories of %zu processes: name one, such as %s", path,
                         count, found);
    return true;
}

bool source_is_inspection(const char *path) {
    char found[PATH_MAX];
    struct stat status;
    if (!find_path(path, found, &status))
        return false;
    if (!S_ISDIR(status.st_mode))
        return S_ISREG(status.st_mode) && file_is_inspection(*found == '/' ? "" : ".", found);
    char directory[PATH_MAX];
    return count_processes(found, directory) == 1 && directory_is_inspection(directory);
}

bool source_has_label(const char *path, const char *label) {
    if (!file_is_folder(path))
        return false;
    struct source *source = source_open(path, &(struct source_needs){0}, &(struct error){0});
    bool has = false;
    for (size_t i = 0; source && i < source->entries.count; i++)
        has |= text_same(source->entries.items[i].label, label);
    source_close(source);
    return has;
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
        const char *path = text_or(realpath(place->path, real), place->path);
        bool is_new = names_id(&seen, &scratch, path) == kept;
        if (is_new)
            all->items[kept++] = *place;
    }
    all->count = kept;
    names_release(&seen);
    arena_release(&scratch);
}

static bool has_a_scan(struct place directory) {
    struct source *own = source_open_directory(directory, &(struct error){0});
    bool has_scan = false;
    for (size_t i = 0; own && i < own->entries.count; i++)
        has_scan |= own->entries.items[i].has_scan;
    source_close(own);
    return has_scan;
}

/* A scan is of one process. If only one has any, that one is meant. */
static void keep_the_scanned(struct place_list *all) {
    const struct place *found = NULL;
    VEC_EACH (place, *all) {
        if (!has_a_scan(*place))
            continue;
        if (found)
            return;
        found = place;
    }
    if (found) {
        all->items[0] = *found;
        all->count = 1;
    }
}

/* Operand 0 is the path that is opened, and the `others` follow it. */
static struct pin pin_of_operand(const struct source_needs *needs, size_t operand) {
    if (!needs->pins)
        return (struct pin){0};
    return needs->pins[operand];
}

static bool list_folder(struct source *source, const struct source_needs *needs,
                        struct error *err) {
    struct place_list all = {0};
    add_directories(source, (struct place){source->path, source->pin}, &all);
    for (size_t i = 0; i < needs->other_count; i++)
        add_directories(source, (struct place){needs->others[i], pin_of_operand(needs, i + 1)},
                        &all);
    drop_repeats(&all);
    if (!needs->other_count && skip_wrappers(&all))
        snapshot_add_message(source->common, NOTE_OTHER,
                             "what the process was before its last exec is left out; the "
                             "directories beside this one have that");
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

/* A core has only a date, so its time counts from that of the first entry. */
static void make_core_times_relative(struct source *source) {
    if (!source->entries.count)
        return;
    double origin = source->entries.items[0].time;
    VEC_EACH (entry, source->entries)
        if (entry->is_of_core)
            entry->time -= origin;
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
    if (ok)
        make_core_times_relative(source);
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
    struct source *source = source_new((struct place){found, pin_of_operand(needs, 0)});
    if (S_ISDIR(status.st_mode))
        return read_source(source, PATH_OF_FOLDER, needs, err);
    bool is_found = source->pin.inode || strcmp(found, path) != 0;
    return read_source(source, is_found ? PATH_OF_FOUND_FILE : PATH_OF_NAMED_FILE, needs, err);
}

struct source *source_add_present(struct source *source, const char *name,
                                  struct snapshot *snapshot, struct family_members *members) {
    if (!source)
        source = source_new((struct place){"running"});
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
    while (source->entries.count &&
           source->entries.items[source->entries.count - 1].time > entry.time &&
           !source->entries.items[source->entries.count - 1].unsaved)
        source->entries.count--; /* saved since the present was read */
    entry.position = source->entries.count;
    entry.name = arena_strdup(&source->arena, name);
    entry.unsaved = snapshot;
    entry.unsaved_members = *members;
    VEC_PUSH(source->entries, entry);
    source->common->texts[TEXT_COMMAND] =
        snapshot_intern(source->common, snapshot->texts[TEXT_COMMAND]);
    return source;
}
