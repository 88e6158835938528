#include "report/analysis/compare.h"

#include "base/text.h"
#include "report/analysis/family_changes.h"
#include "report/analysis/frame_keys.h"

#include <string.h>

enum { BEFORE, AFTER };
#define CALL_FIGURES (HEAP_FIGURES & ~LIVE_FIGURES)

struct match {
    const struct stack *shown; /* lends its frames: the largest, of the later side if that fits */
    uint8_t side, sides;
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
    const struct snapshot *sides[2]; /* of those */
    struct arena arena;
    struct frame_keys keys;
    struct sheet *sheet;
    struct snapshot *result;   /* of that */
    VEC(struct match) matches; /* by its row */
    struct index index;
    struct key_list path, other;
    uint32_t *holders[2]; /* each side's, as the result numbers them */
    uint32_t holder;      /* of the stack whose keys are in `path` */
    bool has_histograms;
    size_t longest_fold; /* the most keys before the mark of a folded row; 0 if there is none */
    uint32_t fold_key;   /* of that mark */
};

bool compare_is_one_run(const struct snapshot *before, const struct snapshot *after) {
    return before->facts[FACT_RUN_ID] == after->facts[FACT_RUN_ID] &&
           before->facts[FACT_RUN_ID] != RUN_ID_UNKNOWN;
}

static bool is_piece(const struct frame *frame) {
    return frame->flags & FRAME_INLINED || (frame->function && strstr(frame->function, ".part."));
}

static void list_keys(const struct comparer *comparer, int side, const struct stack *stack,
                      struct key_list *list) {
    const struct snapshot *snapshot = comparer->sides[side];
    const uint32_t *keys = comparer->keys.keys[side];
    bool by_name = comparer->keys.matching == MATCH_BY_NAME;
    uint32_t depth = by_name ? stack_depth_to_main(snapshot, stack) : stack->depth, count = 0;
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

static void look_at(struct comparer *comparer, int side, const struct stack *stack) {
    list_keys(comparer, side, stack, &comparer->path);
    comparer->holder = holder_import_from_any_build(
        comparer->result, comparer->sides[side], sheet_row(comparer->sheets[side], stack)->holder,
        comparer->holders[side]);
}

/* The row whose keys are `comparer->path`, or UINT32_MAX. */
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
    return UINT32_MAX;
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
    if (id == UINT32_MAX) {
        id = (uint32_t)comparer->matches.count;
        index_add(&comparer->index, hash, id);
        VEC_PUSH(comparer->matches, (struct match){stack, (uint8_t)side, 0});
        VEC_PUSH(result->stacks, (struct stack){.heap = snapshot_intern(result, stack->heap)});
        *sheet_edit_row(comparer->sheet, id) = (struct row){
            .before = ARENA_NEW(&result->arena, int64_t, FIGURE_COUNT), .holder = comparer->holder};
    }
    return id;
}

/* The shortest folded row that starts as `comparer->path` does, or UINT32_MAX. */
static uint32_t find_fold(struct comparer *comparer, const char *heap) {
    struct key_list *path = &comparer->path;
    size_t count = path->count;
    uint32_t id = UINT32_MAX;
    for (size_t length = 1; id == UINT32_MAX && length < count && length <= comparer->longest_fold;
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

/* A stack that one side has folded may be whole in the other, which would look like growth in one
 * row and shrinkage in another. So each folded stack gets its row first, and that takes from both
 * sides the stacks that start as it does. If it holds nothing live, it takes only their counts of
 * calls, and their live blocks keep their whole paths. */
static void add_folded_matches(struct comparer *comparer) {
    for (int pass = 0; pass < 4; pass++) {
        int side = pass % 2 ? BEFORE : AFTER;
        VEC_EACH (stack, comparer->sides[side]->stacks) {
            if (!stack_is_folded(comparer->sides[side], stack))
                continue;
            look_at(comparer, side, stack);
            comparer->fold_key = comparer->path.items[comparer->path.count - 1];
            if (comparer->path.count - 1 > comparer->longest_fold)
                comparer->longest_fold = comparer->path.count - 1;
            uint32_t id = pass < 2 ? find_or_add_match(comparer, side, stack)
                                   : find_fold(comparer, stack->heap);
            if (id != UINT32_MAX) /* an estimate's error needs the calls beside the live bytes */
                comparer->matches.items[id].takes_live |=
                    holds_anything(stack) || snapshot_knows(comparer->result, FACT_SAMPLE_BYTES);
        }
        if (pass == 1 && !comparer->longest_fold)
            return;
    }
}

/* `figures` is a set of them. */
static void add_figures(struct comparer *comparer, uint32_t id, int side, const struct stack *stack,
                        uint32_t figures) {
    struct snapshot *result = comparer->result;
    struct stack *sum = &result->stacks.items[id];
    int64_t *before = comparer->sheet->rows.items[id].before;
    stack_add_allocator(result, sum, stack->allocator);
    if (figures & LIVE_FIGURES)
        sum->variance += stack->variance;
    if (comparer->has_histograms && figures & CALL_FIGURES)
        histogram_add(&result->arena, &sum->histogram, &stack->histogram, side == AFTER ? 1 : -1);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        int64_t value = (result->has_figures & figures) >> figure & 1 ? stack->figures[figure] : 0;
        sum->figures[figure] += side == AFTER ? value : -value;
        before[figure] += side == AFTER ? 0 : value;
    }
}

/* Returns the row that has its live blocks. */
static uint32_t add_stack(struct comparer *comparer, int side, const struct stack *stack) {
    look_at(comparer, side, stack);
    uint32_t fold = find_fold(comparer, stack->heap), figures = UINT32_MAX;
    if (fold != UINT32_MAX) {
        bool takes_all = comparer->matches.items[fold].takes_live || !holds_anything(stack);
        add_figures(comparer, fold, side, stack, takes_all ? UINT32_MAX : CALL_FIGURES);
        if (takes_all) {
            comparer->matches.items[fold].sides |= 1U << side;
            return fold;
        }
        figures = ~CALL_FIGURES;
    }
    uint32_t id = find_or_add_match(comparer, side, stack);
    struct match *match = &comparer->matches.items[id];
    if (side == match->side && stack->figures[LIVE_BYTES] > match->shown->figures[LIVE_BYTES])
        match->shown = stack;
    if (side == BEFORE && (!match->count_before++ ||
                           stack->figures[LIVE_BYTES] > match->largest_before->figures[LIVE_BYTES]))
        match->largest_before = stack;
    match->sides |= 1U << side;
    add_figures(comparer, id, side, stack, figures);
    return id;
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
        for (size_t depth = match->sides == 3 ? 0 : comparer->path.count;
             depth && !row->may_be_hidden; depth--) {
            comparer->path.items[depth - 1] = KEY_HIDDEN;
            comparer->path.count = depth;
            uint32_t leaf = find_match(comparer, hash_path(comparer), NULL);
            row->may_be_hidden =
                leaf != UINT32_MAX && comparer->matches.items[leaf].sides & ~match->sides;
        }
    }
    snapshot_add_message(
        comparer->result, WARNING_THRESHOLD_IN_PAIR,
        "massif's threshold hid %s before and %s after; a path marked ? may have been among those "
        "bytes, and changed less than it seems (record with --threshold=0)",
        text_bytes(hidden[BEFORE], false).text, text_bytes(hidden[AFTER], false).text);
}

/* Slack that only one side knows must go in with the rest, as it does on the other. */
static int64_t lone_slack(const struct snapshot *side, const struct snapshot *other) {
    return snapshot_knows(side, FACT_SLACK_BYTES) && !snapshot_knows(other, FACT_SLACK_BYTES)
               ? side->facts[FACT_SLACK_BYTES]
               : 0;
}

static void subtract_facts(struct snapshot *result, const struct snapshot *before,
                           const struct snapshot *after) {
    for (enum fact fact = FACT_TIME_MS; fact < FACT_COUNT; fact++) {
        bool is_amount = (fact >= FACT_UNRECORDED_BYTES && fact != FACT_ARENAS) ||
                         fact == FACT_PEAK_BYTES || fact == FACT_UNKNOWN_FREES ||
                         (fact == FACT_TIME_MS && compare_is_one_run(before, after));
        if (is_amount && snapshot_knows(before, fact))
            result->facts[fact] -= before->facts[fact];
        else if (is_amount || fact == FACT_TIME_MS)
            result->has_facts &= ~(1ULL << fact);
    }
    result->facts[FACT_OTHER_BYTES] += lone_slack(after, before) - lone_slack(before, after);
    if (before->facts[FACT_LOST_EVENTS] > after->facts[FACT_LOST_EVENTS])
        snapshot_set(result, FACT_LOST_EVENTS, before->facts[FACT_LOST_EVENTS]);
    if (before->facts[FACT_SAMPLE_BYTES] > after->facts[FACT_SAMPLE_BYTES])
        snapshot_set(result, FACT_SAMPLE_BYTES, before->facts[FACT_SAMPLE_BYTES]);
    result->has_figures = (after->has_figures & before->has_figures) |
                          ((after->has_figures | before->has_figures) & NAMED_FIGURES);
    result->has_facts &= ~(1ULL << FACT_SCAN_PAUSE_US);
    if (!snapshot_knows(before, FACT_HOLDER_COUNT))
        result->has_facts &= ~(1ULL << FACT_HOLDER_COUNT);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        result->totals[figure] =
            snapshot_has(result, figure) ? after->totals[figure] - before->totals[figure] : 0;
    /* A later snapshot lists the earlier one's pauses, and knows how they ended. */
    bool is_told = compare_is_one_run(before, after) && snapshot_knows(after, FACT_PAUSED_MS);
    VEC_EACH (warning, before->warnings)
        if (!is_told || warning->kind != WARNING_PAUSED)
            snapshot_add_message(result, warning->kind, "%s", warning->text);
    VEC_EACH (note, before->notes)
        if (note->kind < NOTE_FOLDED ||
            (note->kind != NOTE_RUNTIME && !message_find(&after->notes, note->kind)))
            snapshot_add_message(result, note->kind, "%s", note->text);
    VEC_EACH (unread_count, before->unread_counts)
        snapshot_add_unread_count(
            result,
            (struct unread_count){unread_count->kind, unread_count->name, -unread_count->amount});
    if (!before->unread_counts.count || !after->unread_counts.count)
        result->unread_counts.count = 0;
}

/* A new block that takes the place of an unknown one adds to the figures, and its forerunner's free
 * takes nothing from them. */
static void warn_of_replacement(struct snapshot *result) {
    int64_t frees = result->facts[FACT_UNKNOWN_FREES];
    if (!snapshot_knows(result, FACT_UNKNOWN_FREES) || frees <= 0 ||
        (!message_find(&result->warnings, WARNING_LATE_START) &&
         !message_find(&result->warnings, WARNING_PAUSED)))
        return;
    snapshot_add_message(result, WARNING_REPLACED,
                         "%s older block%s that had not been recorded %s freed meanwhile, so what "
                         "looks like growth may only replace %s; "
                         "%s--by holder counts them too",
                         text_count(frees, false).text, text_plural(frees),
                         frees == 1 ? "was" : "were", frees == 1 ? "it" : "them",
                         snapshot_knows(result, FACT_WHOLE_HEAP_BYTES)
                             ? ""
                             : "between two runs of `mtracer holders`, ");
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
    subtract_facts(result, before, after);
    family_subtract_members(sheet, earlier);
    if (compare_is_one_run(before, after))
        warn_of_replacement(result);
    comparer.keys = frame_keys_for(&comparer.arena, comparer.sides);
    sheet->matched_by = comparer.keys.matching;
    for (int side = BEFORE; side <= AFTER; side++)
        comparer.holders[side] =
            ARENA_NEW(&comparer.arena, uint32_t, comparer.sides[side]->holders.count + 1);
    add_folded_matches(&comparer);
    uint32_t *ids[2];
    for (int side = AFTER; side >= BEFORE; side--) {
        const struct snapshot *from = comparer.sides[side];
        ids[side] = must_calloc(from->stacks.count, sizeof(uint32_t));
        for (size_t i = 0; i < from->stacks.count; i++)
            ids[side][i] = add_stack(&comparer, side, &from->stacks.items[i]);
        int64_t sign = side == AFTER ? 1 : -1;
        VEC_EACH (group, from->lost_groups)
            if (snapshot_has(result, INDIRECT_BYTES))
                VEC_PUSH(result->lost_groups,
                         (struct lost_group){ids[side][group->leader], ids[side][group->stack],
                                             sign * group->bytes, sign * group->blocks});
    }
    if (map) {
        *map = (struct stack_map){ids[BEFORE], ids[AFTER]};
    } else {
        free(ids[BEFORE]);
        free(ids[AFTER]);
    }
    for (size_t id = 0; comparer.keys.matching == MATCH_BY_NAME && id < comparer.matches.count;
         id++)
        prefer_the_holder(&comparer.matches.items[id]);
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
