#include "cli/args/operands.h"

#include "base/files.h"
#include "base/text.h"
#include "report/analysis/compare.h"
#include "report/analysis/holder_rows.h"
#include "sources/source.h"

#include <string.h>

/* A label goes before a file of that name, which can still be given as ./NAME. */
static bool is_label(const char *path, const char *word) {
    return !strchr(word, '/') && !text_starts(word, "mtrace.") && source_has_label(path, word);
}

bool operands_is_selector(const char *path, const char *word) {
    bool looks_like_one =
        !*word || snapshot_kind_is_saved(snapshot_kind_of(word)) || !strcmp(word, "last");
    if (!source_exists(word))
        return looks_like_one || !strpbrk(word, "/.") || is_label(path, word);
    return (looks_like_one && file_is_folder(path) && !file_is_folder(word)) ||
           is_label(path, word);
}

void operands_choose_default_view(struct arguments *arguments) {
    static const enum option others[] = {OPTION_BY,         OPTION_METRIC, OPTION_NEW,
                                         OPTION_OLDER_THAN, OPTION_HEAP,   OPTION_AT,
                                         OPTION_HISTOGRAMS};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (arguments_value(arguments, others[i]))
            return;
    if (source_is_inspection(arguments->operands.items[0]))
        VEC_PUSH(arguments->options[OPTION_BY], "holder");
}

static struct source *open_for(const char *path, struct source_needs needs, const struct view *view,
                               struct error *err) {
    needs.wishes.holders = grouping_needs_scan(view->grouping);
    needs.wishes.scan = view_needs_scan_figures(view);
    return source_open(path, &needs, err);
}

static struct sheet *load(struct source *source, const struct source_entry *entry, bool is_latest,
                          const struct view *view, struct error *err) {
    struct sheet *sheet = sheet_load(source, entry, err);
    if (sheet && grouping_needs_scan(view->grouping) &&
        !holder_rows_split(sheet, view->layout == LAYOUT_OVERVIEW ? BY_SIZE : view->grouping,
                           err)) {
        sheet_free(sheet);
        return NULL;
    }
    if (sheet && is_latest)
        source_warn_of_lost_end(source, sheet->snapshot);
    return sheet;
}

static bool selects_latest(const char *selector) {
    return !selector || !strcmp(selector, "last");
}

/* A gate must not pass on an old scan. */
static const struct source_entry *
latest_scan(const struct source *source, const struct source_entry *last, const struct view *view) {
    const struct source_entry *found = last;
    VEC_EACH (entry, source->entries)
        if (source->wishes.scan && !view->is_gated && !last->has_scan && entry->has_scan)
            found = entry;
    return found;
}

struct sheet *operands_load_one(const char *path, const char *selector, const struct view *view,
                                struct error *err) {
    return operands_load_at((struct place){path}, selector, view, err);
}

struct sheet *operands_load_at(struct place place, const char *selector, const struct view *view,
                               struct error *err) {
    struct source_needs needs = {{selector}, !selector, .pins = &place.pin};
    struct source *source = open_for(place.path, needs, view, err);
    const struct source_entry *entry = source ? source_select(source, selector, err) : NULL;
    entry = entry && !selector ? latest_scan(source, entry, view) : entry;
    struct sheet *sheet = entry ? load(source, entry, selects_latest(selector), view, err) : NULL;
    source_close(source);
    return sheet;
}

/* `needs` has the selectors, if any. */
static bool load_from_one_source(const char *path, struct source_needs needs,
                                 const struct view *view, struct sheet *pair[2],
                                 struct error *err) {
    const char *const *selectors = needs.selectors;
    needs.last_count = selectors[1] ? 0 : 2;
    struct source *source = open_for(path, needs, view, err);
    if (!source)
        return false;
    const struct source_entry *entries[2];
    bool ok =
        selectors[0]
            ? (entries[0] = source_select(source, selectors[0], err)) &&
                  (entries[1] = source_select(source, selectors[1] ? selectors[1] : "last", err))
            : source_select_pair(source, entries, err);
    ok = ok && (pair[0] = load(source, entries[0], false, view, err)) &&
         (pair[1] = load(source, entries[1], selects_latest(selectors[1]), view, err));
    source_close(source);
    return ok;
}

static bool needs_tree(const struct sheet *sheet, const char *path, struct error *err) {
    return sheet->snapshot->has_tree ||
           error_set(err,
                     "%s has no snapshot with a tree, so there are no paths "
                     "to compare; `mtracer list` shows its totals",
                     path);
}

bool operands_load_pair(const struct text_list *operands, const struct view *view,
                        struct sheet *pair[2], struct error *err) {
    struct {
        const char *path, *selectors[2];
    } sources[2] = {{.path = operands->items[0]}};
    size_t last = 0;
    pair[0] = pair[1] = NULL;
    bool is_family = operands_as_family(operands).other_count > 1;
    for (size_t i = 1; i < operands->count && !is_family; i++) {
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
        last || load_from_one_source(sources[0].path,
                                     is_family ? operands_as_family(operands)
                                               : (struct source_needs){{sources[0].selectors[0],
                                                                        sources[0].selectors[1]}},
                                     view, pair, err);
    for (size_t i = 0; last && ok && i < 2; i++)
        ok = (pair[i] = operands_load_one(sources[i].path, sources[i].selectors[0], view, err)) &&
             needs_tree(pair[i], sources[i].path, err);
    if (!ok) {
        sheet_free(pair[0]);
        sheet_free(pair[1]);
    }
    return ok;
}

struct sheet *operands_load_difference(const struct text_list *operands, const struct view *view,
                                       struct error *err) {
    struct sheet *pair[2];
    if (!operands_load_pair(operands, view, pair, err))
        return NULL;
    struct sheet *difference = compare_sheets(pair[0], pair[1], NULL);
    sheet_free(pair[0]);
    sheet_free(pair[1]);
    return difference;
}

struct source_needs operands_as_family(const struct text_list *operands) {
    VEC_EACH (path, *operands)
        if (!file_is_folder(*path))
            return (struct source_needs){0};
    if (operands->count > 1 && is_label(operands->items[0], operands->items[1]))
        return (struct source_needs){0};
    return (struct source_needs){.others = operands->items + 1, .other_count = operands->count - 1};
}

struct sheet *operands_load_family(const struct text_list *operands, const struct view *view,
                                   struct error *err) {
    struct source *source = open_for(operands->items[0], operands_as_family(operands), view, err);
    struct sheet *sheet =
        source ? load(source, source_select(source, NULL, err), true, view, err) : NULL;
    source_close(source);
    return sheet;
}
