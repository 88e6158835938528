#include "report/html/series.h"

#include "base/files.h"
#include "base/thinning.h"
#include "formats/snap.h"
#include "report/analysis/compare.h"
#include "report/analysis/group_rows.h"
#include "report/analysis/holder_rows.h"
#include "report/analysis/suppressor.h"
#include "report/analysis/two_runs.h"
#include "report/analysis/view_result.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

/* Snapshots times stacks: what a browser opens in about a second. */
enum {
    CELL_BUDGET = 2000000,
    FAMILY_STACK_BUDGET = 200000,
    FEWEST_ROUNDS = 5,
    FEWEST_SNAPSHOTS = 8,
    MOST_SNAPSHOTS = 200
};

#define ALL_FIGURES UINT32_MAX

static size_t room_in(const struct snapshot_series *series) {
    size_t room = CELL_BUDGET / (series->catalogue->stacks.count + 1);
    if (series->limit)
        return series->limit;
    room = MAX(room, FEWEST_SNAPSHOTS);
    if (series->loaded_stacks) /* each of a family's rounds takes loading all its processes */
        room = MIN(room, MAX(FAMILY_STACK_BUDGET / series->loaded_stacks, FEWEST_ROUNDS));
    return MIN(room, MOST_SNAPSHOTS);
}

/* Returns each stack's number in the catalogue. The caller frees the array. */
static uint32_t *enter_all(struct snapshot_series *series, const struct snapshot *snapshot) {
    uint32_t *ids = must_calloc(snapshot->stacks.count, sizeof *ids);
    uint32_t *imported = must_calloc(snapshot->frames.count, sizeof *imported);
    VEC(uint32_t) frames = {0};
    VEC_EACH (stack, snapshot->stacks) {
        VEC_RESERVE(frames, (size_t)stack->depth + 1);
        snapshot_import_path(series->catalogue, snapshot, stack, imported, frames.items);
        uint32_t id = stack_index_find_or_add(&series->index, series->catalogue, frames.items,
                                              stack->depth, stack->heap);
        ids[stack - snapshot->stacks.items] = id;
        struct stack *entered = &series->catalogue->stacks.items[id];
        stack_add_allocator(series->catalogue, entered, stack->allocator);
        entered->figures[LIVE_BYTES] =
            MAX(entered->figures[LIVE_BYTES], stack->figures[LIVE_BYTES]);
    }
    VEC_FREE(frames);
    free(imported);
    return ids;
}

/* A cell's stack is written as a step from `*last_stack`, which is that of the cell before. */
static void add_cell(struct packed_snapshot *packed, uint32_t *last_stack, uint32_t stack,
                     uint32_t key, int64_t value) {
    if (!value)
        return;
    buffer_add_signed(&packed->cells, (int64_t)stack - *last_stack);
    buffer_add_varint(&packed->cells, key);
    buffer_add_signed(&packed->cells, value);
    *last_stack = stack;
}

bool series_next_cell(struct cursor *cells, struct cell *cell) {
    cell->stack += (uint32_t)cursor_signed(cells);
    cell->key = (uint32_t)cursor_varint(cells);
    cell->value = cursor_signed(cells);
    return !cells->failed;
}

static void copy_timeline(struct snapshot *catalogue, const struct snapshot *from,
                          const uint32_t *ids) {
    VEC_EACH (point, from->timeline) {
        struct point copy = *point;
        copy.shares = ARENA_NEW(&catalogue->arena, struct share, copy.share_count);
        for (uint32_t i = 0; i < copy.share_count; i++)
            copy.shares[i] = (struct share){ids[point->shares[i].stack], point->shares[i].bytes};
        VEC_PUSH(catalogue->timeline, copy);
    }
}

static void add_histogram(struct packed_snapshot *packed, uint32_t *last_stack, uint32_t stack,
                          const struct histogram *histogram) {
    const int64_t *count = histogram->counts;
    for (uint64_t left = histogram->classes; left; left &= left - 1) {
        uint32_t class = (uint32_t)__builtin_ctzll(left);
        add_cell(packed, last_stack, stack, CELL_HISTOGRAM + class, *count++);
    }
    packed->has_histograms |= histogram->classes != 0;
}

/* `figures` has a bit for each figure to pack. */
static void add_figures(struct snapshot_series *series, struct packed_snapshot *packed,
                        uint32_t *last_stack, const struct sheet *sheet, uint32_t figures) {
    const struct snapshot *snapshot = sheet->snapshot;
    uint32_t *ids = enter_all(series, snapshot);
    struct suppressor *suppressor = NULL;
    if (snapshot_has(snapshot, UNREACHABLE_BYTES))
        suppressor = suppressor_new(&series->filter->suppressions, sheet);
    VEC_EACH (stack, snapshot->stacks) {
        uint32_t id = ids[stack - snapshot->stacks.items];
        struct suppressed_part part =
            suppressor_lost_part(suppressor, (size_t)(stack - snapshot->stacks.items));
        for (uint32_t figure = 0; figure < FIGURE_COUNT; figure++)
            if (figures >> figure & 1)
                add_cell(packed, last_stack, id, figure,
                         stack->figures[figure] - part.figures[figure]);
        add_cell(packed, last_stack, id, CELL_VARIANCE,
                 (int64_t)fmin(stack->variance, (double)FIGURE_LIMIT));
        add_histogram(packed, last_stack, id, &stack->histogram);
    }
    suppressor_free(suppressor);
    if (series->course && series->source && figures == ALL_FIGURES &&
        series_follows(&series->source->entries.items[packed->entry]))
        family_course_add(series->course, sheet, ids);
    if (!series->snapshots.count)
        copy_timeline(series->catalogue, snapshot, ids);
    free(ids);
}

static void reverse_frames(struct stack *stack) {
    for (uint32_t *low = stack->frames, *high = low + stack->depth - 1; low < high; low++, high--) {
        uint32_t frame = *low;
        *low = *high;
        *high = frame;
    }
}

/* `drawn` is as view_holders_as_stacks gives it. */
static void add_holders(struct snapshot_series *series, struct packed_snapshot *packed,
                        uint32_t *last_stack, struct snapshot *drawn) {
    VEC_EACH (stack, drawn->stacks)
        reverse_frames(stack);
    uint32_t *ids = enter_all(series, drawn);
    for (size_t i = 0; i < drawn->stacks.count; i++)
        for (uint32_t figure = LIVE_BYTES; figure <= LIVE_BLOCKS; figure++)
            add_cell(packed, last_stack, ids[i], CELL_HELD_BYTES + figure,
                     drawn->stacks.items[i].figures[figure]);
    snapshot_set(packed->head, FACT_HOLDER_COUNT, (int64_t)drawn->holders.count);
    memcpy(packed->held, drawn->totals + LIVE_BYTES, sizeof packed->held);
    free(ids);
}

/* Puts the whole heap in the place of the sheet's snapshot, which is NULL afterwards if the whole
 * heap is corrupt. The leaks that are packed are the whole heap's. */
static void add_whole_heap(struct snapshot_series *series, struct packed_snapshot *packed,
                           uint32_t *last_stack, struct sheet *sheet) {
    struct error ignored;
    sheet->snapshot = snap_take_whole_heap(sheet->snapshot, &ignored);
    const struct snapshot *whole = sheet->snapshot;
    if (!whole)
        return;
    add_figures(series, packed, last_stack, sheet, LEAK_FIGURES);
    packed->head->has_figures |= whole->has_figures & LEAK_FIGURES;
    for (enum figure figure = UNREACHABLE_BYTES; figure <= INDIRECT_BLOCKS; figure++)
        packed->head->totals[figure] = whole->totals[figure];
}

/* Frees `sheet`. The first one that is added lends its timeline. An inspection has no call
 * paths, so its holders are drawn in their place. */
static void add_packed(struct snapshot_series *series, size_t entry, struct sheet *sheet) {
    struct snapshot *snapshot = sheet->snapshot;
    struct balance balance = balance_of(snapshot);
    if (series->source && series->source->kind == SOURCE_FAMILY) {
        series->source->entries.items[entry].live_bytes = snapshot->totals[LIVE_BYTES];
        series->loaded_stacks =
            MAX(series->loaded_stacks, snapshot->stacks.count * sheet->members.list.count);
        if (!series->catalogue)
            source_describe_by(series->source, snapshot);
    }
    bool is_inspection = snapshot_is_inspection(snapshot);
    if (!is_inspection && snapshot_has(snapshot, RESIDENT_BYTES))
        group_rows_add(sheet, GROUP_ROWS_OF_SERIES, ALL_MEMORY_KINDS);
    if (!series->catalogue)
        series->catalogue = snapshot_like(snapshot);
    struct packed_snapshot packed = {.entry = entry,
                                     .head = snapshot_like(snapshot),
                                     .balance = balance,
                                     .hidden_bytes = compare_hidden_bytes(snapshot)};
    uint32_t last_stack = 0;
    if (!is_inspection)
        add_figures(series, &packed, &last_stack, sheet, ALL_FIGURES);
    if (snapshot->whole_heap.count)
        add_whole_heap(series, &packed, &last_stack, sheet); /* frees `snapshot` */
    struct error has_no_scan;
    if (sheet->snapshot && holder_rows_split(sheet, BY_HOLDER, &has_no_scan)) {
        struct sheet *drawn = view_holders_as_stacks(sheet, series->filter);
        if (is_inspection) {
            packed.head->has_figures = drawn->snapshot->has_figures;
            add_figures(series, &packed, &last_stack, drawn, packed.head->has_figures);
        }
        add_holders(series, &packed, &last_stack, drawn->snapshot);
        sheet_free(drawn);
    }
    VEC_PUSH(series->snapshots, packed);
    sheet_free(sheet);
}

static void release_packed(struct packed_snapshot *packed) {
    snapshot_free(packed->head);
    VEC_FREE(packed->cells);
}

static int64_t position_of(const void *snapshots, size_t index) {
    return (int64_t)((const struct packed_snapshot *)snapshots)[index].entry;
}

/* A stream's length is not known beforehand, so it is thinned as it comes. */
static void visit(void *context, const struct source_entry *entry, struct snapshot *snapshot,
                  struct family_members *members) {
    struct snapshot_series *series = context;
    add_packed(series, entry->position, sheet_new(snapshot, members));
    while (series->snapshots.count > room_in(series)) {
        size_t dropped =
            thinning_choose(series->snapshots.items, series->snapshots.count, position_of);
        release_packed(&series->snapshots.items[dropped]);
        VEC_REMOVE(series->snapshots, dropped);
    }
}

static bool ensure_packed(struct snapshot_series *series, const struct source_entry *entry,
                          struct error *err) {
    VEC_EACH (packed, series->snapshots)
        if (packed->entry == entry->position)
            return true;
    struct sheet *sheet = sheet_load(series->source, entry, err);
    if (!sheet)
        return false;
    add_packed(series, entry->position, sheet);
    return true;
}

/* Packs the entries that a page has however much is thinned out: `last`, the latest scan, and the
 * first and last of those that are numbered and of those that have holders. */
static bool pack_landmarks(struct snapshot_series *series, const struct source_entry *last,
                           struct error *err) {
    const struct source_entry *scanned = NULL;
    const struct source_entry *first_numbered = NULL, *last_numbered = NULL;
    const struct source_entry *first_held = NULL, *last_held = NULL;
    VEC_EACH (entry, series->source->entries) {
        bool is_numbered = entry->kind == SNAPSHOT_NUMBERED;
        if (entry->has_scan)
            scanned = entry;
        if (is_numbered)
            last_numbered = entry;
        if (entry->has_holders && (is_numbered || !last_held))
            last_held = entry;
        if (!first_numbered)
            first_numbered = last_numbered;
        if (!first_held)
            first_held = last_held;
    }
    const struct source_entry *const wanted[] = {last,          scanned,    first_numbered,
                                                 last_numbered, first_held, last_held};
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        if (wanted[i] && !ensure_packed(series, wanted[i], err))
            return false;
    return true;
}

static bool read_directory(struct snapshot_series *series, struct error *err) {
    const struct source *source = series->source;
    const struct source_entry *last = source_select(source, NULL, err);
    if (!pack_landmarks(series, last, err))
        return false;
    size_t stride = (source->entries.count + room_in(series) - 1) / room_in(series);
    VEC_EACH (entry, source->entries) {
        bool is_stale_checkpoint = entry != last && entry->kind == SNAPSHOT_CHECKPOINT;
        if (is_stale_checkpoint) {
            series->tree_count--;
            continue;
        }
        if (entry->position % stride != 0)
            continue;
        if (!ensure_packed(series, entry, err) && !source_entry_is_gone(entry))
            return false;
    }
    return true;
}

static bool is_better_peak(const struct source_entry *entry, const struct source_entry *best) {
    if (entry->has_tree != best->has_tree)
        return entry->has_tree;
    return entry->live_bytes > best->live_bytes;
}

/* The entry that is marked as the peak; or else the largest, with a tree if any has one. */
static const struct source_entry *peak_of(const struct source *source) {
    const struct source_entry *best = source->entries.items;
    VEC_EACH (entry, source->entries) {
        if (entry->is_peak)
            return entry;
        if (is_better_peak(entry, best))
            best = entry;
    }
    return best;
}

static int by_entry(const void *left, const void *right) {
    return ORDER(((const struct packed_snapshot *)left)->entry,
                 ((const struct packed_snapshot *)right)->entry);
}

static void put_in_order(struct snapshot_series *series) {
    size_t peak = peak_of(series->source)->position;
    VEC_SORT(series->snapshots, by_entry);
    series->peak = 0;
    while (series->snapshots.items[series->peak].entry != peak)
        series->peak++;
}

bool series_read(struct snapshot_series *series, const char *path, struct source_needs needs,
                 struct error *err) {
    needs.selectors[0] = "peak";
    needs.visit = file_is_folder(path) ? NULL : visit;
    needs.context = series;
    struct source *source = source_open(path, &needs, err);
    if (!source)
        return false;
    /* A family's last entry has its ended processes too, so it is no moment of a chart; nor is a
     * partial round. */
    while (source->kind == SOURCE_FAMILY && source->entries.count > 2 &&
           source->entries.items[source->entries.count - 1].kind != SNAPSHOT_NUMBERED)
        source->entries.count--;
    return series_take(series, source, err);
}

bool series_take(struct snapshot_series *series, struct source *source, struct error *err) {
    series->source = source;
    source->wishes.asides = true;
    const struct source_entry *last = &source->entries.items[source->entries.count - 1];
    if (source->kind == SOURCE_FAMILY || last->unsaved_members.list.count > 1)
        series->course = must_calloc(1, sizeof *series->course);
    VEC_EACH (entry, series->source->entries)
        series->tree_count += entry->has_tree;
    if (series_is_directory(source) && !read_directory(series, err))
        return false;
    if (!ensure_packed(series, peak_of(series->source), err))
        return false;
    put_in_order(series);
    return true;
}

bool series_compare(struct snapshot_series runs[2], struct error *err) {
    const struct source_entry *found[2];
    if (!series_is_directory(runs[0].source) || !series_is_directory(runs[1].source) ||
        !two_runs_find_moment((struct source *[]){runs[0].source, runs[1].source}, found))
        return true;
    for (size_t side = 0; side < 2; side++) {
        runs[side].compared = found[side];
        if (!ensure_packed(&runs[side], found[side], err))
            return false;
        put_in_order(&runs[side]);
    }
    return true;
}

void series_release(struct snapshot_series *series) {
    VEC_EACH (packed, series->snapshots)
        release_packed(packed);
    VEC_FREE(series->snapshots);
    snapshot_free(series->catalogue);
    source_close(series->source);
    stack_index_release(&series->index);
    if (series->course)
        family_course_release(series->course);
    free(series->course);
}
