/* mtracer symbolize: gives a source's snapshots the names that debug files now provide. A frame
 * never loses what it has, and each file is replaced whole or not at all. */
#include "base/files.h"
#include "base/text.h"
#include "cli/args/search_options.h"
#include "snapshot/massif_write.h"
#include "snapshot/snap.h"
#include "snapshot/source.h"
#include "symbols/resolver.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct found_module {
    struct module module;
    struct elf_file file;
    struct resolver *resolver;
    bool gave_names, lacks_names;
};

struct symbolizer {
    struct debug_search search;
    VEC(struct found_module *) modules;
    struct arena *home;
};

static struct found_module *found_for(struct symbolizer *symbolizer, const struct module *module) {
    VEC_EACH (found, symbolizer->modules)
        if (text_same((*found)->module.build_id, module->build_id) &&
            text_same((*found)->module.path, module->path))
            return *found;
    struct found_module *found = ARENA_NEW(symbolizer->home, struct found_module, 1);
    found->module = (struct module){arena_strdup(symbolizer->home, module->path),
                                    arena_strdup(symbolizer->home, module->build_id), 0};
    debug_search_module(&symbolizer->search, module, &found->file);
    found->resolver = resolver_new(module, &found->file, &symbolizer->search);
    VEC_PUSH(symbolizer->modules, found);
    return found;
}

static size_t detail_of(const struct snapshot *snapshot, const uint32_t *frames, size_t count) {
    size_t detail = 0;
    for (size_t i = 0; i < count; i++)
        detail += (snapshot->frames.items[frames[i]].function != NULL) +
                  (snapshot->frames.items[frames[i]].file != NULL);
    return detail;
}

/* The better frames for the `count` old ones at one address; empty if there are none. */
static struct frame_list improve(struct symbolizer *symbolizer, struct snapshot *snapshot,
                                 const uint32_t *old, size_t count) {
    struct frame place = snapshot->frames.items[old[count - 1]];
    struct frame_list better = {0};
    if (!(place.flags & FRAME_HAS_OFFSET))
        return better;
    struct found_module *found = found_for(symbolizer, frame_module(snapshot, &place));
    resolver_add_frames(found->resolver, snapshot, place, &better);
    if (detail_of(snapshot, better.items, better.count) <= detail_of(snapshot, old, count))
        VEC_FREE(better);
    found->gave_names |= better.count > 0;
    found->lacks_names |= !better.count && !place.function;
    return better;
}

static bool rename_frames(struct symbolizer *symbolizer, struct snapshot *snapshot) {
    size_t frame_count = snapshot->frames.count;
    struct place {
        bool is_tried;
        struct frame_list better;
    } *places = must_calloc(frame_count, sizeof *places);
    struct frame_list path = {0};
    bool changed = false;
    VEC_EACH (stack, snapshot->stacks) {
        path.count = 0;
        for (uint32_t start = 0, end = 1; end <= stack->depth; end++) {
            if (end < stack->depth && stack_frame(snapshot, stack, end - 1)->flags & FRAME_INLINED)
                continue;
            struct place *place = &places[stack->frames[end - 1]];
            if (!place->is_tried)
                *place = (struct place){
                    true, improve(symbolizer, snapshot, stack->frames + start, end - start)};
            changed |= place->better.count > 0;
            VEC_EACH (frame, place->better)
                VEC_PUSH(path, *frame);
            for (; start < end; start++)
                if (!place->better.count)
                    VEC_PUSH(path, stack->frames[start]);
        }
        stack->depth = (uint32_t)path.count;
        stack->frames = arena_copy(&snapshot->arena, path.items, path.count * sizeof *path.items);
    }
    for (size_t i = 0; i < frame_count; i++)
        VEC_FREE(places[i].better);
    free(places);
    VEC_FREE(path);
    return changed;
}

static void rename_completion(struct symbolizer *symbolizer, struct buffer *snap) {
    struct snapshot *whole =
        snap->count ? snap_decode(snap->items, snap->count, false, &(struct error){0}) : NULL;
    if (whole)
        message_remove(&whole->notes, NOTE_MISSING_NAMES);
    if (whole && rename_frames(symbolizer, whole)) {
        snap->count = 0;
        snap_encode(whole, snap);
    }
    snapshot_free(whole);
}

static bool replace(const char *path, struct buffer *contents, struct error *err) {
    bool ok = file_write_path(path, contents, err);
    VEC_FREE(*contents);
    return ok;
}

static bool rewrite(struct arena *home, const struct snapshot *snapshot, const char *path,
                    struct error *err) {
    struct buffer contents = {0};
    snap_encode(snapshot, &contents);
    struct snapshot *proof = snap_decode(contents.items, contents.count, false, err);
    snapshot_free(proof);
    if (!proof) {
        VEC_FREE(contents);
        return error_wrap(err, "%s is left as it was, since with names it would not open", path);
    }
    if (!replace(path, &contents, err))
        return false;
    const char *massif =
        arena_printf(home, "%.*s.massif", (int)(strlen(path) - strlen(".snap")), path);
    if (access(massif, F_OK))
        return true;
    struct massif_tree tree = massif_tree_for_directory(snapshot, NULL);
    massif_write_with(snapshot, &tree, &contents);
    VEC_FREE(tree.text);
    return replace(massif, &contents, err);
}

/* A running collector may replace or remove a file while we work on it, and then has the last word.
 */
static int64_t version_of(const char *path) {
    struct stat status;
    return stat(path, &status) ? -1 : file_modified_ns(&status);
}

static bool symbolize_source(struct symbolizer *symbolizer, struct source *source, size_t *changed,
                             struct error *err) {
    const char *timeline_path = arena_printf(symbolizer->home, "%s/timeline.massif", source->path);
    int64_t timeline_version = version_of(timeline_path);
    struct snapshot *peak = NULL, *latest = NULL;
    /* What the source says of itself must not be written into its files. */
    source->common->notes.count = 0;
    source->lacks_exit = false;
    bool ok = true;
    for (size_t i = 0; ok && i < source->entries.count; i++) {
        const struct entry *entry = &source->entries.items[i];
        const char *path = entry->file      ? entry->file
                           : source->beside ? source->beside
                                            : source->path;
        if (!text_ends(path, ".snap")) {
            ok = source->kind == SOURCE_DIRECTORY ||
                 error_set(err,
                           "%s is not a .snap file, and only those keep the build-ids and offsets "
                           "that names are found by",
                           path);
            continue;
        }
        int64_t version = version_of(path);
        struct snapshot *snapshot = source_load(source, entry, err);
        if (!snapshot && source_entry_is_gone(entry))
            continue;
        if (snapshot) /* those that still hold come back as names are resolved */
            message_remove(&snapshot->notes, NOTE_MISSING_NAMES);
        bool has_changed = snapshot && rename_frames(symbolizer, snapshot) && version >= 0 &&
                           version == version_of(path);
        if (has_changed)
            rename_completion(symbolizer, &snapshot->completion);
        ok = snapshot && (!has_changed || rewrite(symbolizer->home, snapshot, path, err));
        *changed += has_changed;
        struct snapshot **kept = entry->is_peak ? &peak : &latest;
        snapshot_free(*kept);
        *kept = snapshot;
    }
    if (ok && *changed && latest && latest->timeline.count && source->kind == SOURCE_DIRECTORY &&
        timeline_version == version_of(timeline_path)) {
        struct buffer timeline = {0};
        struct massif_tree tree =
            peak ? massif_tree_for_directory(peak, NULL) : (struct massif_tree){0};
        massif_write_timeline(latest, &tree, false, &timeline);
        VEC_FREE(tree.text);
        ok = replace(timeline_path, &timeline, err);
    }
    snapshot_free(peak);
    snapshot_free(latest);
    return ok;
}

static void report_module(const struct found_module *found) {
    struct buffer line = {0};
    text_add_safe(&line, found->module.path);
    if (found->gave_names)
        buffer_add_text(&line, ": names found");
    else if (found->module.build_id)
        buffer_printf(&line, ": no debug file has build-id %.*s",
                      (int)strspn(found->module.build_id, "0123456789abcdef"),
                      found->module.build_id);
    else
        buffer_add_text(&line, ": it has no build-id, so no debug file can be matched to it");
    if (found->gave_names || found->lacks_names)
        puts(buffer_text(&line));
    VEC_FREE(line);
}

int symbolize_main(struct arguments *arguments, struct error *err) {
    struct symbolizer symbolizer = {.home = &arguments->arena};
    bool ok = search_from_arguments(&symbolizer.search, arguments, err);
    struct source *source =
        ok ? source_open(arguments->operands.items[0], &(struct source_needs){0}, err) : NULL;
    size_t changed = 0;
    ok = source && symbolize_source(&symbolizer, source, &changed, err);
    if (ok)
        printf("%zu of %zu snapshots have new names\n", changed, source->entries.count);
    bool may_be_on_servers = false;
    VEC_EACH (found, symbolizer.modules) {
        if (ok)
            report_module(*found);
        may_be_on_servers |=
            ok && (*found)->lacks_names && !(*found)->gave_names && (*found)->module.build_id;
        resolver_free((*found)->resolver);
        elf_file_close(&(*found)->file);
    }
    if (may_be_on_servers && !symbolizer.search.servers)
        puts("for a distribution's files, --debuginfod asks the servers in DEBUGINFOD_URLS");
    search_release(&symbolizer.search);
    VEC_FREE(symbolizer.modules);
    source_close(source);
    return ok ? STATUS_DONE : -1;
}
