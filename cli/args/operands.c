#include "cli/args/operands.h"

#include "base/files.h"
#include "report/analysis/compare.h"
#include "report/analysis/holder_rows.h"
#include "snapshot/source.h"

#include <string.h>

bool operands_is_selector(const char *path, const char *word) {
    bool looks_like_one =
        !*word || snapshot_kind_is_saved(snapshot_kind_of(word)) || !strcmp(word, "last");
    if (source_exists(word))
        return looks_like_one && file_is_folder(path) && !file_is_folder(word);
    return looks_like_one || !strpbrk(word, "/.");
}

static struct snapshot *load(struct source *source, const struct entry *entry, bool is_latest,
                             enum grouping grouping, struct error *err) {
    struct snapshot *snapshot = source_load(source, entry, err);
    if (snapshot && grouping_needs_scan(grouping) && !holder_rows_split(snapshot, grouping, err)) {
        snapshot_free(snapshot);
        return NULL;
    }
    if (snapshot && is_latest)
        source_warn_of_lost_end(source, snapshot);
    return snapshot;
}

static bool selects_latest(const char *selector) {
    return !selector || !strcmp(selector, "last");
}

struct snapshot *operands_load_one(const char *path, const char *selector, enum grouping grouping,
                                   struct error *err) {
    struct source *source = source_open(
        path, &(struct source_needs){{selector}, !selector, grouping_needs_scan(grouping)}, err);
    const struct entry *entry = source ? source_select(source, selector, err) : NULL;
    struct snapshot *snapshot =
        entry ? load(source, entry, selects_latest(selector), grouping, err) : NULL;
    source_close(source);
    return snapshot;
}

static bool load_from_one_source(const char *path, const char *const selectors[2],
                                 enum grouping grouping, struct snapshot *pair[2],
                                 struct error *err) {
    struct source *source = source_open(path,
                                        &(struct source_needs){{selectors[0], selectors[1]},
                                                               selectors[1] ? 0 : 2,
                                                               grouping_needs_scan(grouping)},
                                        err);
    if (!source)
        return false;
    const struct entry *entries[2];
    bool ok =
        selectors[0]
            ? (entries[0] = source_select(source, selectors[0], err)) &&
                  (entries[1] = source_select(source, selectors[1] ? selectors[1] : "last", err))
            : source_select_pair(source, entries, err);
    ok = ok && (pair[0] = load(source, entries[0], false, grouping, err)) &&
         (pair[1] = load(source, entries[1], selects_latest(selectors[1]), grouping, err));
    source_close(source);
    return ok;
}

static bool needs_tree(const struct snapshot *snapshot, const char *path, struct error *err) {
    return snapshot->has_tree || error_set(err,
                                           "%s has no snapshot with a tree, so there are no paths "
                                           "to compare; `mtracer list` shows its totals",
                                           path);
}

bool operands_load_pair(const struct text_list *operands, enum grouping grouping,
                        struct snapshot *pair[2], struct error *err) {
    struct {
        const char *path, *selectors[2];
    } sources[2] = {{.path = operands->items[0]}};
    size_t last = 0;
    pair[0] = pair[1] = NULL;
    for (size_t i = 1; i < operands->count; i++) {
        const char *word = operands->items[i], **selectors = sources[last].selectors;
        bool is_selector = operands_is_selector(sources[last].path, word);
        if (selectors[1] || (last && (!is_selector || selectors[0])))
            return error_set(
                err,
                "\"%s\" is one operand too many: give one source and two snapshots, or two sources",
                word);
        if (is_selector)
            selectors[selectors[0] != NULL] = word;
        else
            sources[++last].path = word;
    }
    bool ok =
        last || load_from_one_source(sources[0].path, sources[0].selectors, grouping, pair, err);
    for (size_t i = 0; last && ok && i < 2; i++)
        ok = (pair[i] =
                  operands_load_one(sources[i].path, sources[i].selectors[0], grouping, err)) &&
             needs_tree(pair[i], sources[i].path, err);
    if (!ok) {
        snapshot_free(pair[0]);
        snapshot_free(pair[1]);
    }
    return ok;
}

struct snapshot *operands_load_difference(const struct text_list *operands, enum grouping grouping,
                                          struct error *err) {
    struct snapshot *pair[2];
    if (!operands_load_pair(operands, grouping, pair, err))
        return NULL;
    struct snapshot *difference = compare_snapshots(pair[0], pair[1], NULL);
    snapshot_free(pair[0]);
    snapshot_free(pair[1]);
    return difference;
}
