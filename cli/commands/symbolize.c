/* mtracer symbolize: gives a source's snapshots the names that debug files now provide. Each file
 * is replaced whole or not at all. */
#include "base/files.h"
#include "base/text.h"
#include "cli/args/search_options.h"
#include "cli/args/share.h"
#include "formats/massif_write.h"
#include "formats/snap.h"
#include "sources/source.h"
#include "symbols/renamer.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

struct symbolizer {
    struct source *source;
    struct confined renamer;
    uint32_t mode;
    struct arena *home;
    size_t changed;
};

/* It frees the contents. No link is followed, as the directory may be another user's. */
static bool replace(const struct symbolizer *symbolizer, const char *path, struct buffer *contents,
                    struct error *err) {
    int fd = place_open_folder_of((struct place){path, symbolizer->source->pin}, err);
    bool ok = fd >= 0 && file_replace(fd, text_basename(path), contents, FILE_AS_BEFORE, err);
    if (ok && symbolizer->mode != FILE_PRIVATE && symbolizer->source->kind != SOURCE_DIRECTORY)
        fchmodat(fd, text_basename(path), symbolizer->mode, AT_SYMLINK_NOFOLLOW);
    if (fd >= 0)
        close(fd);
    VEC_FREE(*contents);
    if (!ok)
        return error_wrap(err, "%s", path);
    return true;
}

static bool rewrite(const struct symbolizer *symbolizer, const struct snapshot *snapshot,
                    const char *path, struct error *err) {
    struct buffer contents = {0};
    snap_encode(snapshot, &contents);
    if (!replace(symbolizer, path, &contents, err))
        return false;
    const char *massif =
        arena_printf(symbolizer->home, "%.*s.massif", (int)(strlen(path) - strlen(".snap")), path);
    if (access(massif, F_OK))
        return true;
    struct massif_tree tree = massif_tree_for_directory(snapshot, NULL);
    massif_write_with(snapshot, &tree, &contents);
    VEC_FREE(tree.text);
    return replace(symbolizer, massif, &contents, err);
}

/* A running collector may replace or remove a file while we work on it, and then has the last word.
 */
static int64_t version_of(const char *path) {
    struct stat status;
    if (stat(path, &status))
        return -1;
    return file_modified_ns(&status);
}

static const char *file_of(const struct source *source, const struct source_entry *entry) {
    if (entry->file)
        return entry->file;
    return text_or(source_snap_beside(source), source->path);
}

/* `*result` gets the snapshot as it now is, unless it has gone. */
static bool symbolize_entry(struct symbolizer *symbolizer, const struct source_entry *entry,
                            struct snapshot **result, struct error *err) {
    const char *path = file_of(symbolizer->source, entry);
    if (!text_ends(path, ".snap")) {
        if (symbolizer->source->kind == SOURCE_DIRECTORY)
            return true;
        return error_set(err,
                         "%s is not a .snap file, and only those keep the build-ids and offsets "
                         "that names are found by",
                         path);
    }
    int64_t version = version_of(path);
    struct snapshot *snapshot = source_load(symbolizer->source, entry, NULL, err);
    if (!snapshot)
        return source_entry_is_gone(entry);
    snapshot_free(*result);
    *result = snapshot;
    struct snapshot *renamed;
    if (!renamer_rename(&symbolizer->renamer, snapshot, &renamed, err))
        return error_wrap(err, "%s is left as it was", path);
    if (!renamed)
        return true;
    snapshot_free(snapshot);
    *result = renamed;
    if (version < 0 || version != version_of(path))
        return true;
    symbolizer->changed++;
    return rewrite(symbolizer, renamed, path, err);
}

/* `peak` may be NULL. */
static bool rewrite_timeline(const struct symbolizer *symbolizer, const struct snapshot *latest,
                             const struct snapshot *peak, const char *path, struct error *err) {
    struct massif_tree tree = {0};
    if (peak)
        tree = massif_tree_for_directory(peak, NULL);
    struct buffer timeline = {0};
    massif_write_timeline(latest, &tree, false, &timeline);
    VEC_FREE(tree.text);
    return replace(symbolizer, path, &timeline, err);
}

static bool symbolize_source(struct symbolizer *symbolizer, struct error *err) {
    struct source *source = symbolizer->source;
    const char *timeline_path = arena_printf(symbolizer->home, "%s/timeline.massif", source->path);
    int64_t timeline_version = version_of(timeline_path);
    struct snapshot *peak = NULL, *latest = NULL;
    /* What the source says of itself must not be written into its files. */
    source->common->notes.count = 0;
    source->lacks_exit = false;
    bool ok = true;
    for (size_t i = 0; ok && i < source->entries.count; i++) {
        const struct source_entry *entry = &source->entries.items[i];
        ok = symbolize_entry(symbolizer, entry, entry->is_peak ? &peak : &latest, err);
    }
    if (ok && symbolizer->changed && latest && latest->timeline.count &&
        source->kind == SOURCE_DIRECTORY && timeline_version == version_of(timeline_path))
        ok = rewrite_timeline(symbolizer, latest, peak, timeline_path, err);
    snapshot_free(peak);
    snapshot_free(latest);
    return ok;
}

/* Stops at an empty line, or at one that has no newline. */
static void say_lines(char *rest) {
    for (;;) {
        const char *line = strsep(&rest, "\n");
        if (!*line || !rest)
            return;
        say("%s", line);
    }
}

static bool report(struct symbolizer *symbolizer, struct error *err) {
    struct buffer lines = {0};
    bool ok = renamer_report(&symbolizer->renamer, &lines, err);
    if (ok) {
        printf("%zu of %zu snapshots have new names\n", symbolizer->changed,
               symbolizer->source->entries.count);
        say_lines(buffer_text(&lines));
    }
    VEC_FREE(lines);
    return ok;
}

static bool symbolize(struct symbolizer *symbolizer, const struct debug_search *search,
                      struct error *err) {
    const struct source *source = symbolizer->source;
    struct stat status = {0}; /* standard input has no owner, and is refused later */
    stat(source->path, &status);
    bool ok = renamer_start(&symbolizer->renamer, search,
                            rights_of_user(status.st_uid, status.st_gid), err);
    if (ok)
        ok = symbolize_source(symbolizer, err);
    if (ok)
        ok = report(symbolizer, err);
    confined_end(&symbolizer->renamer);
    if (ok && source->kind == SOURCE_DIRECTORY)
        ok = share_saved((struct place){source->path, source->pin}, symbolizer->mode, err);
    return ok;
}

int symbolize_main(struct arguments *arguments, struct error *err) {
    struct symbolizer symbolizer = {.home = &arguments->arena};
    struct debug_search search;
    if (search_from_arguments(&search, arguments, err) &&
        share_from_arguments(arguments, &symbolizer.mode, err))
        symbolizer.source =
            source_open(arguments->operands.items[0], &(struct source_needs){0}, err);
    bool ok = symbolizer.source && symbolize(&symbolizer, &search, err);
    search_release(&search);
    source_close(symbolizer.source);
    return ok ? STATUS_DONE : STATUS_FAILED;
}
