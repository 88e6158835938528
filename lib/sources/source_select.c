/* Choosing among a source's entries. */
#include "sources/source.h"

#include "base/text.h"

bool source_name_matches(const char *name, const char *selector) {
    if (snapshot_kind_of(selector) == SNAPSHOT_NUMBERED &&
        snapshot_kind_of(name) == SNAPSHOT_NUMBERED) {
        name += strspn(name, "0");
        selector += strspn(selector, "0");
    }
    return !strcmp(name, selector);
}

static void add_choice(struct buffer *names, const struct source_entry *entry) {
    buffer_add_text(names, entry->name);
    if (entry->is_peak && entry->kind == SNAPSHOT_NUMBERED)
        buffer_add_text(names, " (peak)");
    else if (entry->label)
        buffer_printf(names, " (%s)", entry->label);
}

/* Adds the names of the snapshots that have trees to the message. */
static void offer_choices(const struct source *source, struct error *err) {
    enum { AT_EACH_END = 40 };
    size_t count = 0, seen = 0;
    VEC_EACH (entry, source->entries)
        count += entry->has_tree;
    struct buffer names = {0};
    VEC_EACH (entry, source->entries) {
        if (!entry->has_tree)
            continue;
        seen++;
        if (seen <= AT_EACH_END || count - seen < AT_EACH_END) {
            if (seen > 1)
                buffer_add_text(&names, ", ");
            add_choice(&names, entry);
        } else if (seen == AT_EACH_END + 1) {
            buffer_add_text(&names, ", ...");
        }
    }
    struct error problem = *err;
    if (!count)
        error_format(err, "%s; none of its snapshots has a tree", problem.text);
    else if (source->kind == SOURCE_STREAM)
        error_format(err, "%s; those with a tree are %s", problem.text, buffer_text(&names));
    else
        error_format(err, "%s; it has %s", problem.text, buffer_text(&names));
    VEC_FREE(names);
}

static const struct source_entry *end_of(const struct source *source) {
    return source->entries.items + source->entries.count;
}

/* The last entry before `end` that has a tree, or NULL. Of a directory, the peak is a last resort:
 * it repeats a moment that is past. */
static const struct source_entry *last_before(const struct source *source,
                                              const struct source_entry *end, bool series_only) {
    const struct source_entry *peak = NULL;
    for (size_t at = (size_t)(end - source->entries.items); at--;) {
        const struct source_entry *entry = &source->entries.items[at];
        if (!entry->has_tree || (source->wishes.holders && !entry->has_holders))
            continue;
        if (entry->kind == SNAPSHOT_NUMBERED)
            return entry;
        if (series_only)
            continue;
        if (!entry->is_peak)
            return entry;
        peak = entry;
    }
    return peak;
}

/* A selector is a name, "peak", "last" or a label, tried in that order. The latest match wins. */
static const struct source_entry *find(const struct source *source, const char *selector) {
    const struct source_entry *entries = source->entries.items;
    bool wants_peak = snapshot_kind_of(selector) == SNAPSHOT_PEAK;
    for (size_t at = source->entries.count; at--;)
        if (source_name_matches(entries[at].name, selector) || (entries[at].is_peak && wants_peak))
            return &entries[at];
    if (wants_peak)
        return source->largest;
    if (!strcmp(selector, "last"))
        return last_before(source, end_of(source), false);
    for (size_t at = source->entries.count; at--;)
        if (text_same(entries[at].label, selector))
            return &entries[at];
    return NULL;
}

const struct source_entry *source_select(const struct source *source, const char *selector,
                                         struct error *err) {
    if (!selector) {
        const struct source_entry *last = last_before(source, end_of(source), false);
        return last ? last : end_of(source) - 1;
    }
    const struct source_entry *found = find(source, selector);
    if (found && found->has_tree)
        return found;
    if (found)
        error_format(err, "snapshot %s of %s has no tree, only a total of %s", found->name,
                     source->path, text_bytes(found->live_bytes, false).text);
    else
        error_format(err, "%s has no snapshot %s", source->path, selector);
    offer_choices(source, err);
    return NULL;
}

static bool find_last_two(const struct source *source, bool series_only,
                          const struct source_entry *pair[2]) {
    pair[0] = NULL;
    pair[1] = last_before(source, end_of(source), series_only);
    if (pair[1])
        pair[0] = last_before(source, pair[1], series_only);
    return pair[0];
}

bool source_select_pair(const struct source *source, const struct source_entry *pair[2],
                        struct error *err) {
    if (find_last_two(source, true, pair) || find_last_two(source, false, pair))
        return true;
    if (source->wishes.holders)
        return error_set(
            err,
            "%s has fewer than two snapshots with a scan: run `mtracer holders PID` now "
            "and later, or trace with MTRACE_SCAN=1",
            source->path);
    error_format(err, "%s has fewer than two snapshots to compare", source->path);
    offer_choices(source, err);
    return false;
}
