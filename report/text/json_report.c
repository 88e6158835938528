/* A snapshot or a difference as one JSON object. */
#include "report/analysis/group_rows.h"
#include "report/analysis/holder_rows.h"
#include "report/text/holder_text.h"
#include "report/text/members.h"
#include "report/text/reports.h"
#include "snapshot/memory_groups.h"

static void add_cycles(struct buffer *out, const struct sheet *sheet,
                       const struct view_result *leaks, const struct view *view) {
    struct sheet *cycles = holder_rows_of_lost(sheet, ROOT_CYCLE, leaks->stack_map);
    if (cycles)
        holder_json_add_list(out, "cycles", cycles,
                             &(struct view){.grouping = BY_HOLDER, .filter = view->filter});
    sheet_free(cycles);
}

/* Begins an object of a list that is left out while it is empty. */
static void begin_item(struct buffer *out, const char *list, bool *has_any) {
    if (*has_any)
        buffer_add_text(out, ",\n  {");
    else
        buffer_printf(out, ",\n \"%s\": [\n  {", list);
    *has_any = true;
}

static void add_vtables(struct buffer *out, const struct snapshot *snapshot) {
    bool has_any = false;
    VEC_EACH (unread_count, snapshot->unread_counts) {
        if (!unread_count->amount)
            continue;
        begin_item(out, "vtables", &has_any);
        json_add_text(out, "name", unread_count->name);
        json_add_number(out, "count", unread_count->amount);
        buffer_add_text(out, "}");
    }
    if (has_any)
        buffer_add_text(out, "]");
}

static void add_groups(struct buffer *out, const struct snapshot *snapshot) {
    struct snapshot *head = snapshot_like(snapshot);
    memory_groups_join_sizes(head, FEWEST_OF_ONE_SIZE);
    memory_groups_sort(head);
    bool has_any = false;
    VEC_EACH (group, head->groups) {
        if (!group->resident_bytes || group->kind == MEMORY_SLACK)
            continue;
        begin_item(out, "mappings", &has_any);
        json_add_text(out, "name", group->name);
        json_add_text(out, "kind", memory_kind_names[group->kind]);
        if (group->count)
            json_add_number(out, "count", group->count);
        if (group->each_bytes)
            json_add_number(out, "each_bytes", group->each_bytes);
        json_add_number(out, figure_table[RESIDENT_BYTES].name, group->resident_bytes);
        buffer_add_text(out, "}");
    }
    if (has_any)
        buffer_add_text(out, "]");
    snapshot_free(head);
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
    json_begin(&text, figure_is_of_pages(view->metric) ? viewed.sheet : sheet,
               &viewed.sheet->snapshot->notes);
    if (sheet->difference) {
        struct balance change = sheet_change(sheet);
        json_add_unexplained(&text, &change);
    }
    members_add_json(&text, sheet);
    json_add_hidden(&text, &viewed);
    add_scan_lists(&text, sheet, view, is_of_leaks);
    add_groups(&text, snapshot);
    add_vtables(&text, snapshot);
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
