#include "report/shape.h"

#include "base/text.h"
#include "report/estimate.h"
#include "report/function_names.h"

#include <string.h>

/* What the view makes of one original frame. */
struct treatment {
    bool is_known;
    bool is_inlined;
    uint8_t role, kinds;
    uint32_t as_first, as_caller; /* new frames, from 1; 0 until needed */
    uint32_t first_columns, caller_columns;
};

struct shaper {
    const struct snapshot *from;
    const struct view *view;
    struct shaped shaped;
    struct treatment *treatments;
    VEC(uint32_t) path;
    struct index index;
    struct buffer text;
};

static inline struct treatment *treat(struct shaper *shaper, uint32_t id) {
    struct treatment *treatment = &shaper->treatments[id];
    if (__builtin_expect(!treatment->is_known, 0)) {
        const struct frame *frame = &shaper->from->frames.items[id];
        treatment->is_known = true;
        treatment->is_inlined = frame->flags & FRAME_INLINED;
        treatment->role = shaper->view->folds ? frame_role(shaper->from, frame) : ROLE_OWN;
        treatment->kinds =
            (uint8_t)filter_kinds_matching(&shaper->view->filter, shaper->from, frame);
    }
    return treatment;
}

static struct frame group_of(const struct shaper *shaper, struct frame frame) {
    const struct module *module = frame_module(shaper->from, &frame);
    if (shaper->view->grouping == BY_FUNCTION)
        return (struct frame){.function = frame.function,
                              .module = frame.function ? 0 : frame.module};
    if (shaper->view->grouping == BY_FILE && frame.file)
        return (struct frame){.function = frame.file, .file = frame.file};
    if (shaper->view->grouping == BY_FILE)
        return (struct frame){.module = frame.module};
    return (struct frame){.function =
                              module ? text_basename(module->path) : "(module not recorded)",
                          .module = frame.module};
}

static uint32_t convert(struct shaper *shaper, uint32_t id, bool is_first, uint32_t *columns) {
    const struct view *view = shaper->view;
    struct frame frame = shaper->from->frames.items[id];
    bool is_mark = frame.flags & FRAME_MARKS;
    shaper->text.count = 0;
    shaper->shaped.has_unnamed_frames |=
        is_first && !frame.function && frame.flags & FRAME_HAS_OFFSET;
    if (view->folds && frame.function && !is_mark) {
        name_add_short(&shaper->text, frame.function);
        frame.function = buffer_text(&shaper->text);
    }
    if (view->grouping != BY_STACK && !is_mark) {
        frame = group_of(shaper, frame);
    } else if (view->merges_addresses && frame.function && !is_mark) {
        bool has_place = is_first || !view->merges_caller_lines;
        frame = (struct frame){.function = frame.function,
                               .file = has_place ? frame.file : NULL,
                               .line = has_place ? frame.line : 0,
                               .module = has_place && !frame.file ? frame.module : 0};
    }
    struct snapshot *to = shaper->shaped.snapshot;
    uint32_t converted = snapshot_import_frame(to, shaper->from, frame);
    if (view->path_columns) {
        shaper->text.count = 0;
        frame_add_text(&shaper->text, to, &to->frames.items[converted]);
        *columns = (uint32_t)text_width(buffer_text(&shaper->text)) + 3;
    }
    return converted + 1;
}

/* False if it does not fit in `*room`. */
static bool add_frame(struct shaper *shaper, uint32_t id, size_t *room) {
    struct treatment *treatment = &shaper->treatments[id];
    bool is_first = !shaper->path.count;
    uint32_t *converted = is_first ? &treatment->as_first : &treatment->as_caller;
    uint32_t *columns = is_first ? &treatment->first_columns : &treatment->caller_columns;
    if (!*converted)
        *converted = convert(shaper, id, is_first, columns);
    if (*columns > *room && !is_first)
        return false;
    *room -= *columns < *room ? *columns : *room;
    VEC_PUSH(shaper->path, *converted - 1);
    return true;
}

static bool is_mark(const struct shaper *shaper, const struct stack *stack, uint32_t level) {
    return stack_frame(shaper->from, stack, level)->flags & FRAME_MARKS;
}

/* A function that the compiler split in two appears to be inlined into itself. */
static bool is_second_half(const struct shaper *shaper, const struct stack *stack, uint32_t level) {
    return shaper->treatments[stack->frames[level - 1]].is_inlined &&
           stack_frame(shaper->from, stack, level - 1)->function ==
               stack_frame(shaper->from, stack, level)->function;
}

/* False if the path was cut. */
static bool build_path(struct shaper *shaper, const struct stack *stack) {
    const struct view *view = shaper->view;
    uint32_t start = 0, end = view->folds ? stack_depth_to_main(shaper->from, stack) : stack->depth;
    while (view->folds && end > 1 && treat(shaper, stack->frames[end - 1])->role == ROLE_STARTUP)
        end--;
    /* Whatever a named allocator calls is part of it. */
    for (uint32_t level = 0; view->filter.kinds & 1U << PATTERN_ALLOCATOR && level + 1 < end;
         level++)
        if (treat(shaper, stack->frames[level])->kinds & 1U << PATTERN_ALLOCATOR)
            start = level + 1;
    uint32_t own = start;
    for (uint32_t level = start; view->folds && level < end; level++) {
        enum frame_role role = treat(shaper, stack->frames[level])->role;
        /* A stripped library's wrapper may reach malloc through a helper with no name. */
        if (role == ROLE_WRAPPER || (role == ROLE_LIBRARY && level == own))
            own = level + 1;
        else if (level > own || stack_frame(shaper->from, stack, level)->function)
            break;
    }
    if (own > start && (own == end || is_mark(shaper, stack, own)))
        own--; /* it is all library: keep the part nearest to whoever called it */
    size_t depth = view->grouping != BY_STACK ? 1
                   : view->depth              ? view->depth
                                              : SIZE_MAX,
           room = view->path_columns ? view->path_columns : SIZE_MAX;
    shaper->path.count = 0;
    for (uint32_t level = own; level < end; level++) {
        if (level > own && view->folds &&
            (treat(shaper, stack->frames[level])->role == ROLE_LIBRARY ||
             is_second_half(shaper, stack, level)))
            continue;
        if (shaper->path.count == depth || !add_frame(shaper, stack->frames[level], &room))
            return view->grouping != BY_STACK;
    }
    return true;
}

static enum hidden_reason reason_to_hide(struct shaper *shaper, const struct stack *stack) {
    const struct filter *filter = &shaper->view->filter;
    if (shaper->view->grouping == BY_THREAD) /* select_threads has filtered */
        return HIDDEN_REASONS;
    unsigned kinds = 0;
    for (uint32_t level = 0; filter->kinds && level < stack->depth; level++)
        kinds |= treat(shaper, stack->frames[level])->kinds;
    if (kinds & 1U << PATTERN_SUPPRESS || filter_sequence_matches(filter, shaper->from, stack))
        return HIDDEN_SUPPRESSED;
    if (kinds & 1U << PATTERN_IGNORE)
        return HIDDEN_IGNORED;
    return filter->kinds & ~kinds & 1U << PATTERN_FOCUS ? HIDDEN_UNFOCUSED : HIDDEN_REASONS;
}

static uint32_t merge(struct shaper *shaper, const struct stack *stack, bool is_whole) {
    struct snapshot *to = shaper->shaped.snapshot;
    size_t bytes = shaper->path.count * sizeof(uint32_t);
    uint64_t hash = hash_bytes(shaper->path.items, bytes);
    struct stack *sum = NULL;
    INDEX_EACH (id, &shaper->index, hash)
        if (to->stacks.items[id].depth == shaper->path.count &&
            text_same(to->stacks.items[id].heap, stack->heap) &&
            (!bytes || !memcmp(to->stacks.items[id].frames, shaper->path.items, bytes)))
            sum = &to->stacks.items[id];
    if (!sum) {
        index_add(&shaper->index, hash, (uint32_t)to->stacks.count);
        sum = snapshot_add_stack(to, shaper->path.items, shaper->path.count);
        sum->before = stack->before ? ARENA_NEW(&to->arena, int64_t, FIGURE_COUNT) : NULL;
    }
    stack_add(sum, stack);
    sum->heap = snapshot_intern(to, stack->heap);
    if (shaper->view->has_histograms)
        histogram_add(&to->arena, &sum->histogram, &stack->histogram, 1);
    sum->is_shortened |= !is_whole;
    return (uint32_t)(sum - to->stacks.items);
}

void hidden_add(struct hidden *hidden, const struct stack *stack) {
    hidden->stacks++;
    for (int figure = 0; figure < FIGURE_COUNT; figure++)
        hidden->figures[figure] += stack->figures[figure];
}

static bool has_metric(const struct stack *stack, enum figure metric) {
    return stack->figures[metric] || stack->figures[figure_table[metric].partner];
}

struct shaped shape(const struct snapshot *snapshot, const struct view *view, bool metric_only) {
    struct shaper shaper = {
        .from = snapshot,
        .view = view,
        .shaped = {.snapshot = snapshot_like(snapshot),
                   .stack_map = must_calloc(snapshot->stacks.count, sizeof(uint32_t))},
        .treatments = must_calloc(snapshot->frames.count, sizeof(struct treatment)),
    };
    for (size_t i = 0; i < snapshot->stacks.count; i++) {
        const struct stack *stack = &snapshot->stacks.items[i];
        shaper.shaped.stack_map[i] = UINT32_MAX;
        bool counts = has_metric(stack, view->metric);
        if (metric_only && !counts &&
            !(view->layout != LAYOUT_RANKED && stack->before && stack->before[view->metric]))
            continue;
        enum hidden_reason reason = reason_to_hide(&shaper, stack);
        if (reason == HIDDEN_REASONS)
            shaper.shaped.stack_map[i] = merge(&shaper, stack, build_path(&shaper, stack));
        else if (counts || !metric_only)
            hidden_add(&shaper.shaped.hidden[reason], stack);
    }
    free(shaper.treatments);
    VEC_FREE(shaper.path);
    VEC_FREE(shaper.text);
    index_release(&shaper.index);
    return shaper.shaped;
}

void shaped_release(struct shaped *shaped) {
    snapshot_free(shaped->snapshot);
    free(shaped->stack_map);
}

int64_t shaped_total(const struct shaped *shaped, enum figure figure) {
    int64_t total = shaped->snapshot->totals[figure];
    for (int reason = 0; reason < HIDDEN_SMALL; reason++)
        total -= shaped->hidden[reason].figures[figure];
    return total;
}

int64_t shaped_threshold(const struct shaped *shaped, const struct view *view) {
    double movement = 0;
    if (!view->threshold_percent)
        return view->threshold;
    VEC_EACH (stack, shaped->snapshot->stacks)
        movement += (double)llabs(stack->figures[view->metric]);
    double least = movement * view->threshold_percent / 100;
    return (int64_t)least + ((double)(int64_t)least < least);
}

static int in_rank_order(const void *left, const void *right, void *metric) {
    const struct stack *a = *(const struct stack *const *)left,
                       *b = *(const struct stack *const *)right;
    enum figure figure = *(const enum figure *)metric;
    int64_t x = a->figures[figure], y = b->figures[figure];
    if (x == y) {
        x = a->figures[figure_table[figure].partner];
        y = b->figures[figure_table[figure].partner];
    }
    return x == y ? ORDER(a, b) : x < 0 && y < 0 ? ORDER(x, y) : ORDER(y, x);
}

static bool has_any_figure(const struct stack *stack) {
    for (int figure = 0; figure < FIGURE_COUNT; figure++)
        if (stack->figures[figure] && figure != PINNED_BYTES)
            return true;
    return false;
}

struct ranking shaped_rank(struct shaped *shaped, const struct view *view, size_t top,
                           bool keeps_zeros) {
    struct ranking ranking = {0};
    enum figure metric = view->metric;
    int64_t threshold = shaped_threshold(shaped, view);
    size_t rising = 0;
    VEC_EACH (stack, shaped->snapshot->stacks) {
        if (keeps_zeros ? !has_any_figure(stack) : !has_metric(stack, metric))
            continue;
        if (!keeps_zeros && estimate_is_noise(shaped->snapshot, stack, metric)) {
            hidden_add(&shaped->hidden[HIDDEN_NOISE], stack);
        } else if (llabs(stack->figures[metric]) < threshold) {
            hidden_add(&shaped->hidden[HIDDEN_SMALL], stack);
        } else {
            VEC_PUSH(ranking, stack);
            rising += stack->figures[metric] >= 0;
        }
    }
    if (ranking.count > 1)
        qsort_r(ranking.items, ranking.count, sizeof(struct stack *), in_rank_order, &metric);
    if (!top || ranking.count <= top)
        return ranking;
    /* The places go to the largest changes of either sign. */
    size_t up = 0, down = rising, kept = 0;
    for (size_t place = 0; place < top; place++) {
        if (down == ranking.count ||
            (up < rising &&
             (!up || ranking.items[up]->figures[metric] >= -ranking.items[down]->figures[metric])))
            up++;
        else
            down++;
    }
    for (size_t i = 0; i < ranking.count; i++) {
        if (i < up || (i >= rising && i < down))
            ranking.items[kept++] = ranking.items[i];
        else
            hidden_add(&shaped->hidden[HIDDEN_SMALL], ranking.items[i]);
    }
    ranking.count = kept;
    return ranking;
}
