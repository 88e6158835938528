#include "report/analysis/inlined_rows.h"

#include "report/analysis/earlier_stacks.h"
#include "snapshot/languages.h"

#include <string.h>

enum { CANDIDATE_LIMIT = 64, NAMES_LIMIT_BYTES = 60 };

static const char *function_at(const struct snapshot *snapshot, const struct stack *stack,
                               uint32_t level) {
    return stack_frame(snapshot, stack, level)->function;
}

/* Whether `shorter` is `longer` with frames left out, but for the outermost. */
static bool is_shortened_from(const struct snapshot *snapshot, const struct stack *shorter,
                              const struct stack *longer) {
    uint32_t matched = 0, level = 0;
    for (; level < longer->depth && matched < shorter->depth; level++)
        matched += function_at(snapshot, longer, level) == function_at(snapshot, shorter, matched);
    return shorter->depth && matched == shorter->depth && level > matched;
}

/* Rows that differ much in their blocks' size are of different calls, however like their frames. */
static bool have_like_blocks(const struct sheet *sheet, const struct stack *a,
                             const struct stack *b) {
    const double most_ratio = 1.5;
    double a_bytes = earlier_stacks_block_bytes(sheet, a);
    double b_bytes = earlier_stacks_block_bytes(sheet, b);
    return a_bytes <= most_ratio * b_bytes && b_bytes <= most_ratio * a_bytes;
}

static bool has_function(const struct snapshot *snapshot, const struct stack *stack,
                         const char *function) {
    for (uint32_t level = 0; level < stack->depth; level++)
        if (function_at(snapshot, stack, level) == function)
            return true;
    return false;
}

static void note_inlined(struct sheet *sheet, uint32_t heir, const struct stack *old) {
    struct snapshot *snapshot = sheet->snapshot;
    struct row *row = sheet_edit_row(sheet, heir);
    for (uint32_t level = 0; level < old->depth; level++) {
        const char *function = function_at(snapshot, old, level);
        if (!function || has_function(snapshot, &snapshot->stacks.items[heir], function))
            continue;
        if (!row->inlined)
            row->inlined = function;
        else if (!strstr(row->inlined, function) && strlen(row->inlined) < NAMES_LIMIT_BYTES)
            row->inlined = arena_printf(&snapshot->arena, "%s, %s", row->inlined, function);
    }
}

static void move_figures(struct sheet *sheet, uint32_t from, uint32_t to) {
    struct stack *stacks = sheet->snapshot->stacks.items;
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        stacks[to].figures[figure] += stacks[from].figures[figure];
        sheet->rows.items[to].before[figure] += sheet->rows.items[from].before[figure];
        stacks[from].figures[figure] = sheet->rows.items[from].before[figure] = 0;
    }
}

uint32_t *inlined_rows_merge(struct sheet *sheet, const struct stack *const *ranked, size_t count) {
    const struct snapshot *snapshot = sheet->snapshot;
    const struct stack *stacks = snapshot->stacks.items;
    uint32_t *heirs = must_calloc(snapshot->stacks.count, sizeof *heirs);
    for (const struct stack *const *old = ranked; old < ranked + count; old++) {
        for (size_t i = 0; (*old)->figures[LIVE_BYTES] < 0 && i < count && i < CANDIDATE_LIMIT;
             i++) {
            const struct stack *heir = ranked[i];
            if (heir->figures[LIVE_BYTES] <= 0 || !sheet_row(sheet, heir)->optimised_language ||
                !is_shortened_from(snapshot, heir, *old) || !have_like_blocks(sheet, heir, *old))
                continue;
            note_inlined(sheet, (uint32_t)(heir - stacks), *old);
            move_figures(sheet, (uint32_t)(*old - stacks), (uint32_t)(heir - stacks));
            heirs[*old - stacks] = (uint32_t)(heir - stacks) + 1;
        }
    }
    return heirs;
}

const char *inlined_rows_remark(struct arena *home, const struct row *row) {
    if (row->has_nameless_callee)
        return "through methods that Java has not compiled, and so does not name; -Xcomp names "
               "them";
    if (row->has_restored_frames && !row->inlined)
        return "now inlined, and known by the size of its earlier blocks";
    if (!row->optimised_language)
        return NULL;
    const char *flags = language_flags_against_inlining(row->optimised_language);
    if (row->inlined)
        return arena_printf(home, "with %s inlined; %s parts them", row->inlined, flags);
    return arena_printf(home, "or in a function that was inlined there; %s parts them", flags);
}
