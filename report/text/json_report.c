/* A snapshot or a difference as one JSON object. */
#include "report/analysis/holder_rows.h"
#include "report/text/holder_text.h"
#include "report/text/reports.h"

static void add_cycles(struct buffer *out, const struct snapshot *snapshot,
                       const struct view_result *leaks, const struct view *view) {
    struct snapshot *cycles = holder_rows_of_cycles(snapshot, leaks->stack_map);
    if (cycles)
        holder_json_add_list(out, "cycles", cycles,
                             &(struct view){.grouping = BY_HOLDER, .filter = view->filter});
    snapshot_free(cycles);
}

int64_t report_json(FILE *out, const struct snapshot *snapshot, const struct view *view) {
    bool is_of_leaks = view->metric >= UNREACHABLE_BYTES && view->metric <= INDIRECT_BLOCKS;
    struct view of_stacks = *view;
    of_stacks.grouping = grouping_needs_scan(view->grouping) ? BY_STACK : view->grouping;
    struct view_result viewed = view_apply(snapshot, &of_stacks, is_of_leaks);
    struct ranking ranking = view_result_rank(&viewed, view, view->top, true);
    struct buffer text = {0};
    struct json_frames frames = {0};
    json_begin(&text, snapshot, &viewed.snapshot->notes);
    json_add_hidden(&text, &viewed);
    if (grouping_needs_scan(view->grouping))
        holder_json_add_list(&text, holder_json_list_name(view->grouping), snapshot, view);
    if (is_of_leaks)
        add_cycles(&text, snapshot, &viewed, view);
    buffer_add_text(&text, ",\n \"stacks\": [");
    for (size_t i = 0; i < ranking.count; i++) {
        json_begin_stack(&text, &frames, viewed.snapshot, ranking.items[i]);
        buffer_add_text(&text, i + 1 < ranking.count ? "}," : "}");
        json_flush(&text, out, false);
    }
    buffer_add_text(&text, "]}\n");
    json_flush(&text, out, true);
    int64_t total = view_result_total(&viewed, view->metric);
    arena_release(&frames.arena);
    VEC_FREE(ranking);
    view_result_release(&viewed);
    return total;
}
