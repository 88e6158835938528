#include "report/analysis/compare.h"

#include "base/text.h"
#include "report/analysis/compare_heads.h"
#include "report/analysis/family_changes.h"
#include "report/analysis/frame_keys.h"
#include "report/analysis/moved_holders.h"
#include "snapshot/holders.h"

#include <string.h>
#include <sys/param.h>

enum { BEFORE, AFTER };
enum { BOTH_SIDES = 1 << BEFORE | 1 << AFTER };
#define NO_ROW UINT32_MAX
#define ALL_FIGURES UINT32_MAX
#define CALL_FIGURES (HEAP_FIGURES & ~LIVE_FIGURES)

struct match {
    const struct stack *shown; /* lends its frames: the largest, of the later side if that fits */
    uint8_t side;              /* that `shown` is of */
    uint8_t sides;             /* a bit for each that has a stack in it */
    const struct stack *largest_before;
    uint32_t count_before;
    bool takes_live; /* it is folded, and one side has live blocks in it */
};

struct key_list {
    uint32_t *items;
    size_t count, capacity;
};

struct comparer {
    const struct sheet *sheets[2];
    const struct snapshot *sides[2]; /* the snapshots of `sheets` */
    struct arena arena;
    struct frame_keys keys;
    struct sheet *sheet;
    struct snapshot *result;   /* the snapshot of `sheet` */
    VEC(struct match) matches; /* by row of `sheet` */
    struct index index;
    struct key_list path, other;
    uint32_t *holders[2]; /* each side's, as the result numbers them */
    uint32_t holder;      /* of the stack whose keys are in `path` */
    bool has_histograms;
    size_t longest_fold; /* the most keys before the mark of a folded row; 0 if there is none */
    uint32_t fold_key;   /* the key of the mark that ends a folded row */
};

static bool is_piece(const struct frame *frame) {
    return frame->flags & FRAME_INLINED || (frame->function && strstr(frame->function, ".part."));
}

static void list_keys(const struct comparer *comparer, int side, const struct stack *stack,
                      struct key_list *list) {
    const struct snapshot *snapshot = comparer->sides[side];
    const uint32_t *keys = comparer->keys.keys[side];
    bool by_name = comparer->keys.matching == MATCH_BY_NAME;
    uint32_t depth = stack->depth;
    if (by_name)
        depth = stack_depth_to_main(snapshot, stack);
    uint32_t count = 0;
    VEC_RESERVE(*list, (size_t)depth + 1);
    for (uint32_t level = 0; level < depth; level++) {
        uint32_t key = keys[stack->frames[level]];
        /* A function that the compiler split in two appears to call itself. */
        if (by_name && count && list->items[count - 1] == key &&
            (is_piece(stack_frame(snapshot, stack, level - 1)) ||
             is_piece(stack_frame(snapshot, stack, level))))
            continue;
        list->items[count] = key;
        count += key != KEY_NONE;
    }
    list->count = count;
}

/* Sets `comparer->path` and `comparer->holder` to those of the stack. */
static void look_at(struct comparer *comparer, int side, const struct stack *stack) {
    list_keys(comparer, side, stack, &comparer->path);
    comparer->holder = holder_import_from_any_build(
        comparer->result, comparer->sides[side], sheet_row(comparer->sheets[side], stack)->holder,
        comparer->holders[side]);
}

/* The row whose keys are `comparer->path`, or NO_ROW. */
static uint32_t find_match(struct comparer *comparer, uint64_t hash, const char *heap) {
    INDEX_EACH (id, &comparer->index, hash) {
        list_keys(comparer, comparer->matches.items[id].side, comparer->matches.items[id].shown,
                  &comparer->other);
        if (comparer->other.count == comparer->path.count &&
            comparer->sheet->rows.items[id].holder == comparer->holder &&
            text_same(comparer->matches.items[id].shown->heap, heap) &&
            !memcmp(comparer->other.items, comparer->path.items,
                    comparer->path.count * sizeof(uint32_t)))
            return id;
    }
    return NO_ROW;
}

static uint64_t hash_path(const struct comparer *comparer) {
    return hash_mix(hash_bytes(comparer->path.items, comparer->path.count * sizeof(uint32_t)),
                    comparer->holder);
}

/* The row whose keys are `comparer->path`. `stack` has those, and lends its frames to a new row. */
static uint32_t find_or_add_match(struct comparer *comparer, int side, const struct stack *stack) {
    struct snapshot *result = comparer->result;
    uint64_t hash = hash_path(comparer);
    uint32_t id = find_match(comparer, hash, stack->heap);
    if (id == NO_ROW) {
        id = (uint32_t)comparer->matches.count;
        index_add(&comparer->index, hash, id);
        VEC_PUSH(comparer->matches, (struct match){.shown = stack, .side = (uint8_t)side});
        VEC_PUSH(result->stacks, (struct stack){.heap = snapshot_intern(result, stack->heap)});
        *sheet_edit_row(comparer->sheet, id) = (struct row){
            .before = ARENA_NEW(&result->arena, int64_t, FIGURE_COUNT), .holder = comparer->holder};
    }
    return id;
}

/* The shortest folded row that starts as `comparer->path` does, or NO_ROW. */
static uint32_t find_fold(struct comparer *comparer, const char *heap) {
    struct key_list *path = &comparer->path;
    size_t count = path->count;
    uint32_t id = NO_ROW;
    for (size_t length = 1; id == NO_ROW && length < count && length <= comparer->longest_fold;
         length++) {
        uint32_t key = path->items[length];
        path->items[length] = comparer->fold_key;
        path->count = length + 1;
        id = find_match(comparer, hash_path(comparer), heap);
        path->items[length] = key;
    }
    path->count = count;
    return id;
}

static bool holds_anything(const struct stack *stack) {
    return stack->figures[LIVE_BLOCKS] || stack->figures[LIVE_BYTES] ||
           stack->figures[MAPPED_BYTES] || stack->figures[NAMED_BLOCKS];
}

static void note_live_blocks(struct comparer *comparer, uint32_t fold, const struct stack *stack) {
    /* An estimate's error needs the calls beside the live bytes. */
    if (holds_anything(stack) || snapshot_knows(comparer->result, FACT_SAMPLE_BYTES))
        comparer->matches.items[fold].takes_live = true;
}

static void add_folded_rows(struct comparer *comparer, int side) {
    VEC_EACH (stack, comparer->sides[side]->stacks) {
        if (!stack_is_folded(comparer->sides[side], stack))
            continue;
        look_at(comparer, side, stack);
        size_t mark_at = comparer->path.count - 1;
        comparer->fold_key = comparer->path.items[mark_at];
        comparer->longest_fold = MAX(comparer->longest_fold, mark_at);
        note_live_blocks(comparer, find_or_add_match(comparer, side, stack), stack);
    }
}

/* A folded stack may itself go into a shorter folded row, which then has its live blocks. */
static void note_nested_folds(struct comparer *comparer, int side) {
    VEC_EACH (stack, comparer->sides[side]->stacks) {
        if (!stack_is_folded(comparer->sides[side], stack))
            continue;
        look_at(comparer, side, stack);
        comparer->fold_key = comparer->path.items[comparer->path.count - 1];
        uint32_t shorter = find_fold(comparer, stack->heap);
        if (shorter != NO_ROW)
            note_live_blocks(comparer, shorter, stack);
    }
}

/* A stack that one side has folded may be whole in the other, which would look like growth in one
 * row and shrinkage in another. So each folded stack gets its row first, and that takes from both
 * sides the stacks that start as it does. If it holds nothing live, it takes only their counts of
 * calls, and their live blocks keep their whole paths. */
static void add_folded_matches(struct comparer *comparer) {
    add_folded_rows(comparer, AFTER);
    add_folded_rows(comparer, BEFORE);
    if (!comparer->longest_fold)
        return;
    note_nested_folds(comparer, AFTER);
    note_nested_folds(comparer, BEFORE);
}

static int sign_of(int side) {
    return side == AFTER ? 1 : -1;
}

/* `figures` has a bit for each figure of the stack that goes into row `id`. */
static void add_figures(struct comparer *comparer, uint32_t id, int side, const struct stack *stack,
                        uint32_t figures) {
    struct snapshot *result = comparer->result;
    struct stack *sum = &result->stacks.items[id];
    int64_t *before = comparer->sheet->rows.items[id].before;
    stack_add_allocator(result, sum, stack->allocator);
    if (figures & LIVE_FIGURES)
        sum->variance += stack->variance;
    if (comparer->has_histograms && figures & CALL_FIGURES)
        histogram_add(&result->arena, &sum->histogram, &stack->histogram, sign_of(side));
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        if (!((result->has_figures & figures) >> figure & 1))
            continue;
        sum->figures[figure] += sign_of(side) * stack->figures[figure];
        if (side == BEFORE)
            before[figure] += stack->figures[figure];
    }
}

/* Returns the row that has its live blocks. */
static uint32_t add_stack(struct comparer *comparer, int side, const struct stack *stack) {
    look_at(comparer, side, stack);
    uint32_t fold = find_fold(comparer, stack->heap);
    uint32_t figures = ALL_FIGURES;
    if (fold != NO_ROW) {
        if (comparer->matches.items[fold].takes_live || !holds_anything(stack)) {
            add_figures(comparer, fold, side, stack, ALL_FIGURES);
            comparer->matches.items[fold].sides |= 1U << side;
            return fold;
        }
        add_figures(comparer, fold, side, stack, CALL_FIGURES);
        figures = ~CALL_FIGURES;
    }
    uint32_t id = find_or_add_match(comparer, side, stack);
    struct match *match = &comparer->matches.items[id];
    if (side == match->side && stack->figures[LIVE_BYTES] > match->shown->figures[LIVE_BYTES])
        match->shown = stack;
    if (side == BEFORE) {
        if (!match->count_before ||
            stack->figures[LIVE_BYTES] > match->largest_before->figures[LIVE_BYTES])
            match->largest_before = stack;
        match->count_before++;
    }
    match->sides |= 1U << side;
    add_figures(comparer, id, side, stack, figures);
    return id;
}

/* Returns the row of each of the side's stacks. The caller frees that. */
static uint32_t *add_side(struct comparer *comparer, int side) {
    const struct snapshot *from = comparer->sides[side];
    uint32_t *rows = must_calloc(from->stacks.count, sizeof *rows);
    for (size_t i = 0; i < from->stacks.count; i++)
        rows[i] = add_stack(comparer, side, &from->stacks.items[i]);
    if (!snapshot_has(comparer->result, INDIRECT_BYTES))
        return rows;
    VEC_EACH (group, from->lost_groups)
        VEC_PUSH(comparer->result->lost_groups,
                 (struct lost_group){.leader = rows[group->leader],
                                     .stack = rows[group->stack],
                                     .bytes = sign_of(side) * group->bytes,
                                     .blocks = sign_of(side) * group->blocks});
    return rows;
}

/* Matching by name merges a function's lines. If the line that held the bytes is gone, another line
 * of the later build must not be blamed for them. */
static void prefer_the_holder(struct match *match) {
    int64_t later = match->shown->figures[LIVE_BYTES];
    if (match->count_before && match->largest_before->figures[LIVE_BYTES] > later &&
        (match->count_before > 1 || !later)) {
        match->shown = match->largest_before;
        match->side = BEFORE;
    }
}

static void lend_frames(struct comparer *comparer) {
    struct snapshot *result = comparer->result;
    uint32_t *imported[2];
    for (int side = BEFORE; side <= AFTER; side++)
        imported[side] = ARENA_NEW(&comparer->arena, uint32_t, comparer->sides[side]->frames.count);
    for (size_t id = 0; id < comparer->matches.count; id++) {
        const struct match *match = &comparer->matches.items[id];
        const struct snapshot *from = comparer->sides[match->side];
        struct stack *stack = &result->stacks.items[id];
        stack->depth = match->shown->depth;
        stack->frames = ARENA_NEW(&result->arena, uint32_t, stack->depth);
        snapshot_import_path(result, from, match->shown, imported[match->side], stack->frames);
    }
}

int64_t compare_hidden_bytes(const struct snapshot *snapshot) {
    int64_t bytes = 0;
    VEC_EACH (stack, snapshot->stacks)
        if (stack->depth && stack_frame(snapshot, stack, stack->depth - 1)->flags & FRAME_HIDDEN)
            bytes += stack->figures[LIVE_BYTES];
    return bytes;
}

/* Whether the side that lacks the row whose keys are `comparer->path` has a threshold leaf in place
 * of its outer frames. This spoils `comparer->path`. */
static bool is_under_hidden_leaf(struct comparer *comparer, const struct match *match) {
    for (size_t depth = comparer->path.count; depth; depth--) {
        comparer->path.items[depth - 1] = KEY_HIDDEN;
        comparer->path.count = depth;
        uint32_t leaf = find_match(comparer, hash_path(comparer), NULL);
        if (leaf != NO_ROW && comparer->matches.items[leaf].sides & ~match->sides)
            return true;
    }
    return false;
}

/* A path that only one side names may be inside a threshold leaf on the other. */
static void flag_possibly_hidden(struct comparer *comparer) {
    int64_t hidden[2] = {compare_hidden_bytes(comparer->sides[BEFORE]),
                         compare_hidden_bytes(comparer->sides[AFTER])};
    if (!hidden[BEFORE] && !hidden[AFTER])
        return;
    for (size_t id = 0; id < comparer->matches.count; id++) {
        const struct match *match = &comparer->matches.items[id];
        struct row *row = &comparer->sheet->rows.items[id];
        look_at(comparer, match->side, match->shown);
        if (match->sides != BOTH_SIDES && is_under_hidden_leaf(comparer, match))
            row->may_be_hidden = true;
    }
    snapshot_add_message(
        comparer->result, WARNING_THRESHOLD_IN_PAIR,
        "massif's threshold hid %s before and %s after; a path marked ? may have been among those "
        "bytes, and changed less than it seems (record with --threshold=0)",
        text_bytes(hidden[BEFORE], false).text, text_bytes(hidden[AFTER], false).text);
}

static bool has_histograms(const struct snapshot *snapshot) {
    VEC_EACH (stack, snapshot->stacks)
        if (stack->histogram.classes)
            return true;
    return false;
}

struct sheet *compare_sheets(const struct sheet *earlier, const struct sheet *later,
                             struct stack_map *map) {
    struct sheet *sheet = sheet_like(later);
    const struct snapshot *before = earlier->snapshot, *after = later->snapshot;
    struct snapshot *result = sheet->snapshot;
    struct comparer comparer = {
        .sheets = {earlier, later}, .sides = {before, after}, .sheet = sheet, .result = result};
    comparer.has_histograms = has_histograms(before) && has_histograms(after);
    result->has_tree &= before->has_tree;
    sheet->difference = ARENA_NEW(&result->arena, struct difference, 1);
    sheet->difference->before_name = snapshot_intern(result, before->texts[TEXT_NAME]);
    sheet->difference->before_label = snapshot_intern(result, before->texts[TEXT_LABEL]);
    sheet->difference->before = balance_of(before);
    sheet->difference->after = balance_of(after);
    compare_heads(result, before, after);
    family_subtract_members(sheet, earlier);
    if (snapshots_are_of_one_run(before, after))
        compare_warn_of_replacement(result);
    comparer.keys = frame_keys_for(&comparer.arena, comparer.sides);
    sheet->matched_by = comparer.keys.matching;
    for (int side = BEFORE; side <= AFTER; side++)
        comparer.holders[side] =
            ARENA_NEW(&comparer.arena, uint32_t, comparer.sides[side]->holders.count + 1);
    if (before->holders.count && after->holders.count)
        moved_holders_pair(comparer.sheets, result, comparer.holders);
    add_folded_matches(&comparer);
    uint32_t *from_after = add_side(&comparer, AFTER);
    uint32_t *from_before = add_side(&comparer, BEFORE);
    if (map) {
        *map = (struct stack_map){.from_before = from_before, .from_after = from_after};
    } else {
        free(from_before);
        free(from_after);
    }
    if (comparer.keys.matching == MATCH_BY_NAME)
        VEC_EACH (match, comparer.matches)
            prefer_the_holder(match);
    lend_frames(&comparer);
    flag_possibly_hidden(&comparer);
    family_hide_spoiled_figures(sheet);
    VEC_FREE(comparer.matches);
    VEC_FREE(comparer.path);
    VEC_FREE(comparer.other);
    index_release(&comparer.index);
    arena_release(&comparer.arena);
    return sheet;
}
