/* Puts the stacks of a viewed snapshot in order, and hides the small ones. */
#include "report/analysis/view_result.h"

#include "report/analysis/estimate.h"

int64_t view_result_threshold(const struct view_result *viewed, const struct view *view) {
    double movement = 0;
    if (!view->threshold_percent)
        return view->threshold;
    VEC_EACH (stack, viewed->sheet->snapshot->stacks)
        movement += (double)llabs(stack->figures[view->metric]);
    double least = movement * view->threshold_percent / 100;
    return (int64_t)least + ((double)(int64_t)least < least); /* rounded up */
}

static int in_rank_order(const void *left, const void *right, void *metric) {
    const struct stack *a = *(const struct stack *const *)left,
                       *b = *(const struct stack *const *)right;
    enum figure figure = *(const enum figure *)metric;
    int64_t x = a->figures[figure], y = b->figures[figure];
    if (x == y) {
        x = a->figures[figure_beside(figure)];
        y = b->figures[figure_beside(figure)];
    }
    if (x == y)
        return ORDER(a, b);
    if (x < 0 && y < 0) /* the largest shrinkage first */
        return ORDER(x, y);
    return ORDER(y, x);
}

static bool is_small(const struct stack *stack, enum figure metric, int64_t threshold) {
    if (metric == RESIDENT_BYTES && llabs(stack->figures[LIVE_BYTES]) >= threshold)
        return false;
    return llabs(stack->figures[metric]) < threshold;
}

static bool has_any_figure(const struct stack *stack) {
    for (int figure = 0; figure < FIGURE_COUNT; figure++)
        if (stack->figures[figure] && figure != PINNED_BYTES)
            return true;
    return false;
}

/* The `top` places go to the largest changes of either sign, and the first to growth if there is
 * any. The ranking is in order and longer than `top`; `rising` of its stacks did not shrink. */
static void keep_top(struct ranking *ranking, size_t rising, size_t top, enum figure metric,
                     struct hidden *rest) {
    const struct stack **items = ranking->items;
    size_t up = 0;        /* the first rising stack that has no place */
    size_t down = rising; /* the first shrinking stack that has no place */
    for (size_t place = 0; place < top; place++) {
        if (down == ranking->count ||
            (up < rising && (!up || items[up]->figures[metric] >= -items[down]->figures[metric])))
            up++;
        else
            down++;
    }
    size_t kept = 0;
    for (size_t i = 0; i < ranking->count; i++) {
        if (i < up || (i >= rising && i < down))
            items[kept++] = items[i];
        else
            hidden_add(rest, items[i]);
    }
    ranking->count = kept;
}

struct ranking view_result_rank(struct view_result *viewed, const struct view *view, size_t top,
                                bool keeps_zeros) {
    struct ranking ranking = {0};
    enum figure metric = view->metric;
    int64_t threshold = view_result_threshold(viewed, view);
    size_t rising = 0;
    VEC_EACH (stack, viewed->sheet->snapshot->stacks) {
        if (keeps_zeros && !has_any_figure(stack))
            continue;
        if (!keeps_zeros && !stack_has_metric(stack, metric))
            continue;
        if (!keeps_zeros && estimate_is_noise(viewed->sheet, stack, metric)) {
            hidden_add(&viewed->hidden[HIDDEN_NOISE], stack);
        } else if (is_small(stack, metric, threshold)) {
            hidden_add(&viewed->hidden[HIDDEN_SMALL], stack);
        } else {
            VEC_PUSH(ranking, stack);
            rising += stack->figures[metric] >= 0;
        }
    }
    if (ranking.count > 1)
        qsort_r(ranking.items, ranking.count, sizeof(struct stack *), in_rank_order, &metric);
    if (top && ranking.count > top)
        keep_top(&ranking, rising, top, metric, &viewed->hidden[HIDDEN_SMALL]);
    return ranking;
}
