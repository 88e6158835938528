#include "report/album.h"

#include "base/files.h"
#include "base/text.h"
#include "report/compare.h"

#include <math.h>

/* Snapshots times stacks: what a browser opens in about a second. */
enum { CELL_BUDGET = 2000000, FEWEST_LEAVES = 8, MOST_LEAVES = 200 };

static size_t room_in(const struct album *album) {
    size_t room = CELL_BUDGET / (album->catalogue->stacks.count + 1);
    return room < FEWEST_LEAVES ? FEWEST_LEAVES : room > MOST_LEAVES ? MOST_LEAVES : room;
}

static uint32_t enter(struct album *album, const uint32_t *frames, const struct stack *stack) {
    struct snapshot *catalogue = album->catalogue;
    size_t bytes = stack->depth * sizeof *frames;
    uint64_t hash = hash_bytes(frames, bytes);
    INDEX_EACH (id, &album->index, hash) {
        const struct stack *known = &catalogue->stacks.items[id];
        if (known->depth == stack->depth && text_same(known->heap, stack->heap) &&
            (!bytes || !memcmp(known->frames, frames, bytes)))
            return id;
    }
    index_add(&album->index, hash, (uint32_t)catalogue->stacks.count);
    snapshot_add_stack(catalogue, frames, stack->depth)->heap =
        snapshot_intern(catalogue, stack->heap);
    return (uint32_t)catalogue->stacks.count - 1;
}

/* Returns each stack's number in the catalogue. The caller frees that. */
static uint32_t *enter_all(struct album *album, const struct snapshot *snapshot) {
    uint32_t *ids = must_calloc(snapshot->stacks.count, sizeof *ids);
    uint32_t *imported = must_calloc(snapshot->frames.count, sizeof *imported);
    VEC(uint32_t) frames = {0};
    VEC_EACH (stack, snapshot->stacks) {
        VEC_RESERVE(frames, (size_t)stack->depth + 1);
        snapshot_import_path(album->catalogue, snapshot, stack, imported, frames.items);
        uint32_t id = ids[stack - snapshot->stacks.items] = enter(album, frames.items, stack);
        int64_t *most = &album->catalogue->stacks.items[id].figures[LIVE_BYTES];
        *most = stack->figures[LIVE_BYTES] > *most ? stack->figures[LIVE_BYTES] : *most;
    }
    VEC_FREE(frames);
    free(imported);
    return ids;
}

static void add_cell(struct leaf *leaf, uint32_t *last_stack, struct cell cell) {
    if (!cell.value)
        return;
    buffer_add_signed(&leaf->cells, (int64_t)cell.stack - *last_stack);
    buffer_add_varint(&leaf->cells, cell.key);
    buffer_add_signed(&leaf->cells, cell.value);
    *last_stack = cell.stack;
}

bool album_next_cell(struct cursor *cells, struct cell *cell) {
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

/* Frees `snapshot`. The first one that is added lends its timeline. */
static void add_leaf(struct album *album, size_t entry, struct snapshot *snapshot) {
    if (!album->catalogue)
        album->catalogue = snapshot_like(snapshot);
    uint32_t *ids = enter_all(album, snapshot), last = 0;
    struct leaf leaf = {.entry = entry,
                        .head = snapshot_like(snapshot),
                        .hidden_bytes = compare_hidden_bytes(snapshot)};
    VEC_EACH (stack, snapshot->stacks) {
        uint32_t id = ids[stack - snapshot->stacks.items];
        for (uint32_t figure = 0; figure < FIGURE_COUNT; figure++)
            add_cell(&leaf, &last, (struct cell){id, figure, stack->figures[figure]});
        add_cell(
            &leaf, &last,
            (struct cell){id, CELL_VARIANCE, (int64_t)fmin(stack->variance, (double)FIGURE_LIMIT)});
        const int64_t *count = stack->histogram.counts;
        for (uint64_t left = stack->histogram.classes; left; left &= left - 1)
            add_cell(&leaf, &last,
                     (struct cell){id, CELL_HISTOGRAM + (uint32_t)__builtin_ctzll(left), *count++});
        leaf.has_histograms |= stack->histogram.classes != 0;
    }
    if (!album->leaves.count)
        copy_timeline(album->catalogue, snapshot, ids);
    VEC_PUSH(album->leaves, leaf);
    free(ids);
    snapshot_free(snapshot);
}

static void release_leaf(struct leaf *leaf) {
    snapshot_free(leaf->head);
    VEC_FREE(leaf->cells);
}

/* A stream's length is not known beforehand, so the leaf with the closest neighbours makes way. */
static void visit(void *context, const struct entry *entry, struct snapshot *snapshot) {
    struct album *album = context;
    add_leaf(album, entry->position, snapshot);
    while (album->leaves.count > room_in(album)) {
        struct leaf *leaves = album->leaves.items;
        size_t least = 1;
        for (size_t i = 2; i + 1 < album->leaves.count; i++)
            if (leaves[i + 1].entry - leaves[i - 1].entry <
                leaves[least + 1].entry - leaves[least - 1].entry)
                least = i;
        release_leaf(&leaves[least]);
        memmove(leaves + least, leaves + least + 1,
                (--album->leaves.count - least) * sizeof *leaves);
    }
}

static bool ensure_leaf(struct album *album, const struct entry *entry, struct error *err) {
    VEC_EACH (leaf, album->leaves)
        if (leaf->entry == entry->position)
            return true;
    struct snapshot *snapshot = source_load(album->source, entry, err);
    if (snapshot)
        add_leaf(album, entry->position, snapshot);
    return snapshot;
}

static bool read_directory(struct album *album, struct error *err) {
    const struct source *source = album->source;
    const struct entry *scanned = NULL, *last_numbered = NULL, *first_numbered = NULL;
    VEC_EACH (entry, source->entries) {
        scanned = entry->has_scan ? entry : scanned;
        last_numbered = entry->is_in_series ? entry : last_numbered;
        first_numbered = first_numbered ? first_numbered : last_numbered;
    }
    const struct entry *last = source_select(source, NULL, err);
    const struct entry *const wanted[] = {last, scanned, first_numbered, last_numbered};
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        if (wanted[i] && !ensure_leaf(album, wanted[i], err))
            return false;
    size_t stride = (source->entries.count + room_in(album) - 1) / room_in(album);
    VEC_EACH (entry, source->entries) {
        bool is_stale_checkpoint = entry != last && !strcmp(entry->name, "checkpoint");
        album->tree_count -= is_stale_checkpoint;
        if (!is_stale_checkpoint && entry->position % stride == 0 &&
            !ensure_leaf(album, entry, err) && !source_entry_is_gone(entry))
            return false;
    }
    return true;
}

/* The one that is marked so; or else the largest, with a tree if any has one. */
static const struct entry *peak_of(const struct source *source) {
    const struct entry *best = source->entries.items;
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
    return ORDER(((const struct leaf *)left)->entry, ((const struct leaf *)right)->entry);
}

bool album_read(struct album *album, const char *path, struct error *err) {
    bool is_directory = file_is_folder(path);
    struct wish wish = {
        .selectors = {"peak"}, .visit = is_directory ? NULL : visit, .context = album};
    if (!(album->source = source_open(path, &wish, err)))
        return false;
    VEC_EACH (entry, album->source->entries)
        album->tree_count += entry->has_tree;
    const struct entry *peak = peak_of(album->source);
    if ((is_directory && !read_directory(album, err)) || !ensure_leaf(album, peak, err))
        return false;
    VEC_SORT(album->leaves, by_entry);
    while (album->leaves.items[album->peak].entry != peak->position)
        album->peak++;
    return true;
}

void album_release(struct album *album) {
    VEC_EACH (leaf, album->leaves)
        release_leaf(leaf);
    VEC_FREE(album->leaves);
    snapshot_free(album->catalogue);
    source_close(album->source);
    index_release(&album->index);
}
