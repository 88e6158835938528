/* What goes, in order, until enough has gone:
 *
 * 1. The .massif files of automatic snapshots, the oldest first. They are many times as large as
 * the .snap files, from which `export` can make them again.
 * 2. Automatic snapshots, and the directories of ended processes that have no requested snapshot.
 *    The kind that takes more room gives more, so neither crowds the other out. Directories go
 *    by age. Snapshots are thinned to one in each step of a grid of time, which is the same for all
 *    processes, so that they keep the same moments.
 * 3. The automatic snapshots that thinning spares: each process's first, and its last but one.
 * 4. By age: requested snapshots, and the other ended directories.
 *
 * A running process always keeps its latest numbered snapshot, and the files that it rewrites. */
#include "collector/output/pruning.h"

#include "base/arena.h"
#include "base/files.h"
#include "base/text.h"
#include "collector/output/file_names.h"
#include "formats/event_codec.h"
#include "sources/collector_state.h"
#include "sources/source.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

struct numbered {
    uint32_t number;
    int64_t bytes;        /* 0 once it is removed */
    int64_t massif_bytes; /* of those */
    int64_t time_ms;
    bool is_requested;
};

struct directory {
    const char *name;
    int64_t bytes;   /* 0 once it is removed */
    int64_t time_ms; /* of its latest file */
    bool has_ended, has_requested;
    VEC(struct numbered) snapshots;
};

struct survey {
    int fd;
    struct disk_use use;
    VEC(struct directory) directories; /* the oldest first */
    struct arena arena;
};

static DIR *open_if_bounded(int folder_fd, const char *name) {
    int fd = openat(folder_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    DIR *files = NULL;
    if (fd >= 0 && !fstat(fd, &status) && status.st_uid == geteuid() &&
        file_names_is_bounded(fd, name))
        files = fdopendir(fd);
    if (!files)
        close(fd);
    return files;
}

static int by_number(const void *left, const void *right) {
    return ORDER(((const struct numbered *)left)->number, ((const struct numbered *)right)->number);
}

/* Makes one item of each snapshot's files. */
static void join_files(struct directory *directory) {
    VEC_SORT(directory->snapshots, by_number);
    size_t count = 0;
    VEC_EACH (file, directory->snapshots) {
        if (count && directory->snapshots.items[count - 1].number == file->number) {
            struct numbered *joined = &directory->snapshots.items[count - 1];
            joined->bytes += file->bytes;
            joined->massif_bytes += file->massif_bytes;
            joined->is_requested |= file->is_requested;
        } else {
            directory->snapshots.items[count++] = *file;
        }
        directory->has_requested |= file->is_requested;
    }
    directory->snapshots.count = count;
}

static void add_directory(struct survey *survey, const char *name) {
    DIR *files = open_if_bounded(survey->fd, name);
    if (!files)
        return;
    struct directory directory = {.name = arena_strdup(&survey->arena, name),
                                  .bytes = disk_bytes_for(1),
                                  .has_ended =
                                      collector_state_of(dirfd(files), ".") == COLLECTOR_GONE};
    struct stat status;
    for (const struct dirent *file; (file = readdir(files));) {
        if (!file_names_is_ours(file->d_name) ||
            fstatat(dirfd(files), file->d_name, &status, AT_SYMLINK_NOFOLLOW))
            continue;
        struct numbered found = {
            .number = (uint32_t)strtoul(file->d_name + (*file->d_name == '.'), NULL, 10),
            .bytes = disk_bytes_for(status.st_size),
            .time_ms = file_modified_ns(&status) / 1000000,
            .is_requested = text_ends(file->d_name, REQUESTED_SUFFIX)};
        if (text_ends(file->d_name, ".massif"))
            found.massif_bytes = found.bytes;
        directory.bytes += found.bytes;
        directory.time_ms = MAX(directory.time_ms, found.time_ms);
        if (!directory.has_ended && !strcmp(file->d_name, EVENT_LOG_FILE))
            survey->use.event_bytes += found.bytes;
        if (found.number && !text_ends(file->d_name, ".tmp"))
            VEC_PUSH(directory.snapshots, found);
    }
    closedir(files);
    join_files(&directory);
    survey->use.bytes += directory.bytes;
    VEC_PUSH(survey->directories, directory);
}

static void remove_snapshot(struct survey *survey, struct directory *directory,
                            struct numbered *snapshot) {
    DIR *files = open_if_bounded(survey->fd, directory->name);
    if (files) {
        file_names_remove_snapshot(dirfd(files), snapshot->number);
        closedir(files);
    }
    survey->use.bytes -= snapshot->bytes;
    directory->bytes -= snapshot->bytes;
    snapshot->bytes = 0;
}

static void remove_directory(struct survey *survey, struct directory *directory) {
    DIR *files = open_if_bounded(survey->fd, directory->name);
    if (files) {
        file_make_empty(survey->fd, PRUNED_MARK);
        for (const struct dirent *file; (file = readdir(files));)
            if (file_names_is_ours(file->d_name))
                unlinkat(dirfd(files), file->d_name, 0);
        closedir(files);
        unlinkat(survey->fd, directory->name, AT_REMOVEDIR);
    }
    survey->use.bytes -= directory->bytes;
    directory->bytes = 0;
    directory->snapshots.count = 0;
}

static bool can_be_thinned(const struct directory *directory, size_t at) {
    return at && at + 2 < directory->snapshots.count &&
           !directory->snapshots.items[at].is_requested;
}

/* Up to `end_ms`, keeps only the first in each step. False if a coarser grid would remove no more.
 */
static bool thin(struct survey *survey, struct directory *directory, int64_t step_ms,
                 int64_t end_ms) {
    struct numbered *all = directory->snapshots.items;
    bool has_more = false;
    for (size_t at = 1, kept = 0; at < directory->snapshots.count; at++) {
        if (!all[at].bytes || !can_be_thinned(directory, at))
            continue;
        if (all[at].time_ms <= end_ms && all[at].time_ms / step_ms == all[kept].time_ms / step_ms) {
            remove_snapshot(survey, directory, &all[at]);
        } else {
            has_more = true;
            kept = at;
        }
    }
    return has_more;
}

/* Each grid is applied a stretch at a time, from the oldest on, so that little more goes than must.
 */
static void thin_all(struct survey *survey, int64_t target_bytes) {
    enum { STRETCHES = 8 };
    int64_t first_ms = INT64_MAX, last_ms = 0;
    VEC_EACH (directory, survey->directories) {
        VEC_EACH (snapshot, directory->snapshots) {
            first_ms = MIN(first_ms, snapshot->time_ms);
            last_ms = MAX(last_ms, snapshot->time_ms);
        }
    }
    bool has_more = first_ms <= last_ms;
    for (int64_t step_ms = 1; has_more && step_ms < INT64_MAX / 2; step_ms *= 2) {
        has_more = false;
        for (int64_t left = STRETCHES; left-- && survey->use.bytes > target_bytes;)
            VEC_EACH (directory, survey->directories)
                has_more |= thin(survey, directory, step_ms,
                                 last_ms - (last_ms - first_ms) / STRETCHES * left);
    }
}

static bool goes_early(const struct directory *directory) {
    return directory->has_ended && !directory->has_requested;
}

static void remove_automatic_and_ended(struct survey *survey, int64_t target_bytes) {
    int64_t automatic_bytes = 0, ended_bytes = 0;
    VEC_EACH (directory, survey->directories) {
        int64_t bytes = 0;
        for (size_t at = 0; at < directory->snapshots.count; at++)
            if (can_be_thinned(directory, at))
                bytes += directory->snapshots.items[at].bytes;
        automatic_bytes += bytes;
        if (goes_early(directory))
            ended_bytes += directory->bytes - bytes;
    }
    int64_t excess = survey->use.bytes - target_bytes;
    int64_t share = (excess + automatic_bytes - ended_bytes) / 2;
    thin_all(survey, survey->use.bytes - MIN(share, excess));
    VEC_EACH (directory, survey->directories)
        if (goes_early(directory) && survey->use.bytes > target_bytes)
            remove_directory(survey, directory);
    thin_all(survey, target_bytes);
}

struct remainder {
    bool is_requested;
    int64_t time_ms;
    struct directory *directory;
    struct numbered *snapshot; /* NULL for the whole directory */
};

static int least_wanted_first(const void *left, const void *right) {
    const struct remainder *a = left, *b = right;
    if (a->is_requested != b->is_requested)
        return ORDER(a->is_requested, b->is_requested);
    if (a->time_ms != b->time_ms)
        return ORDER(a->time_ms, b->time_ms);
    return ORDER(!a->snapshot, !b->snapshot);
}

struct remainders {
    struct remainder *items;
    size_t count, capacity;
};

/* The least wanted first, so a directory comes after its snapshots. */
static struct remainders list_remainders(struct survey *survey) {
    struct remainders all = {0};
    VEC_EACH (directory, survey->directories) {
        if (directory->has_ended && directory->bytes)
            VEC_PUSH(all, (struct remainder){.is_requested = true,
                                             .time_ms = directory->time_ms,
                                             .directory = directory});
        for (size_t at = 0; at + 1 < directory->snapshots.count; at++) {
            struct numbered *snapshot = &directory->snapshots.items[at];
            if (snapshot->bytes)
                VEC_PUSH(all, (struct remainder){.is_requested = snapshot->is_requested,
                                                 .time_ms = snapshot->time_ms,
                                                 .directory = directory,
                                                 .snapshot = snapshot});
        }
    }
    VEC_SORT(all, least_wanted_first);
    return all;
}

static void remove_massif_files(struct survey *survey, int64_t target_bytes) {
    struct remainders all = list_remainders(survey);
    for (size_t i = 0; i < all.count && survey->use.bytes > target_bytes; i++) {
        struct directory *directory = all.items[i].directory;
        struct numbered *snapshot = all.items[i].snapshot;
        if (all.items[i].is_requested || !snapshot->massif_bytes)
            continue;
        DIR *files = open_if_bounded(survey->fd, directory->name);
        if (files) {
            file_names_remove_massif(dirfd(files), snapshot->number);
            closedir(files);
        }
        survey->use.bytes -= snapshot->massif_bytes;
        directory->bytes -= snapshot->massif_bytes;
        snapshot->bytes -= snapshot->massif_bytes;
    }
    VEC_FREE(all);
}

static void remove_the_rest(struct survey *survey, int64_t target_bytes) {
    struct remainders all = list_remainders(survey);
    for (size_t i = 0; i < all.count && survey->use.bytes > target_bytes; i++) {
        if (all.items[i].snapshot)
            remove_snapshot(survey, all.items[i].directory, all.items[i].snapshot);
        else
            remove_directory(survey, all.items[i].directory);
    }
    VEC_FREE(all);
}

static int oldest_first(const void *left, const void *right) {
    return ORDER(((const struct directory *)left)->time_ms,
                 ((const struct directory *)right)->time_ms);
}

static void add_directories(struct survey *survey) {
    int fd = openat(survey->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return;
    DIR *folder = fdopendir(fd);
    if (!folder) {
        close(fd);
        return;
    }
    for (const struct dirent *file; (file = readdir(folder));)
        if (text_starts(file->d_name, "mtrace."))
            add_directory(survey, file->d_name);
    closedir(folder);
}

struct disk_use pruning_reduce_to(int folder_fd, int64_t target_bytes, int64_t limit_bytes) {
    struct survey survey = {.fd = folder_fd};
    add_directories(&survey);
    VEC_SORT(survey.directories, oldest_first);
    remove_massif_files(&survey, target_bytes);
    remove_automatic_and_ended(&survey, target_bytes);
    remove_the_rest(&survey, limit_bytes);
    VEC_EACH (directory, survey.directories)
        VEC_FREE(directory->snapshots);
    VEC_FREE(survey.directories);
    arena_release(&survey.arena);
    return survey.use;
}
