#include "report/export/export.h"

#include "base/text.h"
#include "formats/massif_write.h"
#include "report/analysis/view_result.h"
#include "snapshot/function_names.h"

#include <inttypes.h>
#include <string.h>

const char **export_frame_names(struct arena *home, const struct snapshot *snapshot) {
    const char **names = ARENA_NEW(home, const char *, snapshot->frames.count);
    struct buffer raw = {0}, safe = {0};
    for (size_t id = 0; id < snapshot->frames.count; id++) {
        raw.count = safe.count = 0;
        frame_add_name(&raw, snapshot, &snapshot->frames.items[id]);
        text_add_safe(&safe, buffer_text(&raw));
        names[id] = arena_strndup(home, safe.items, safe.count);
    }
    VEC_FREE(raw);
    VEC_FREE(safe);
    return names;
}

static void export_massif(struct buffer *out, const struct sheet *sheet, const struct view *view) {
    (void)view;
    massif_write(sheet->snapshot, out);
}

static void export_xtree(struct buffer *out, const struct sheet *sheet, const struct view *view) {
    (void)view;
    massif_write_xtree(sheet->snapshot, out);
}

static void add_collapsed_path(struct buffer *line, const struct stack *stack, const char **names) {
    line->count = 0;
    if (!stack->depth)
        buffer_add_text(line, "(no stack)");
    for (uint32_t level = stack->depth; level--;) {
        for (const char *at = names[stack->frames[level]]; *at; at++)
            buffer_add_byte(line, *at == ';' ? ',' : *at);
        if (level)
            buffer_add_byte(line, ';');
    }
    /* flamegraph.pl would take a blank and a number at the end for a second column. */
    char *blank = strrchr(buffer_text(line), ' ');
    if (blank && !blank[1 + strspn(blank + 1, "0123456789.")])
        *blank = '_';
}

/* Repeats are merged, as a differential flame graph counts only one of their changes. */
static void export_collapsed(struct buffer *out, const struct sheet *sheet,
                             const struct view *view) {
    const struct snapshot *snapshot = sheet->snapshot;
    struct arena arena = {0};
    const char **names = export_frame_names(&arena, snapshot);
    struct names paths = {0};
    struct sum {
        int64_t before, after;
    };
    VEC(struct sum) sums = {0};
    VEC_RESERVE(sums, 1);
    struct buffer line = {0};
    VEC_EACH (stack, snapshot->stacks) {
        int64_t before = sheet_before(sheet, stack, view->metric);
        int64_t after = before + stack->figures[view->metric];
        if (!before && !after)
            continue;
        add_collapsed_path(&line, stack, names);
        uint32_t id = names_add(&paths, &arena, line.items, line.count);
        if (id == sums.count)
            VEC_PUSH(sums, (struct sum){0, 0});
        sums.items[id].before += before;
        sums.items[id].after += after;
    }
    for (size_t id = 0; id < sums.count; id++) {
        buffer_add_text(out, names_text(&paths, id));
        if (sheet->difference)
            buffer_printf(out, " %" PRId64, sums.items[id].before);
        buffer_printf(out, " %" PRId64 "\n", sums.items[id].after);
    }
    VEC_FREE(sums);
    VEC_FREE(line);
    names_release(&paths);
    arena_release(&arena);
}

/* A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. */
static void add_cell(struct buffer *out, const char *text) {
    struct buffer safe = {0};
    text_add_safe(&safe, text_or(text, ""));
    const char *at = buffer_text(&safe);
    char first = at[strspn(at, " ")];
    buffer_add_byte(out, '"');
    if (first && strchr("=+-@", first))
        buffer_add_byte(out, '\'');
    for (; *at; at++) {
        if (*at == '"')
            buffer_add_byte(out, '"');
        buffer_add_byte(out, *at);
    }
    buffer_add_byte(out, '"');
    VEC_FREE(safe);
}

static void add_csv_row(struct buffer *out, const struct snapshot *snapshot,
                        const struct stack *stack, const char **names) {
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        if (snapshot_has(snapshot, figure))
            buffer_printf(out, "%" PRId64 ",", stack->figures[figure]);
    struct frame first = {0};
    const char *function = NULL;
    if (stack->depth) {
        first = *stack_frame(snapshot, stack, 0);
        function = names[stack->frames[0]];
    }
    const char *module = NULL;
    if (first.module)
        module = text_basename(frame_module(snapshot, &first)->path);
    add_cell(out, function);
    buffer_add_byte(out, ',');
    add_cell(out, first.file);
    buffer_printf(out, ",%.0u,", first.line); /* line 0 leaves the cell empty */
    add_cell(out, module);
    buffer_add_byte(out, ',');
    struct buffer path = {0};
    for (uint32_t level = 0; level < stack->depth; level++)
        buffer_printf(&path, "%s%s", level ? " < " : "", names[stack->frames[level]]);
    add_cell(out, buffer_text(&path));
    buffer_add_text(out, "\r\n");
    VEC_FREE(path);
}

static void export_csv(struct buffer *out, const struct sheet *sheet, const struct view *view) {
    const struct snapshot *snapshot = sheet->snapshot;
    struct arena arena = {0};
    const char **names = export_frame_names(&arena, snapshot);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        if (snapshot_has(snapshot, figure))
            buffer_printf(out, "%s,", figure_table[figure].name);
    buffer_add_text(out, "function,file,line,module,path\r\n");
    struct ranking ranking = view_result_rank(&(struct view_result){.sheet = (struct sheet *)sheet},
                                              &(struct view){.metric = view->metric}, 0, true);
    VEC_EACH (stack, ranking)
        add_csv_row(out, snapshot, *stack, names);
    VEC_FREE(ranking);
    arena_release(&arena);
}

const struct export_format export_formats[] = {
    {.name = "massif", .write = export_massif},
    {.name = "xtree", .write = export_xtree},
    {.name = "callgrind", .write = export_callgrind},
    {.name = "pprof", .takes_difference = true, .is_binary = true, .write = export_pprof},
    {.name = "folded", .takes_difference = true, .write = export_collapsed},
    {.name = "dot", .takes_difference = true, .is_for_reading = true, .write = export_dot},
    {.name = "csv", .takes_difference = true, .write = export_csv},
    {.name = NULL},
};

int64_t export_snapshot(struct buffer *out, const struct export_format *format,
                        const struct sheet *sheet, const struct view *view) {
    struct view drawn = *view;
    drawn.draws_holders = grouping_needs_scan(view->grouping);
    struct view_result viewed = view_apply(sheet, &drawn, false);
    if (drawn.draws_holders)
        viewed.sheet->snapshot->has_figures = LIVE_FIGURES;
    int64_t left_out =
        viewed.sheet->snapshot->totals[view->metric] - view_result_total(&viewed, view->metric);
    snapshot_sum(viewed.sheet->snapshot);
    format->write(out, viewed.sheet, view);
    view_result_release(&viewed);
    return left_out;
}
