#include "report/analysis/view_result.h"

#include "base/text.h"
#include "report/analysis/estimate.h"
#include "report/analysis/holder_rows.h"
#include "report/analysis/suppressor.h"
#include "snapshot/function_names.h"
#include "snapshot/languages.h"
#include "snapshot/stack_index.h"

#include <string.h>

enum { ALLOCATOR_DEPTH_LIMIT = 64 };

/* What the view makes of one original frame. */
struct treatment {
    bool is_known;
    bool is_inlined, is_of_language;
    uint8_t role, kinds, author;
    uint32_t as_first, as_caller; /* new frames, from 1; 0 until needed */
    uint32_t first_columns, caller_columns;
};

struct applier {
    const struct sheet *sheet;
    const struct snapshot *from; /* of that */
    const struct view *view;
    struct view_result viewed;
    struct treatment *treatments;
    struct suppressor *suppressor;
    VEC(uint32_t) path;
    struct stack_index index;
    struct buffer text;
    bool *modules_with_lines;
    bool simplifies_languages; /* the view simplifies, and some frame is of a language */
    uint8_t *holder_kinds;     /* of the patterns that each matches */
    uint32_t *new_holders;     /* both by original holder */
    VEC(int64_t) weights;      /* by new stack: of the largest original in it, or -1 */
    VEC(uint32_t) holder_rows; /* by new holder: its stack, from 1 */
};

/* Whether a row stands for the function, file or module of a path's first frame. */
static bool is_flat(const struct view *view) {
    return view->grouping != BY_STACK && !grouping_needs_scan(view->grouping);
}

static inline struct treatment *treat(struct applier *applier, uint32_t id) {
    struct treatment *treatment = &applier->treatments[id];
    if (__builtin_expect(!treatment->is_known, 0)) {
        const struct frame *frame = &applier->from->frames.items[id];
        treatment->is_known = true;
        treatment->is_inlined = frame->flags & FRAME_INLINED;
        treatment->role = applier->view->simplifies ? frame_role(applier->from, frame) : ROLE_OWN;
        treatment->is_of_language = frame_is_of_language(frame);
        treatment->author = applier->simplifies_languages && treatment->role == ROLE_OWN
                                ? frame_author(applier->from, frame)
                                : AUTHOR_RUNTIME;
        treatment->kinds =
            (uint8_t)filter_kinds_matching(&applier->view->filter, applier->from, frame);
    }
    return treatment;
}

static struct frame group_of(const struct applier *applier, struct frame frame) {
    const struct module *module = frame_module(applier->from, &frame);
    if (applier->view->grouping == BY_FUNCTION)
        return (struct frame){.function = frame.function,
                              .shared_with = frame.shared_with,
                              .module = frame.function ? 0 : frame.module};
    if (applier->view->grouping == BY_FILE && frame.file)
        return (struct frame){.function = frame.file, .file = frame.file};
    if (applier->view->grouping == BY_FILE)
        return (struct frame){.module = frame.module};
    const char *otherwise =
        frame_language(&frame) ? frame_language(&frame) : "(module not recorded)";
    return (struct frame){.function = module ? text_basename(module->path) : otherwise,
                          .module = frame.module};
}

static bool is_of_the_system(const struct module *module) {
    return module_is_glibc(module) || text_starts(module->path, "/lib") ||
           (text_starts(module->path, "/usr/") && !text_starts(module->path, "/usr/local/"));
}

static void note_missing_names(struct applier *applier, const struct frame *frame) {
    const struct module *module = frame_module(applier->from, frame);
    if (!module || !(frame->flags & FRAME_HAS_OFFSET))
        return;
    applier->viewed.has_unnamed_frames |= !frame->function;
    if (frame->function && !frame->file && !is_of_the_system(module) &&
        !applier->modules_with_lines[frame->module])
        applier->viewed.module_without_lines =
            snapshot_intern(applier->viewed.sheet->snapshot, text_basename(module->path));
}

static uint32_t convert(struct applier *applier, uint32_t id, bool is_first, uint32_t *columns) {
    const struct view *view = applier->view;
    struct frame frame = applier->from->frames.items[id];
    bool is_mark = frame.flags & FRAME_MARKS;
    applier->text.count = 0;
    if (is_first)
        note_missing_names(applier, &frame);
    if (view->simplifies && frame.function && !is_mark && !frame.language) {
        name_add_short(&applier->text, frame.function);
        frame.function = buffer_text(&applier->text);
    }
    if (is_flat(view) && !is_mark) {
        frame = group_of(applier, frame);
    } else if (view->merges_addresses && frame.function && !is_mark) {
        /* In an interpreter the line that keeps an object is often in a caller, as in a traceback.
         */
        bool has_place = is_first || !view->merges_caller_lines || frame_is_interpreted(&frame);
        frame = (struct frame){.function = frame.function,
                               .shared_with = frame.shared_with,
                               .file = has_place ? frame.file : NULL,
                               .line = has_place ? frame.line : 0,
                               .module = has_place && !frame.file ? frame.module : 0,
                               .language = frame.language};
    }
    struct snapshot *to = applier->viewed.sheet->snapshot;
    uint32_t converted = snapshot_import_frame(to, applier->from, frame);
    if (view->path_columns) {
        applier->text.count = 0;
        frame_add_text(&applier->text, to, &to->frames.items[converted]);
        *columns = (uint32_t)text_width(buffer_text(&applier->text)) + 3;
    }
    return converted + 1;
}

/* False if it does not fit in `*room`. */
static bool add_frame(struct applier *applier, uint32_t id, size_t *room) {
    struct treatment *treatment = &applier->treatments[id];
    bool is_first = !applier->path.count;
    uint32_t *converted = is_first ? &treatment->as_first : &treatment->as_caller;
    uint32_t *columns = is_first ? &treatment->first_columns : &treatment->caller_columns;
    if (!*converted)
        *converted = convert(applier, id, is_first, columns);
    if (*columns > *room && !is_first)
        return false;
    *room -= *columns < *room ? *columns : *room;
    VEC_PUSH(applier->path, *converted - 1);
    return true;
}

static bool is_mark(const struct applier *applier, const struct stack *stack, uint32_t level) {
    return stack_frame(applier->from, stack, level)->flags & FRAME_MARKS;
}

/* A function that the compiler split in two appears to be inlined into itself. */
static bool is_second_half(const struct applier *applier, const struct stack *stack,
                           uint32_t level) {
    return applier->treatments[stack->frames[level - 1]].is_inlined &&
           stack_frame(applier->from, stack, level - 1)->function ==
               stack_frame(applier->from, stack, level)->function;
}

/* Whose frames the path shows; AUTHOR_RUNTIME, and so all, if none is of a language. */
static enum frame_author author_shown(struct applier *applier, const struct stack *stack,
                                      uint32_t start, uint32_t end) {
    enum frame_author highest = AUTHOR_RUNTIME;
    for (uint32_t level = start; applier->simplifies_languages && level < end; level++) {
        const struct treatment *treatment = treat(applier, stack->frames[level]);
        if (treatment->is_of_language && treatment->author > highest)
            highest = treatment->author;
    }
    return highest;
}

/* False if the path was cut. */
static bool build_path(struct applier *applier, const struct stack *stack) {
    const struct view *view = applier->view;
    uint32_t start = 0,
             end = view->simplifies ? stack_depth_to_main(applier->from, stack) : stack->depth;
    while (view->simplifies && end > 1 &&
           treat(applier, stack->frames[end - 1])->role == ROLE_STARTUP)
        end--;
    /* Whatever a named allocator calls is part of it. */
    for (uint32_t level = 0; view->filter.kinds & 1U << PATTERN_ALLOCATOR && level + 1 < end;
         level++)
        if (treat(applier, stack->frames[level])->kinds & 1U << PATTERN_ALLOCATOR)
            start = level + 1;
    /* An allocator gets its mappings from deep inside itself, and reports its calls from there. */
    const char *first = end ? stack_frame(applier->from, stack, 0)->function : NULL;
    bool is_inside = view->simplifies &&
                     (view->metric == MAPPED_BYTES || (first && strstr(first, "hook_invoke_")));
    for (uint32_t level = start; is_inside && level + 1 < end && level < ALLOCATOR_DEPTH_LIMIT;
         level++)
        if (treat(applier, stack->frames[level])->role == ROLE_WRAPPER)
            start = level;
    /* By module, it is the native library that is asked for. */
    enum frame_author author =
        view->grouping == BY_MODULE ? AUTHOR_RUNTIME : author_shown(applier, stack, start, end);
    uint32_t own = start;
    while (author && treat(applier, stack->frames[own])->author < author)
        own++;
    for (uint32_t level = start; !author && view->simplifies && level < end; level++) {
        enum frame_role role = treat(applier, stack->frames[level])->role;
        /* A stripped library's wrapper may reach malloc through a helper with no name. */
        if (role == ROLE_WRAPPER || (role == ROLE_LIBRARY && level == own))
            own = level + 1;
        else if (level > own || stack_frame(applier->from, stack, level)->function)
            break;
    }
    if (own > start && (own == end || is_mark(applier, stack, own)))
        own--; /* it is all library: keep the part nearest to whoever called it */
    size_t depth = is_flat(view)                               ? 1
                   : view->depth && view->grouping == BY_STACK ? view->depth
                                                               : SIZE_MAX,
           room = view->path_columns ? view->path_columns : SIZE_MAX;
    applier->path.count = 0;
    for (uint32_t level = own; level < end; level++) {
        if (level > own && view->simplifies &&
            (treat(applier, stack->frames[level])->role == ROLE_LIBRARY ||
             is_second_half(applier, stack, level) ||
             (treat(applier, stack->frames[level])->author < author &&
              !is_mark(applier, stack, level))))
            continue;
        if (applier->path.count == depth || !add_frame(applier, stack->frames[level], &room))
            return is_flat(view);
    }
    return true;
}

static enum hidden_reason reason_to_hide(struct applier *applier, const struct stack *stack,
                                         uint32_t holder, bool is_suppressed) {
    const struct filter *filter = &applier->view->filter;
    if (stack->depth && stack_frame(applier->from, stack, 0)->flags &
                            FRAME_LABEL) /* whoever made it has filtered */
        return HIDDEN_REASONS;
    unsigned kinds = applier->holder_kinds[holder];
    for (uint32_t level = 0; filter->kinds && level < stack->depth; level++)
        kinds |= treat(applier, stack->frames[level])->kinds;
    if (kinds & 1U << PATTERN_SUPPRESS || is_suppressed)
        return HIDDEN_SUPPRESSED;
    if (kinds & 1U << PATTERN_IGNORE)
        return HIDDEN_IGNORED;
    return filter->kinds & ~kinds & 1U << PATTERN_FOCUS ? HIDDEN_UNFOCUSED : HIDDEN_REASONS;
}

static uint32_t find_path(struct applier *applier, const struct stack *stack, uint32_t holder) {
    bool is_whole = build_path(applier, stack);
    struct snapshot *to = applier->viewed.sheet->snapshot;
    uint32_t id = stack_index_find_or_add_tagged(&applier->index, to, applier->path.items,
                                                 applier->path.count, stack->heap, holder);
    struct row *row = sheet_edit_row(applier->viewed.sheet, id);
    row->holder = holder;
    row->is_shortened |= !is_whole;
    return id;
}

static void spell_holder(struct applier *applier, uint32_t holder) {
    struct snapshot *to = applier->viewed.sheet->snapshot;
    applier->path.count = 0;
    for (; holder; holder = holder_at(to, holder)->parent) {
        struct holder step = *holder_at(to, holder);
        struct frame frame = {
            .file = step.file, .line = step.file ? step.line : 0, .flags = FRAME_LABEL};
        step.module = step.file = NULL; /* the name must be the same in every build */
        if ((frame.function = holder_rows_label(&to->arena, to, &step)))
            VEC_PUSH(applier->path, snapshot_add_frame(to, frame));
    }
}

/* A holder has one row. It shows the frames that all its stacks start with; or, if there are none,
 * the largest stack. Blocks that were not recorded only say that there may be others. */
static void lend_path(struct applier *applier, const struct stack *stack, uint32_t id) {
    struct snapshot *to = applier->viewed.sheet->snapshot;
    struct stack *shown = &to->stacks.items[id];
    struct row *row = sheet_edit_row(applier->viewed.sheet, id);
    int64_t weight = llabs(stack->figures[applier->view->metric]),
            *most = &applier->weights.items[id];
    weight = stack->depth ? weight + 1 : 0;
    bool is_whole = build_path(applier, stack), is_largest = weight > *most;
    uint32_t common = 0;
    while (common < shown->depth && common < applier->path.count &&
           shown->frames[common] == applier->path.items[common])
        common++;
    row->has_other_paths |= *most >= 0 && !common && shown->depth + applier->path.count;
    if (*most < 0 || (row->has_other_paths && is_largest)) {
        shown->depth = (uint32_t)applier->path.count;
        shown->frames =
            arena_copy(&to->arena, applier->path.items, shown->depth * sizeof *shown->frames);
        row->is_shortened = !is_whole;
    } else if (!row->has_other_paths) {
        row->is_shortened |= common < shown->depth || common < applier->path.count;
        shown->depth = common;
    }
    *most = is_largest ? weight : *most;
}

static uint32_t find_holder_row(struct applier *applier, const struct stack *stack,
                                uint32_t original) {
    const struct view *view = applier->view;
    struct snapshot *to = applier->viewed.sheet->snapshot;
    uint32_t holder = holder_rows_import(to, applier->from, original, view, applier->new_holders);
    if (view->grouping == BY_HOLDER && !view->merges_addresses && !view->draws_holders)
        return find_path(applier, stack, holder);
    while (applier->holder_rows.count <= holder)
        VEC_PUSH(applier->holder_rows, 0);
    uint32_t *row = &applier->holder_rows.items[holder];
    if (!*row) {
        spell_holder(applier, view->draws_holders ? holder : 0);
        snapshot_add_stack(to, applier->path.items, applier->path.count);
        sheet_edit_row(applier->viewed.sheet, to->stacks.count - 1)->holder = holder;
        VEC_PUSH(applier->weights, -1);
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

static uint32_t merge(struct applier *applier, const struct part *part) {
    struct snapshot *to = applier->viewed.sheet->snapshot;
    const struct stack *stack = &part->stack;
    uint32_t id = grouping_needs_scan(applier->view->grouping)
                      ? find_holder_row(applier, stack, part->row.holder)
                      : find_path(applier, stack, 0);
    struct stack *sum = &to->stacks.items[id];
    stack_add(sum, stack);
    if (applier->view->has_histograms)
        histogram_add(&to->arena, &sum->histogram, &stack->histogram, 1);
    struct row *row = sheet_edit_row(applier->viewed.sheet, id);
    row->may_be_hidden |= part->row.may_be_hidden;
    if (part->row.before && !row->before)
        row->before = ARENA_NEW(&to->arena, int64_t, FIGURE_COUNT);
    for (int figure = 0; part->row.before && figure < FIGURE_COUNT; figure++)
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
    for (uint32_t id = 0; id < applier->from->frames.count; id++)
        if (treat(applier, id)->kinds & 1U << PATTERN_FOCUS)
            return false;
    for (size_t id = 1; id <= applier->from->holders.count; id++)
        if (applier->holder_kinds[id] & 1U << PATTERN_FOCUS)
            return false;
    return true;
}

struct view_result view_apply(const struct sheet *sheet, const struct view *view,
                              bool metric_only) {
    const struct snapshot *snapshot = sheet->snapshot;
    struct applier applier = {
        .sheet = sheet,
        .from = snapshot,
        .view = view,
        .viewed = {.sheet = sheet_like(sheet),
                   .stack_map = must_calloc(snapshot->stacks.count, sizeof(uint32_t))},
        .treatments = must_calloc(snapshot->frames.count, sizeof(struct treatment)),
        .suppressor = suppressor_new(&view->filter.suppressions, sheet),
        .holder_kinds = filter_kinds_of_holders(
            snapshot->holdings.count ? &(struct filter){.kinds = 0} /* not split */ : &view->filter,
            snapshot),
        .new_holders = must_calloc(snapshot->holders.count + 1, sizeof(uint32_t)),
    };
    applier.modules_with_lines = must_calloc(snapshot->modules.count + 1, sizeof(bool));
    VEC_EACH (frame,
              snapshot->frames) /* Rust's library has lines even where the program has none */
        applier.modules_with_lines[frame->module] |=
            frame->file && !text_starts(frame->file, "/rustc/");
    VEC_EACH (frame, snapshot->frames)
        applier.simplifies_languages |= view->simplifies && frame_is_of_language(frame);
    for (size_t i = 0; i < snapshot->stacks.count; i++) {
        const struct stack *stack = &snapshot->stacks.items[i];
        const struct row *row = sheet_row(sheet, stack);
        applier.viewed.stack_map[i] = UINT32_MAX;
        if (grouping_needs_scan(view->grouping) &&
            (!row->holder || (view->held && holder_rows_is_lost(snapshot, row->holder) !=
                                                (view->held == ONLY_LOST))))
            continue;
        bool counts = stack_has_metric(stack, view->metric);
        if (metric_only && !counts &&
            !(view->layout != LAYOUT_RANKED && sheet_before(sheet, stack, view->metric)))
            continue;
        struct part rest = {.stack = *stack, .row = *row};
        enum hidden_reason reason =
            reason_to_hide(&applier, stack, row->holder, take_suppressed(&applier, i, &rest));
        if (reason == HIDDEN_REASONS)
            applier.viewed.stack_map[i] = merge(&applier, &rest);
        else if (counts || !metric_only)
            hidden_add(&applier.viewed.hidden[reason], &rest.stack);
    }
    applier.viewed.focus_matches_nothing = focus_matches_nothing(&applier);
    if (applier.viewed.focus_matches_nothing)
        snapshot_add_message(applier.viewed.sheet->snapshot, NOTE_OTHER,
                             "--focus matches no function, file or module here");
    suppressor_free(applier.suppressor);
    free(applier.treatments);
    free(applier.modules_with_lines);
    free(applier.holder_kinds);
    free(applier.new_holders);
    VEC_FREE(applier.weights);
    VEC_FREE(applier.holder_rows);
    VEC_FREE(applier.path);
    VEC_FREE(applier.text);
    stack_index_release(&applier.index);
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
