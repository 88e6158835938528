/* view_result.h: applies a view to a snapshot: filters its stacks, simplifies and cuts their paths,
 * and merges those that then coincide. */
#pragma once
#include "report/analysis/view.h"

enum hidden_reason {
    HIDDEN_UNFOCUSED,
    HIDDEN_IGNORED,
    HIDDEN_SUPPRESSED,
    HIDDEN_SMALL, /* from here on, hidden by ranking and not by a filter */
    HIDDEN_NOISE,
    HIDDEN_REASONS
};

struct hidden {
    size_t stacks;
    int64_t figures[FIGURE_COUNT];
};

struct view_result {
    struct sheet *sheet; /* its totals are still the whole's */
    struct hidden hidden[HIDDEN_REASONS];
    uint32_t *stack_map; /* the original stacks' new numbers, or UINT32_MAX */
    bool has_unnamed_frames;
    const char *module_without_lines; /* one of the user's own in which a path starts; or NULL */
    bool focus_matches_nothing;
};

/* With `metric_only`, stacks whose metric is and was 0 are dropped. */
struct view_result view_apply(const struct sheet *sheet, const struct view *view, bool metric_only);
void view_result_release(struct view_result *viewed);
/* A new sheet in which the holders' paths stand in for frames, for the readers that know only
 * stacks. `sheet` must have been split. */
struct sheet *view_holders_as_stacks(const struct sheet *sheet, const struct filter *filter);

/* The sum of a figure over what the filters let through. */
int64_t view_result_total(const struct view_result *viewed, enum figure figure);
/* The smallest magnitude that the view shows. */
int64_t view_result_threshold(const struct view_result *viewed, const struct view *view);
void hidden_add(struct hidden *hidden, const struct stack *stack);

/* The figure that breaks a tie of `metric`. Blocks that are not resident still have their rows. */
static inline enum figure figure_beside(enum figure metric) {
    return metric == RESIDENT_BYTES ? LIVE_BYTES : figure_table[metric].partner;
}

static inline bool stack_has_metric(const struct stack *stack, enum figure metric) {
    return stack->figures[metric] || stack->figures[figure_beside(metric)];
}

struct ranking {
    const struct stack **items;
    size_t count, capacity;
};
/* Largest first; in a difference, growth and then shrinkage. What falls under the view's
 * threshold or past `top` is added to HIDDEN_SMALL. With `keeps_zeros`, stacks with any figure. */
struct ranking view_result_rank(struct view_result *viewed, const struct view *view, size_t top,
                                bool keeps_zeros);
