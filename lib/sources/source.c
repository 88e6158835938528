/* What sources of every kind share: their entries, and the loading of one. It knows the readers
 * only through `struct source_reader`. source_open.c chooses the reader, and source_select.c an
 * entry. */
#include "sources/source.h"

#include "base/text.h"
#include "formats/snap.h"
#include "snapshot/unseen_allocators.h"

#include <errno.h>
#include <unistd.h>

struct source *source_new(struct place place) {
    struct source *source = must_calloc(1, sizeof *source);
    source->path = arena_strdup(&source->arena, place.path);
    source->pin = place.pin;
    source->time_unit = "ms";
    source->common = snapshot_new();
    return source;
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

struct source_entry source_entry_for(struct source *source, const struct snapshot *snapshot) {
    bool has_whole_heap = snapshot_knows(snapshot, FACT_WHOLE_HEAP_BYTES);
    const char *name = snapshot->texts[TEXT_NAME];
    return (struct source_entry){
        .name = arena_strdup(&source->arena, text_or(name, "0")),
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

void source_warn_of_lost_end(const struct source *source, struct snapshot *snapshot) {
    if (source->lacks_exit)
        snapshot_add_message(snapshot, WARNING_NO_EXIT,
                             "incomplete: the record stops before the process did");
}

static bool is_last_scan_of_a_longer_series(const struct source *source,
                                            const struct source_entry *entry) {
    bool goes_on = false;
    for (size_t at = entry->position + 1; at < source->entries.count; at++) {
        if (source->entries.items[at].has_holders)
            return false;
        goes_on |= source->entries.items[at].kind == SNAPSHOT_NUMBERED;
    }
    return entry->has_holders && goes_on;
}

static void add_caveats(const struct source *source, const struct source_entry *entry,
                        struct snapshot *snapshot) {
    unseen_allocators_warn(snapshot);
    if (source->folder.only_scanned)
        snapshot_add_message(snapshot, WARNING_MISSING_MEMBER,
                             "incomplete: this is only %s, as no other process has a scan",
                             source->path);
    /* Of the figures at the end, only the sum over all lives lacks the pruned processes. */
    bool is_of_one_moment = entry->kind == SNAPSHOT_NUMBERED || entry->kind == SNAPSHOT_LIVE;
    if (source->folder.was_pruned)
        snapshot_add_message(
            snapshot, is_of_one_moment ? NOTE_OTHER : WARNING_MISSING_MEMBER,
            "MTRACE_DISK has removed some ended processes, which are in no figure");
    if (source->wishes.holders && is_last_scan_of_a_longer_series(source, entry))
        snapshot_add_message(snapshot, NOTE_OTHER,
                             "the snapshots after %s have no scan, and so no holders; `mtracer "
                             "holders PID` takes one that has",
                             entry->name);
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
            error_prefix(err, "cannot read %s", text_or(entry->file, source->path));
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
