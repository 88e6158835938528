#include "cli/args/operands.h"

#include "base/files.h"
#include "base/text.h"
#include "report/analysis/compare.h"
#include "report/analysis/holder_rows.h"
#include "report/analysis/two_runs.h"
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

const char *operands_optional(const struct text_list *operands, size_t index) {
    return index < operands->count ? operands->items[index] : NULL;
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
    if (!sheet)
        return NULL;
    enum grouping split_by = view->layout == LAYOUT_OVERVIEW ? BY_SIZE : view->grouping;
    if (grouping_needs_scan(view->grouping) && !holder_rows_split(sheet, split_by, err)) {
        sheet_free(sheet);
        return NULL;
    }
    if (is_latest)
        source_warn_of_lost_end(source, sheet->snapshot);
    return sheet;
}

static bool selects_latest(const char *selector) {
    return !selector || !strcmp(selector, "last");
}

/* For a view that needs a scan which `last` lacks, the latest entry that has one; otherwise `last`.
 * A gate always gets `last`, as it must not pass on an old scan. */
static const struct source_entry *
latest_scan(const struct source *source, const struct source_entry *last, const struct view *view) {
    if (!source->wishes.scan || view->is_gated || last->has_scan)
        return last;
    const struct source_entry *found = last;
    VEC_EACH (entry, source->entries)
        if (entry->has_scan)
            found = entry;
    return found;
}

struct sheet *operands_load_one(const char *path, const char *selector, const struct view *view,
                                struct error *err) {
    return operands_load_at((struct place){path}, selector, view, err);
}

struct sheet *operands_load_at(struct place place, const char *selector, const struct view *view,
                               struct error *err) {
    struct source_needs needs = {
        .selectors = {selector}, .last_count = selector ? 0 : 1, .pins = &place.pin};
    struct source *source = open_for(place.path, needs, view, err);
    if (!source)
        return NULL;
    const struct source_entry *entry = source_select(source, selector, err);
    if (entry && !selector)
        entry = latest_scan(source, entry, view);
    struct sheet *sheet = NULL;
    if (entry)
        sheet = load(source, entry, selects_latest(selector), view, err);
    source_close(source);
    return sheet;
}

static bool select_pair(const struct source *source, const char *const selectors[2],
                        const struct source_entry *entries[2], struct error *err) {
    if (!selectors[0])
        return source_select_pair(source, entries, err);
    entries[0] = source_select(source, selectors[0], err);
    if (!entries[0])
        return false;
    entries[1] = source_select(source, text_or(selectors[1], "last"), err);
    return entries[1];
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
    if (select_pair(source, selectors, entries, err))
        pair[0] = load(source, entries[0], false, view, err);
    if (pair[0])
        pair[1] = load(source, entries[1], selects_latest(selectors[1]), view, err);
    source_close(source);
    return pair[1];
}

/* A source among the operands, with the selectors that follow it. */
struct named_source {
    const char *path, *selectors[2];
};

/* Finds one source with up to two selectors, or two with up to one each. The second's path stays
 * NULL if there is only one. */
static bool name_sources(const struct text_list *operands, struct named_source sources[2],
                         struct error *err) {
    struct named_source *current = &sources[0];
    current->path = operands->items[0];
    for (size_t i = 1; i < operands->count; i++) {
        const char *word = operands->items[i];
        bool is_selector = operands_is_selector(current->path, word);
        bool is_second = current == &sources[1];
        if (current->selectors[1] || (is_second && (!is_selector || current->selectors[0])))
            return error_set(
                err,
                "\"%s\" is one operand too many: give one source and two snapshots, or two sources",
                word);
        if (!is_selector) {
            current = &sources[1];
            current->path = word;
        } else if (!current->selectors[0]) {
            current->selectors[0] = word;
        } else {
            current->selectors[1] = word;
        }
    }
    return true;
}

/* Whether two whole runs differ far more at some moment than at their exits. */
struct other_moment {
    char name[32]; /* empty if not */
    int64_t change_bytes;
};

static struct other_moment find_other_moment(const struct named_source named[2],
                                             const struct view *view) {
    struct other_moment moment = {0};
    struct source *sources[2] = {0};
    for (size_t i = 0; i < 2; i++) {
        if (view->metric == LIVE_BYTES && !grouping_needs_scan(view->grouping) &&
            !named[i].selectors[0] && file_is_folder(named[i].path))
            sources[i] = source_open(named[i].path, &(struct source_needs){0}, &(struct error){0});
        if (sources[i])
            source_measure(sources[i]);
    }
    const struct source_entry *found[2];
    if (sources[0] && sources[1] && two_runs_find_moment(sources, found)) {
        snprintf(moment.name, sizeof moment.name, "%s", found[0]->name);
        moment.change_bytes = found[1]->live_bytes - found[0]->live_bytes;
    }
    source_close(sources[0]);
    source_close(sources[1]);
    return moment;
}

static void note_moment(struct snapshot *later, const struct other_moment *moment, bool is_shown) {
    if (is_shown)
        snapshot_add_message(later, NOTE_MOMENT,
                             "this is snapshot %s of each run, as they hardly differ at their "
                             "exits; for those, put `exit` after each run",
                             moment->name);
    else
        snapshot_add_message(later, NOTE_MOMENT,
                             "this is the exit of each run, but at snapshot %s they differ by %s; "
                             "for that, put `%s` after each run",
                             moment->name, text_bytes(moment->change_bytes, true).text,
                             moment->name);
}

static bool load_from_two_sources(const struct named_source sources[2], const struct view *view,
                                  struct sheet *pair[2], struct error *err) {
    struct other_moment moment = find_other_moment(sources, view);
    bool shows_moment = *moment.name && view->may_change_moment;
    for (size_t i = 0; i < 2; i++) {
        const char *selector = shows_moment ? moment.name : sources[i].selectors[0];
        pair[i] = operands_load_one(sources[i].path, selector, view, err);
        if (!pair[i])
            return false;
        if (!pair[i]->snapshot->has_tree)
            return error_set(err,
                             "%s has no snapshot with a tree, so there are no paths "
                             "to compare; `mtracer list` shows its totals",
                             sources[i].path);
    }
    if (*moment.name)
        note_moment(pair[1]->snapshot, &moment, shows_moment);
    return true;
}

/* `pair` must start as two NULLs. After a failure it keeps what was loaded. */
static bool fill_pair(const struct text_list *operands, const struct view *view,
                      struct sheet *pair[2], struct error *err) {
    struct source_needs family = operands_as_family(operands);
    if (family.other_count > 1) /* just two directories are compared with each other */
        return load_from_one_source(operands->items[0], family, view, pair, err);
    struct named_source sources[2] = {0};
    if (!name_sources(operands, sources, err))
        return false;
    if (sources[1].path)
        return load_from_two_sources(sources, view, pair, err);
    struct source_needs needs = {.selectors = {sources[0].selectors[0], sources[0].selectors[1]}};
    return load_from_one_source(sources[0].path, needs, view, pair, err);
}

bool operands_load_pair(const struct text_list *operands, const struct view *view,
                        struct sheet *pair[2], struct error *err) {
    pair[0] = pair[1] = NULL;
    if (fill_pair(operands, view, pair, err))
        return true;
    sheet_free(pair[0]);
    sheet_free(pair[1]);
    return false;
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
    if (!source)
        return NULL;
    struct sheet *sheet = load(source, source_select(source, NULL, err), true, view, err);
    source_close(source);
    return sheet;
}
