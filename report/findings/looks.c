#include "report/findings/looks.h"

#include "base/files.h"
#include "base/text.h"
#include "report/analysis/estimate.h"
#include "report/analysis/holder_rows.h"

#include <sys/param.h>

static void drop_one(struct looks *looks) {
    struct look *items = looks->items;
    size_t nearest = 1;
    for (size_t i = 2; i + 1 < looks->count; i++)
        if (items[i + 1].time - items[i - 1].time <
            items[nearest + 1].time - items[nearest - 1].time)
            nearest = i;
    sheet_free(items[nearest].sheet);
    looks->count--;
    memmove(items + nearest, items + nearest + 1, (looks->count - nearest) * sizeof *items);
}

static bool holds_memory(const struct stack *stack) {
    return stack->figures[LIVE_BLOCKS] || stack->figures[LIVE_BYTES] ||
           stack->figures[RESIDENT_BYTES] || stack->figures[COPIED_BYTES] ||
           stack->figures[PINNED_BYTES];
}

/* Most stacks have freed all that they allocated, and comparing those would take most of the time.
 * An estimate's error needs them, and so does telling what a runtime's collector has freed. */
static void drop_empty_stacks(struct sheet *sheet) {
    struct snapshot *snapshot = sheet->snapshot;
    if (estimate_applies(snapshot) || snapshot->texts[TEXT_RUNTIME])
        return;
    size_t kept = 0;
    VEC_EACH (stack, snapshot->stacks) {
        if (!holds_memory(stack))
            continue;
        struct row row = *sheet_row(sheet, stack);
        if (sheet->rows.count)
            *sheet_edit_row(sheet, kept) = row;
        snapshot->stacks.items[kept++] = *stack;
    }
    snapshot->stacks.count = kept;
    sheet->rows.count = MIN(sheet->rows.count, kept);
    snapshot->lost_groups.count = snapshot->holdings.count = 0;
}

void looks_add(struct looks *looks, struct sheet *sheet, double time) {
    if (looks->count == LOOK_LIMIT)
        drop_one(looks);
    struct look look = {.sheet = sheet, .balance = balance_of(sheet->snapshot), .time = time};
    members_release(&sheet->members);
    holder_rows_split(sheet, BY_HOLDER, &(struct error){0});
    drop_empty_stacks(sheet);
    looks->items[looks->count++] = look;
}

void looks_release(struct looks *looks) {
    while (looks->count)
        sheet_free(looks->items[--looks->count].sheet);
}

bool looks_have_holders(const struct looks *looks) {
    for (size_t i = 0; i < looks->count; i++)
        if (!snapshot_knows(looks->items[i].sheet->snapshot, FACT_HOLDER_COUNT))
            return false;
    return true;
}

struct entry_list {
    const struct source_entry **items;
    size_t count, capacity;
};

static struct entry_list list_numbered(const struct source *source, bool needs_holders) {
    struct entry_list list = {0};
    VEC_EACH (entry, source->entries)
        if (entry->kind == SNAPSHOT_NUMBERED && !entry->is_unreadable &&
            (entry->has_holders || !needs_holders))
            VEC_PUSH(list, entry);
    return list;
}

static double span_of(const struct entry_list *list) {
    return list->count ? list->items[list->count - 1]->time - list->items[0]->time : 0;
}

/* Scans say more, if they cover the series. With no series, there is what `print` would show. */
static struct entry_list choose_entries(struct source *source, struct error *err) {
    struct entry_list all = list_numbered(source, false), scans = list_numbered(source, true);
    bool are_scans_late = scans.count > 2 && all.count - scans.count <= 2 * scans.count;
    if (scans.count > 1 && (are_scans_late || span_of(&scans) * 2 >= span_of(&all))) {
        source->wishes.scan = true;
        VEC_FREE(all);
        return scans;
    }
    VEC_FREE(scans);
    if (all.count > 1)
        return all;
    const struct source_entry *last = source_select(source, NULL, err);
    if (last && all.count && !last->has_holders)
        last = all.items[0];
    all.count = 0;
    if (last) {
        source->wishes.scan = last->has_holders;
        VEC_PUSH(all, last);
    }
    return all;
}

/* Loads entries that are evenly apart, and so no more than are kept. */
static bool load_entries(struct looks *looks, struct source *source, const struct entry_list *list,
                         size_t most, struct error *err) {
    size_t count = MIN(list->count, most);
    for (size_t i = 0; i < count; i++) {
        size_t at = count > 1 ? i * (list->count - 1) / (count - 1) : 0;
        struct sheet *sheet = sheet_load(source, list->items[at], err);
        if (sheet)
            looks_add(looks, sheet, list->items[at]->time);
        else if (!source_entry_is_gone(list->items[at]))
            return false;
    }
    return looks->count;
}

void looks_read_past(struct looks *looks, struct place directory, size_t most) {
    struct error ignored;
    struct source *source =
        source_open(directory.path, &(struct source_needs){.pins = &directory.pin}, &ignored);
    if (!source)
        return;
    struct entry_list list = list_numbered(source, false);
    load_entries(looks, source, &list, most, &ignored);
    VEC_FREE(list);
    source_close(source);
}

static bool read_process(struct family_looks *family, struct source *source, size_t most,
                         struct error *err) {
    struct looks looks = {0};
    struct entry_list list = choose_entries(source, err);
    bool ok = load_entries(&looks, source, &list, most, err);
    VEC_FREE(list);
    VEC_EACH (entry, source->entries)
        looks.has_ended |= entry->kind == SNAPSHOT_EXIT;
    if (ok)
        VEC_PUSH(*family, looks);
    else
        looks_release(&looks);
    return ok;
}

/* Those that run come first, and then those that lived longest, as a master does. */
static int most_telling_first(const void *left, const void *right) {
    const struct member *a = left, *b = right;
    if (a->has_ended != b->has_ended)
        return ORDER(a->has_ended, b->has_ended);
    if (a->has_ended && a->time_ms - a->forked_ms != b->time_ms - b->forked_ms)
        return ORDER(b->time_ms - b->forked_ms, a->time_ms - a->forked_ms);
    return ORDER(a->pid, b->pid);
}

static bool read_members(struct family_looks *family, struct source *source, struct error *err) {
    struct sheet *sum = sheet_load(source, source_select(source, NULL, err), err);
    if (!sum)
        return false;
    VEC_SORT(sum->members.list, most_telling_first);
    VEC_EACH (member, sum->members.list) {
        struct source *own = NULL;
        if (family->count < PROCESS_LIMIT)
            own = source_open(member->directory, &(struct source_needs){0}, err);
        if (!own || !read_process(family, own, family->is_hurried ? FAMILY_LOOKS : LOOK_LIMIT, err))
            family->left_out++;
        source_close(own);
    }
    sheet_free(sum);
    return family->count;
}

static void add_visited(void *looks, const struct source_entry *entry, struct snapshot *snapshot,
                        struct family_members *members) {
    looks_add(looks, sheet_new(snapshot, members), entry->time);
}

/* A file may be a stream, which is read only once. */
static bool read_file(struct family_looks *family, const char *path, struct error *err) {
    struct looks looks = {0};
    struct source_needs needs = {.visit = add_visited, .context = &looks, .wishes.scan = true};
    struct source *source = source_open(path, &needs, err);
    bool ok = source && (looks.count || error_set(err, "%s has no snapshot with a tree", path));
    if (ok) {
        bool in_seconds = text_same(source->time_unit, "s");
        looks.lacks_clock = !in_seconds && !text_same(source->time_unit, "ms");
        for (size_t i = 0; in_seconds && i < looks.count; i++)
            looks.items[i].time *= 1000;
        VEC_PUSH(*family, looks);
    } else {
        looks_release(&looks);
    }
    source_close(source);
    return ok;
}

bool looks_of_folder(struct family_looks *family, struct source *source, struct error *err) {
    if (source->kind == SOURCE_FAMILY)
        return read_members(family, source, err);
    return read_process(family, source, LOOK_LIMIT, err);
}

bool looks_read(struct family_looks *family, const char *path, struct source_needs needs,
                struct error *err) {
    if (!file_is_folder(path))
        return read_file(family, path, err);
    needs = (struct source_needs){
        .others = needs.others, .other_count = needs.other_count, .pins = needs.pins};
    struct source *source = source_open(path, &needs, err);
    if (!source)
        return false;
    bool ok = looks_of_folder(family, source, err);
    source_close(source);
    return ok;
}

void family_looks_release(struct family_looks *family) {
    VEC_EACH (looks, *family)
        looks_release(looks);
    VEC_FREE(*family);
}
