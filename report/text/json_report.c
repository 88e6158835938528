/* A snapshot or a difference as one JSON object. */
#include "report/analysis/holder_rows.h"
#include "report/text/holder_text.h"
#include "report/text/members.h"
#include "report/text/reports.h"

static void add_cycles(struct buffer *out, const struct sheet *sheet,
                       const struct view_result *leaks, const struct view *view) {
    struct sheet *cycles = holder_rows_of_lost(sheet, ROOT_CYCLE, leaks->stack_map);
    if (cycles)
        holder_json_add_list(out, "cycles", cycles,
                             &(struct view){.grouping = BY_HOLDER, .filter = view->filter});
    sheet_free(cycles);
}

static void add_unread_counts(struct buffer *out, const struct snapshot *snapshot,
                              enum unread_kind kind, const char *list, const char *amount) {
    bool has_any = false;
    VEC_EACH (unread_count, snapshot->unread_counts) {
        if (unread_count->kind != kind || !unread_count->amount)
            continue;
        if (has_any)
            buffer_add_text(out, ",\n  {");
        else
            buffer_printf(out, ",\n \"%s\": [\n  {", list);
        json_add_text(out, "name", unread_count->name);
        json_add_number(out, amount, unread_count->amount);
        buffer_add_text(out, "}");
        has_any = true;
    }
    if (has_any)
        buffer_add_text(out, "]");
}

/* The list for the view's grouping, if that needs a scan. An overview has the later ones too. */
static void add_scan_lists(struct buffer *out, const struct sheet *sheet, const struct view *asked,
                           bool is_of_leaks) {
    if (!grouping_needs_scan(asked->grouping))
        return;
    struct view view = *asked;
    if (is_of_leaks)
        view.metric = LIVE_BYTES;
    enum grouping last = asked->layout == LAYOUT_OVERVIEW ? BY_SIZE : asked->grouping;
    for (; view.grouping <= last; view.grouping++)
        holder_json_add_list(out, holder_json_list_name(view.grouping), sheet, &view);
}

int64_t report_json(FILE *out, const struct sheet *sheet, const struct view *view) {
    const struct snapshot *snapshot = sheet->snapshot;
    bool is_of_leaks = LEAK_FIGURES >> view->metric & 1;
    struct view of_stacks = *view;
    if (grouping_needs_scan(view->grouping))
        of_stacks.grouping = BY_STACK;
    struct view_result viewed = view_apply(sheet, &of_stacks, is_of_leaks);
    struct ranking ranking = view_result_rank(&viewed, view, view->top, true);
    struct buffer text = {0};
    struct json_frames frames = {0};
    json_begin(&text, sheet, &viewed.sheet->snapshot->notes);
    members_add_json(&text, sheet);
    json_add_hidden(&text, &viewed);
    add_scan_lists(&text, sheet, view, is_of_leaks);
    add_unread_counts(&text, snapshot, UNREAD_MAPPING, "mappings", "resident_bytes");
    add_unread_counts(&text, snapshot, UNREAD_VTABLE, "vtables", "count");
    if (is_of_leaks)
        add_cycles(&text, sheet, &viewed, view);
    buffer_add_text(&text, ",\n \"stacks\": [");
    for (size_t i = 0; i < ranking.count; i++) {
        json_begin_stack(&text, &frames, viewed.sheet, ranking.items[i]);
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
