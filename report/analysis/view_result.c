/* Each original row is skipped, hidden, or merged into the new row that has its path or its holder.
 * path_builder.h makes the paths. */
#include "report/analysis/view_result.h"

#include "report/analysis/containers.h"
#include "report/analysis/earlier_stacks.h"
#include "report/analysis/group_rows.h"
#include "report/analysis/holder_rows.h"
#include "report/analysis/inlined_rows.h"
#include "report/analysis/path_builder.h"
#include "report/analysis/suppressor.h"
#include "snapshot/holders.h"
#include "snapshot/memory_groups.h"
#include "snapshot/stack_index.h"

#include <sys/param.h>

#define NOT_HIDDEN HIDDEN_REASONS
enum { NO_WEIGHT = -1 };

struct applier {
    const struct sheet *sheet;
    const struct snapshot *from; /* the snapshot of `sheet` */
    const struct view *view;
    struct view_result viewed;
    bool has_optimised_rows;
    struct earlier_stack *earlier_stacks;
    size_t number; /* of the original stack that is being applied */
    struct path_builder *paths;
    struct suppressor *suppressor;
    struct stack_index index;
    VEC(uint32_t) labels;      /* the frames that spell_holder last made */
    uint8_t *holder_kinds;     /* by original holder: the kinds of the patterns that it matches */
    uint32_t *containers;      /* by original holder; NULL if each has a row of its own */
    uint32_t *new_holders;     /* by original holder */
    VEC(int64_t) weights;      /* by new stack: of the largest original in it, or NO_WEIGHT */
    VEC(uint32_t) holder_rows; /* by new holder: its stack, from 1 */
};

static enum hidden_reason reason_to_hide(struct applier *applier, const struct stack *stack,
                                         uint32_t holder, bool is_suppressed) {
    /* Whoever made a labelled row has applied the filters. */
    if (stack->depth && stack_frame(applier->from, stack, 0)->flags & FRAME_LABEL)
        return NOT_HIDDEN;
    unsigned kinds =
        applier->holder_kinds[holder] | path_builder_kinds_matching(applier->paths, stack);
    if (kinds & 1U << PATTERN_SUPPRESS || is_suppressed)
        return HIDDEN_SUPPRESSED;
    if (kinds & 1U << PATTERN_IGNORE)
        return HIDDEN_IGNORED;
    bool has_focus = applier->view->filter.kinds & 1U << PATTERN_FOCUS;
    if (has_focus && !(kinds & 1U << PATTERN_FOCUS))
        return HIDDEN_UNFOCUSED;
    return NOT_HIDDEN;
}

static uint32_t find_path_row(struct applier *applier, const struct stack *stack, uint32_t holder) {
    struct earlier_stack earlier = {0};
    if (applier->earlier_stacks)
        earlier = applier->earlier_stacks[applier->number];
    size_t number = earlier.shown ? earlier.shown - 1 : applier->number;
    const struct stack *shown = earlier.shown ? &applier->from->stacks.items[number] : stack;
    struct built_path path = path_builder_build(applier->paths, shown, number);
    struct snapshot *to = applier->viewed.sheet->snapshot;
    uint32_t id = stack_index_find_or_add_tagged(&applier->index, to, path.frames, path.depth,
                                                 stack->heap, holder);
    struct row *row = sheet_edit_row(applier->viewed.sheet, id);
    row->holder = holder;
    row->is_shortened |= path.is_shortened;
    row->has_nameless_callee |= path.has_nameless_callee;
    row->frees_late |= path.frees_late;
    row->has_restored_frames |= earlier.is_restored;
    if (earlier.inlined)
        row->inlined = earlier.inlined;
    if (path.optimised_language && applier->view->simplifies && stack->figures[LIVE_BYTES] > 0) {
        row->optimised_language = path.optimised_language;
        applier->has_optimised_rows = true;
    }
    return id;
}

/* Fills `applier->labels` with a frame for each step of the holder, the root last. */
static void spell_holder(struct applier *applier, uint32_t holder) {
    struct snapshot *to = applier->viewed.sheet->snapshot;
    applier->labels.count = 0;
    for (; holder; holder = holder_at(to, holder)->parent) {
        struct holder step = *holder_at(to, holder);
        struct frame frame = {
            .file = step.file, .line = step.file ? step.line : 0, .flags = FRAME_LABEL};
        step.module = step.file = NULL; /* the name must be the same in every build */
        frame.function = holder_rows_label(&to->arena, to, &step);
        if (frame.function && step.doubt)
            frame.function = arena_printf(&to->arena, "%s " UNSURE_MARK, frame.function);
        if (frame.function)
            VEC_PUSH(applier->labels, snapshot_add_frame(to, frame));
    }
}

/* A stack with no frames weighs less than any other. */
static int64_t weight_of(const struct stack *stack, enum figure metric) {
    if (!stack->depth)
        return 0;
    return llabs(stack->figures[metric]) + 1;
}

static uint32_t common_depth(const struct stack *shown, struct built_path path) {
    uint32_t common = 0;
    while (common < shown->depth && common < path.depth &&
           shown->frames[common] == path.frames[common])
        common++;
    return common;
}

/* A holder has one row. It shows the frames that all its stacks start with; or, if there are none,
 * the largest stack. Blocks that were not recorded only say that there may be others. */
static void lend_path(struct applier *applier, const struct stack *stack, uint32_t id) {
    struct snapshot *to = applier->viewed.sheet->snapshot;
    struct stack *shown = &to->stacks.items[id];
    struct row *row = sheet_edit_row(applier->viewed.sheet, id);
    int64_t weight = weight_of(stack, applier->view->metric);
    int64_t most = applier->weights.items[id];
    bool is_first = most == NO_WEIGHT;
    struct built_path path = path_builder_build(applier->paths, stack, applier->number);
    uint32_t common = common_depth(shown, path);
    if (!is_first && !common && (shown->depth || path.depth))
        row->has_other_paths = true;
    if (is_first || (row->has_other_paths && weight > most)) {
        shown->depth = (uint32_t)path.depth;
        shown->frames = arena_copy(&to->arena, path.frames, path.depth * sizeof *shown->frames);
        row->is_shortened = path.is_shortened;
    } else if (!row->has_other_paths) {
        row->is_shortened |= common < shown->depth || common < path.depth;
        shown->depth = common;
    }
    applier->weights.items[id] = row->lender_bytes = MAX(most, weight);
}

static uint32_t find_holder_row(struct applier *applier, const struct stack *stack,
                                uint32_t original) {
    const struct view *view = applier->view;
    struct snapshot *to = applier->viewed.sheet->snapshot;
    if (applier->containers)
        original = applier->containers[original];
    uint32_t holder = holder_rows_import(to, applier->from, original, view, applier->new_holders);
    if (view->grouping == BY_HOLDER && !view->merges_addresses && !view->draws_holders)
        return find_path_row(applier, stack, holder);
    while (applier->holder_rows.count <= holder)
        VEC_PUSH(applier->holder_rows, 0);
    uint32_t *row = &applier->holder_rows.items[holder];
    if (!*row) {
        spell_holder(applier, view->draws_holders ? holder : 0);
        snapshot_add_stack(to, applier->labels.items, applier->labels.count);
        sheet_edit_row(applier->viewed.sheet, to->stacks.count - 1)->holder = holder;
        VEC_PUSH(applier->weights, NO_WEIGHT);
        *row = (uint32_t)to->stacks.count;
    }
    if (!view->draws_holders)
        lend_path(applier, stack, *row - 1);
    return *row - 1;
}

/* A copy of one original row, of which a view may suppress a part. */
struct part {
    struct stack stack;
    struct row row;
};

/* A row may have blocks from under a doubt that starts below its own holder. */
static void weigh_doubt(struct applier *applier, struct row *row, const struct part *part) {
    uint32_t doubted = holder_doubted(applier->from, part->row.holder);
    int64_t bytes = llabs(part->stack.figures[LIVE_BYTES]);
    row->doubt_lead += doubted ? bytes : -bytes;
    if (doubted && (!row->doubted || row->doubt_lead < 2 * bytes))
        row->doubted = holder_import(applier->viewed.sheet->snapshot, applier->from, doubted,
                                     applier->new_holders);
}

static uint32_t merge(struct applier *applier, const struct part *part) {
    struct snapshot *to = applier->viewed.sheet->snapshot;
    const struct stack *stack = &part->stack;
    uint32_t id;
    if (grouping_needs_scan(applier->view->grouping))
        id = find_holder_row(applier, stack, part->row.holder);
    else
        id = find_path_row(applier, stack, 0);
    struct stack *sum = &to->stacks.items[id];
    enum figure metric = applier->view->metric;
    if (figure_is_of_pages(metric) && llabs(stack->figures[metric]) >= llabs(sum->figures[metric]))
        sheet_edit_row(applier->viewed.sheet, id)->memory_kind = memory_kind_of(stack);
    stack_add(sum, stack);
    if (applier->view->has_histograms)
        histogram_add(&to->arena, &sum->histogram, &stack->histogram, 1);
    struct row *row = sheet_edit_row(applier->viewed.sheet, id);
    row->may_be_hidden |= part->row.may_be_hidden;
    if (applier->view->grouping == BY_HOLDER)
        weigh_doubt(applier, row, part);
    if (!part->row.before)
        return id;
    if (!row->before)
        row->before = ARENA_NEW(&to->arena, int64_t, FIGURE_COUNT);
    for (int figure = 0; figure < FIGURE_COUNT; figure++)
        row->before[figure] += part->row.before[figure];
    return id;
}

void hidden_add(struct hidden *hidden, const struct stack *stack) {
    hidden->stacks++;
    for (int figure = 0; figure < FIGURE_COUNT; figure++)
        hidden->figures[figure] += stack->figures[figure];
}

/* True if the rules suppress the whole stack. Of leaks they may suppress a part, which is then
 * moved from `rest` to what is hidden. */
static bool take_suppressed(struct applier *applier, size_t number, struct part *rest) {
    if (!applier->suppressor || !(LEAK_FIGURES >> applier->view->metric & 1))
        return suppressor_covers(applier->suppressor, number);
    struct suppressed_part part = suppressor_lost_part(applier->suppressor, number);
    int64_t blocks_before = rest->row.before ? rest->row.before[UNREACHABLE_BLOCKS] : 0;
    if (!part.figures[UNREACHABLE_BLOCKS] && !part.before[UNREACHABLE_BLOCKS])
        return false;
    if (part.figures[UNREACHABLE_BLOCKS] == rest->stack.figures[UNREACHABLE_BLOCKS] &&
        part.before[UNREACHABLE_BLOCKS] == blocks_before)
        return true;
    struct hidden *hidden = &applier->viewed.hidden[HIDDEN_SUPPRESSED];
    hidden->stacks++;
    if (rest->row.before)
        rest->row.before = arena_copy(&applier->viewed.sheet->snapshot->arena, rest->row.before,
                                      sizeof part.before);
    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        hidden->figures[figure] += part.figures[figure];
        rest->stack.figures[figure] -= part.figures[figure];
        if (rest->row.before)
            rest->row.before[figure] -= part.before[figure];
    }
    return false;
}

static bool focus_matches_nothing(struct applier *applier) {
    if (!(applier->view->filter.kinds & 1U << PATTERN_FOCUS) ||
        applier->view->grouping == BY_THREAD || applier->view->grouping == BY_PROCESS)
        return false;
    if (path_builder_any_frame_matches(applier->paths, PATTERN_FOCUS))
        return false;
    for (size_t id = 1; id <= applier->from->holders.count; id++)
        if (applier->holder_kinds[id] & 1U << PATTERN_FOCUS)
            return false;
    return true;
}

/* Whether a view by holder is about that holder's blocks. */
static bool takes_holder(const struct applier *applier, uint32_t holder) {
    enum held held = applier->view->held;
    if (!holder)
        return false;
    if (held == HELD_OR_LOST)
        return true;
    return holder_rows_is_lost(applier->from, holder) == (held == ONLY_LOST);
}

/* Returns the new row of that original stack, or UINT32_MAX if it is skipped or hidden. */
static uint32_t apply_to_stack(struct applier *applier, size_t number, bool metric_only) {
    const struct view *view = applier->view;
    const struct stack *stack = &applier->from->stacks.items[number];
    const struct row *row = sheet_row(applier->sheet, stack);
    applier->number = number;
    if (grouping_needs_scan(view->grouping) && !takes_holder(applier, row->holder))
        return UINT32_MAX;
    if (view->only_outside_heap && memory_kind_of(stack) == MEMORY_HEAP)
        return UINT32_MAX;
    bool counts = !metric_only || stack_has_metric(stack, view->metric);
    /* A layout that sums rows needs the unchanged ones too, for what its sums were before. */
    if (!counts &&
        (view->layout == LAYOUT_RANKED || !sheet_before(applier->sheet, stack, view->metric)))
        return UINT32_MAX;
    struct part rest = {.stack = *stack, .row = *row};
    bool is_suppressed = take_suppressed(applier, number, &rest);
    enum hidden_reason reason = reason_to_hide(applier, stack, row->holder, is_suppressed);
    if (reason == NOT_HIDDEN)
        return merge(applier, &rest);
    if (counts)
        hidden_add(&applier->viewed.hidden[reason], &rest.stack);
    return UINT32_MAX;
}

/* Patterns apply to holders only once the stacks have been split by them. */
static uint8_t *kinds_of_holders(const struct snapshot *snapshot, const struct filter *filter) {
    if (snapshot->holdings.count)
        return filter_kinds_of_holders(&(struct filter){0}, snapshot);
    return filter_kinds_of_holders(filter, snapshot);
}

/* No focus matches what has no stack. */
static void add_groups(struct view_result *viewed, const struct view *view) {
    struct snapshot *to = viewed->sheet->snapshot;
    size_t first = to->stacks.count;
    unsigned kinds = ALL_MEMORY_KINDS;
    if (view->only_outside_heap)
        kinds &= ~(1U << MEMORY_HEAP | 1U << MEMORY_SLACK);
    group_rows_add(viewed->sheet, GROUP_ROWS_WITH_COUNTS, kinds);
    if (!(view->filter.kinds & 1U << PATTERN_FOCUS))
        return;
    for (size_t i = first; i < to->stacks.count; i++)
        hidden_add(&viewed->hidden[HIDDEN_UNFOCUSED], &to->stacks.items[i]);
    to->stacks.count = first;
}

static void merge_inlined_rows(struct view_result *viewed, size_t original_count) {
    struct view_result trial = *viewed;
    struct ranking ranking = view_result_rank(&trial, &(struct view){0}, 0, false);
    uint32_t *heirs = inlined_rows_merge(viewed->sheet, ranking.items, ranking.count);
    for (uint32_t *row = viewed->stack_map; row < viewed->stack_map + original_count; row++)
        if (*row != UINT32_MAX && heirs[*row])
            *row = heirs[*row] - 1;
    free(heirs);
    VEC_FREE(ranking);
}

/* Frees all but `applier->viewed`. */
static void release_applier(struct applier *applier) {
    path_builder_free(applier->paths);
    suppressor_free(applier->suppressor);
    free(applier->holder_kinds);
    free(applier->new_holders);
    free(applier->containers);
    free(applier->earlier_stacks);
    VEC_FREE(applier->weights);
    VEC_FREE(applier->holder_rows);
    VEC_FREE(applier->labels);
    stack_index_release(&applier->index);
}

struct view_result view_apply(const struct sheet *sheet, const struct view *view,
                              bool metric_only) {
    const struct snapshot *snapshot = sheet->snapshot;
    struct sheet *result = sheet_like(sheet);
    struct applier applier = {
        .sheet = sheet,
        .from = snapshot,
        .view = view,
        .viewed = {.sheet = result,
                   .stack_map = must_calloc(snapshot->stacks.count, sizeof(uint32_t))},
        .paths = path_builder_new(snapshot, view, result->snapshot),
        .suppressor = suppressor_new(&view->filter.suppressions, sheet),
        .holder_kinds = kinds_of_holders(snapshot, &view->filter),
        .new_holders = must_calloc(snapshot->holders.count + 1, sizeof(uint32_t)),
    };
    if (view->grouping == BY_HOLDER && view->simplifies && view->merges_addresses &&
        !view->draws_holders && !view->depth)
        applier.containers = containers_find(sheet);
    if (view->simplifies && !grouping_needs_scan(view->grouping))
        applier.earlier_stacks = earlier_stacks_find(sheet);
    for (size_t i = 0; i < snapshot->stacks.count; i++)
        applier.viewed.stack_map[i] = apply_to_stack(&applier, i, metric_only);
    if (applier.has_optimised_rows && sheet->difference && view->grouping == BY_STACK &&
        view->metric == LIVE_BYTES && view->layout == LAYOUT_RANKED && metric_only)
        merge_inlined_rows(&applier.viewed, snapshot->stacks.count);
    if (view->metric == RESIDENT_BYTES || view->metric == PRIVATE_BYTES)
        add_groups(&applier.viewed, view);
    struct missing_names missing = path_builder_missing_names(applier.paths);
    applier.viewed.has_unnamed_frames = missing.has_unnamed_frames;
    applier.viewed.module_without_lines = missing.module_without_lines;
    applier.viewed.focus_matches_nothing = focus_matches_nothing(&applier);
    if (applier.viewed.focus_matches_nothing)
        snapshot_add_message(result->snapshot, NOTE_OTHER,
                             "--focus matches no function, file or module here");
    release_applier(&applier);
    return applier.viewed;
}

void view_result_release(struct view_result *viewed) {
    sheet_free(viewed->sheet);
    free(viewed->stack_map);
}

int64_t view_result_total(const struct view_result *viewed, enum figure figure) {
    int64_t total = viewed->sheet->snapshot->totals[figure];
    for (int reason = 0; reason < HIDDEN_SMALL; reason++)
        total -= viewed->hidden[reason].figures[figure];
    return total;
}

struct sheet *view_holders_as_stacks(const struct sheet *sheet, const struct filter *filter) {
    struct view_result viewed = view_apply(
        sheet, &(struct view){.grouping = BY_HOLDER, .filter = *filter, .draws_holders = true},
        true);
    struct snapshot *drawn = viewed.sheet->snapshot;
    drawn->has_figures &= LIVE_FIGURES | 1U << UNREACHABLE_BYTES | 1U << UNREACHABLE_BLOCKS;
    VEC_EACH (stack, drawn->stacks) {
        if (holder_rows_is_lost(drawn, sheet_row(viewed.sheet, stack)->holder)) {
            stack->figures[UNREACHABLE_BYTES] = stack->figures[LIVE_BYTES];
            stack->figures[UNREACHABLE_BLOCKS] = stack->figures[LIVE_BLOCKS];
        }
    }
    VEC_EACH (row, viewed.sheet->rows)
        row->holder = row->doubted = 0;
    free(viewed.stack_map);
    return viewed.sheet;
}
