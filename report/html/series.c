#include "report/html/series.h"

#include "base/files.h"
#include "base/thinning.h"
#include "formats/snap.h"
#include "report/analysis/compare.h"
#include "report/analysis/holder_rows.h"
#include "report/analysis/suppressor.h"

#include <math.h>
#include <string.h>

/* Snapshots times stacks: what a browser opens in about a second. */
enum { CELL_BUDGET = 2000000, FEWEST_SNAPSHOTS = 8, MOST_SNAPSHOTS = 200 };

static size_t room_in(const struct snapshot_series *series) {
    size_t room = CELL_BUDGET / (series->catalogue->stacks.count + 1);
    return room < FEWEST_SNAPSHOTS ? FEWEST_SNAPSHOTS
           : room > MOST_SNAPSHOTS ? MOST_SNAPSHOTS
                                   : room;
}

/* Returns each stack's number in the catalogue. The caller frees that. */
static uint32_t *enter_all(struct snapshot_series *series, const struct snapshot *snapshot) {
    uint32_t *ids = must_calloc(snapshot->stacks.count, sizeof *ids);
    uint32_t *imported = must_calloc(snapshot->frames.count, sizeof *imported);
    VEC(uint32_t) frames = {0};
    VEC_EACH (stack, snapshot->stacks) {
        VEC_RESERVE(frames, (size_t)stack->depth + 1);
        snapshot_import_path(series->catalogue, snapshot, stack, imported, frames.items);
        uint32_t id = ids[stack - snapshot->stacks.items] = stack_index_find_or_add(
            &series->index, series->catalogue, frames.items, stack->depth, stack->heap);
        stack_add_allocator(series->catalogue, &series->catalogue->stacks.items[id],
                            stack->allocator);
        int64_t *most = &series->catalogue->stacks.items[id].figures[LIVE_BYTES];
        *most = stack->figures[LIVE_BYTES] > *most ? stack->figures[LIVE_BYTES] : *most;
    }
    VEC_FREE(frames);
    free(imported);
    return ids;
}

static void add_cell(struct packed_snapshot *packed, uint32_t *last_stack, struct cell cell) {
    if (!cell.value)
        return;
    buffer_add_signed(&packed->cells, (int64_t)cell.stack - *last_stack);
    buffer_add_varint(&packed->cells, cell.key);
    buffer_add_signed(&packed->cells, cell.value);
    *last_stack = cell.stack;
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

/* `figures` is a set of them. */
static void add_figures(struct snapshot_series *series, struct packed_snapshot *packed,
                        uint32_t *last, const struct sheet *sheet, uint32_t figures) {
    const struct snapshot *snapshot = sheet->snapshot;
    uint32_t *ids = enter_all(series, snapshot);
    struct suppressor *suppressor = snapshot_has(snapshot, UNREACHABLE_BYTES)
                                        ? suppressor_new(&series->filter->suppressions, sheet)
                                        : NULL;
    VEC_EACH (stack, snapshot->stacks) {
        uint32_t id = ids[stack - snapshot->stacks.items];
        struct suppressed_part part =
            suppressor_lost_part(suppressor, (size_t)(stack - snapshot->stacks.items));
        for (uint32_t figure = 0; figure < FIGURE_COUNT; figure++)
            if (figures >> figure & 1)
                add_cell(packed, last,
                         (struct cell){id, figure, stack->figures[figure] - part.figures[figure]});
        add_cell(
            packed, last,
            (struct cell){id, CELL_VARIANCE, (int64_t)fmin(stack->variance, (double)FIGURE_LIMIT)});
        const int64_t *count = stack->histogram.counts;
        for (uint64_t left = stack->histogram.classes; left; left &= left - 1)
            add_cell(packed, last,
                     (struct cell){id, CELL_HISTOGRAM + (uint32_t)__builtin_ctzll(left), *count++});
        packed->has_histograms |= stack->histogram.classes != 0;
    }
    suppressor_free(suppressor);
    if (series->course && figures == UINT32_MAX &&
        series_follows(&series->source->entries.items[packed->entry]))
        family_course_add(series->course, sheet, ids);
    if (!series->snapshots.count)
        copy_timeline(series->catalogue, snapshot, ids);
    free(ids);
}

/* `drawn` is as holder_rows_as_stacks gives it. */
static void add_holders(struct snapshot_series *series, struct packed_snapshot *packed,
                        uint32_t *last_stack, struct snapshot *drawn) {
    VEC_EACH (stack, drawn->stacks) {
        for (uint32_t *low = stack->frames, *high = low + stack->depth - 1; low < high;
             low++, high--) {
            uint32_t frame = *low;
            *low = *high;
            *high = frame;
        }
    }
    uint32_t *ids = enter_all(series, drawn);
    for (size_t i = 0; i < drawn->stacks.count; i++)
        for (uint32_t figure = LIVE_BYTES; figure <= LIVE_BLOCKS; figure++)
            add_cell(packed, last_stack,
                     (struct cell){ids[i], CELL_HELD_BYTES + figure,
                                   drawn->stacks.items[i].figures[figure]});
    snapshot_set(packed->head, FACT_HOLDER_COUNT, (int64_t)drawn->holders.count);
    memcpy(packed->held, drawn->totals + LIVE_BYTES, sizeof packed->held);
    free(ids);
}

/* Frees `sheet`. The first one that is added lends its timeline. An inspection has no call
 * paths, so its holders are drawn in their place. */
static void add_packed(struct snapshot_series *series, size_t entry, struct sheet *sheet) {
    struct snapshot *snapshot = sheet->snapshot;
    if (!series->catalogue)
        series->catalogue = snapshot_like(snapshot);
    struct packed_snapshot packed = {.entry = entry,
                                     .head = snapshot_like(snapshot),
                                     .hidden_bytes = compare_hidden_bytes(snapshot)};

    uint32_t last = 0;
    struct error has_no_scan;
    bool is_inspection = snapshot_is_inspection(snapshot);
    if (!is_inspection)
        add_figures(series, &packed, &last, sheet, UINT32_MAX);
    if (snapshot->whole_heap.count &&
        (snapshot = sheet->snapshot = snap_take_whole_heap(snapshot, &has_no_scan))) {
        add_figures(series, &packed, &last, sheet, LEAK_FIGURES);
        packed.head->has_figures |= snapshot->has_figures & LEAK_FIGURES;
        for (enum figure figure = UNREACHABLE_BYTES; figure <= INDIRECT_BLOCKS; figure++)
            packed.head->totals[figure] = snapshot->totals[figure];
    }
    if (snapshot && holder_rows_split(sheet, BY_HOLDER, &has_no_scan)) {
        struct sheet *drawn = holder_rows_as_stacks(sheet, series->filter);
        if (is_inspection)
            add_figures(series, &packed, &last, drawn,
                        packed.head->has_figures = drawn->snapshot->has_figures);
        add_holders(series, &packed, &last, drawn->snapshot);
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
    if (sheet)
        add_packed(series, entry->position, sheet);
    return sheet;
}

static bool read_directory(struct snapshot_series *series, struct error *err) {
    const struct source *source = series->source;
    const struct source_entry *scanned = NULL, *last_numbered = NULL, *first_numbered = NULL,
                              *first_held = NULL, *last_held = NULL;
    VEC_EACH (entry, source->entries) {
        last_held = entry->has_holders && (entry->kind == SNAPSHOT_NUMBERED || !last_held)
                        ? entry
                        : last_held;
        first_held = first_held ? first_held : last_held;
        scanned = entry->has_scan ? entry : scanned;
        last_numbered = entry->kind == SNAPSHOT_NUMBERED ? entry : last_numbered;
        first_numbered = first_numbered ? first_numbered : last_numbered;
    }
    const struct source_entry *last = source_select(source, NULL, err);
    const struct source_entry *const wanted[] = {last,          scanned,    first_numbered,
                                                 last_numbered, first_held, last_held};
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        if (wanted[i] && !ensure_packed(series, wanted[i], err))
            return false;
    size_t stride = (source->entries.count + room_in(series) - 1) / room_in(series);
    VEC_EACH (entry, source->entries) {
        bool is_stale_checkpoint = entry != last && entry->kind == SNAPSHOT_CHECKPOINT;
        series->tree_count -= is_stale_checkpoint;
        if (!is_stale_checkpoint && entry->position % stride == 0 &&
            !ensure_packed(series, entry, err) && !source_entry_is_gone(entry))
            return false;
    }
    return true;
}

/* The one that is marked so; or else the largest, with a tree if any has one. */
static const struct source_entry *peak_of(const struct source *source) {
    const struct source_entry *best = source->entries.items;
    VEC_EACH (entry, source->entries) {
        if (entry->is_peak)
            return entry;
        if (entry->has_tree != best->has_tree ? entry->has_tree
                                              : entry->live_bytes > best->live_bytes)
            best = entry;
    }
    return best;
}

static int by_entry(const void *left, const void *right) {
    return ORDER(((const struct packed_snapshot *)left)->entry,
                 ((const struct packed_snapshot *)right)->entry);
}

bool series_read(struct snapshot_series *series, const char *path, struct source_needs needs,
                 struct error *err) {
    needs.selectors[0] = "peak";
    needs.visit = file_is_folder(path) ? NULL : visit;
    needs.context = series;
    struct source *source = source_open(path, &needs, err);
    /* A family's last entry has its ended processes too, so it is no moment of a chart; nor is a
     * partial round. */
    while (source && source->kind == SOURCE_FAMILY && source->entries.count > 2 &&
           source->entries.items[source->entries.count - 1].kind != SNAPSHOT_NUMBERED)
        source->entries.count--;
    return source && series_take(series, source, err);
}

bool series_take(struct snapshot_series *series, struct source *source, struct error *err) {
    bool is_directory = source->kind == SOURCE_DIRECTORY || source->kind == SOURCE_FAMILY;
    series->source = source;
    source_measure(source);
    source->wishes.asides = true;
    const struct source_entry *last = &source->entries.items[source->entries.count - 1];
    if (source->kind == SOURCE_FAMILY || last->unsaved_members.list.count > 1)
        series->course = must_calloc(1, sizeof *series->course);
    VEC_EACH (entry, series->source->entries)
        series->tree_count += entry->has_tree;
    const struct source_entry *peak = peak_of(series->source);
    if ((is_directory && !read_directory(series, err)) || !ensure_packed(series, peak, err))
        return false;
    VEC_SORT(series->snapshots, by_entry);
    while (series->snapshots.items[series->peak].entry != peak->position)
        series->peak++;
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
