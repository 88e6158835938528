#include "symbols/renamer.h"

#include "base/text.h"
#include "formats/snap.h"
#include "symbols/resolver.h"

#include <string.h>

struct found_module {
    struct module module;
    struct elf_file file;
    struct resolver *resolver;
    bool gave_names, lacks_names;
};

struct renamer {
    const struct debug_search *search;
    VEC(struct found_module *) modules;
    struct arena arena;
};

static struct found_module *found_for(struct renamer *renamer, const struct module *module) {
    VEC_EACH (found, renamer->modules)
        if (text_same((*found)->module.build_id, module->build_id) &&
            text_same((*found)->module.path, module->path))
            return *found;
    struct found_module *found = ARENA_NEW(&renamer->arena, struct found_module, 1);
    found->module = (struct module){.path = arena_strdup(&renamer->arena, module->path),
                                    .build_id = arena_strdup(&renamer->arena, module->build_id),
                                    .bias = 0};
    debug_search_module(renamer->search, module, &found->file);
    found->resolver = resolver_new(module, &found->file, renamer->search);
    VEC_PUSH(renamer->modules, found);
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
static struct frame_list improve(struct renamer *renamer, struct snapshot *snapshot,
                                 const uint32_t *old, size_t count) {
    struct frame place = snapshot->frames.items[old[count - 1]];
    struct frame_list better = {0};
    if (!(place.flags & FRAME_HAS_OFFSET))
        return better;
    struct found_module *found = found_for(renamer, frame_module(snapshot, &place));
    resolver_add_frames(found->resolver, snapshot, place, &better);
    if (detail_of(snapshot, better.items, better.count) <= detail_of(snapshot, old, count))
        VEC_FREE(better);
    found->gave_names |= better.count > 0;
    found->lacks_names |= !better.count && !place.function;
    return better;
}

static bool rename_frames(struct renamer *renamer, struct snapshot *snapshot) {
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
                    true, improve(renamer, snapshot, stack->frames + start, end - start)};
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

static void rename_whole_heap(struct renamer *renamer, struct buffer *snap) {
    if (!snap->count)
        return;
    struct snapshot *whole = snap_decode(snap->items, snap->count, false, &(struct error){0});
    if (!whole)
        return;
    message_remove(&whole->notes, NOTE_MISSING_NAMES);
    if (rename_frames(renamer, whole)) {
        snap->count = 0;
        snap_encode(whole, snap);
    }
    snapshot_free(whole);
}

static void report_module(struct buffer *lines, const struct found_module *found) {
    if (!found->gave_names && !found->lacks_names)
        return;
    text_add_safe(lines, found->module.path);
    if (found->gave_names)
        buffer_add_text(lines, ": names found\n");
    else if (found->module.build_id)
        buffer_printf(lines, ": no debug file has build-id %.*s\n",
                      (int)strspn(found->module.build_id, "0123456789abcdef"),
                      found->module.build_id);
    else
        buffer_add_text(lines, ": it has no build-id, so no debug file can be matched to it\n");
}

static void report(const struct renamer *renamer, struct buffer *lines) {
    bool may_be_on_servers = false;
    VEC_EACH (found, renamer->modules) {
        report_module(lines, *found);
        may_be_on_servers |=
            (*found)->lacks_names && !(*found)->gave_names && (*found)->module.build_id;
    }
    if (may_be_on_servers && !renamer->search->servers)
        buffer_add_text(
            lines,
            "for a distribution's files, --debuginfod asks the servers in DEBUGINFOD_URLS\n");
}

/* Replaces a .snap by the renamed one, or by nothing. */
static bool rename_snap(struct renamer *renamer, struct buffer *snap, struct error *err) {
    struct snapshot *snapshot = snap_decode(snap->items, snap->count, false, err);
    if (!snapshot)
        return false;
    snap->count = 0;
    message_remove(&snapshot->notes, NOTE_MISSING_NAMES); /* those that still hold come back */
    if (rename_frames(renamer, snapshot)) {
        rename_whole_heap(renamer, &snapshot->whole_heap);
        snap_encode(snapshot, snap);
    }
    snapshot_free(snapshot);
    return true;
}

/* In the child, whose end frees all. An empty message asks for the report. */
static bool serve(void *search, struct buffer *message, struct error *err) {
    struct renamer renamer = {.search = search};
    confined_close_others(NULL, 0);
    if (!confined_lock(err))
        return false;
    while (confined_receive(confined_parent(), message, err)) {
        if (!message->count) {
            report(&renamer, message);
            return true;
        }
        if (!rename_snap(&renamer, message, err))
            return false;
        confined_send(confined_parent(), message->items, message->count);
    }
    return false;
}

bool renamer_start(struct confined *child, const struct debug_search *search, struct rights rights,
                   struct error *err) {
    struct confinement confinement = debug_search_confinement(search, rights);
    return confined_start(child, &confinement, serve, (void *)search, err);
}

bool renamer_rename(const struct confined *child, const struct snapshot *snapshot,
                    struct snapshot **renamed, struct error *err) {
    struct buffer snap = {0};
    snap_encode(snapshot, &snap);
    confined_send(child, snap.items, snap.count);
    bool ok = confined_receive(child, &snap, err);
    *renamed = NULL;
    if (ok && snap.count) {
        *renamed = snap_decode(snap.items, snap.count, false, err);
        if (!*renamed)
            ok = error_wrap(err, "with names it would not open");
    }
    VEC_FREE(snap);
    return ok;
}

bool renamer_report(const struct confined *child, struct buffer *lines, struct error *err) {
    confined_send(child, NULL, 0);
    return confined_receive(child, lines, err);
}
