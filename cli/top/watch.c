#include "cli/top/watch.h"

#include "cli/args/operands.h"
#include "formats/snap.h"
#include "report/analysis/compare.h"
#include "report/text/terminal.h"
#include "snapshot/function_names.h"

static struct snapshot *fetch_live_view(struct watch *watch, struct error *err) {
    struct reply status;
    if (!client_ask(watch->traced, (struct control_request){.op = CONTROL_STATUS}, &status, err))
        return NULL;
    watch->status = status;
    struct buffer data = {0};
    struct snapshot *snapshot = NULL;
    if (client_fetch(watch->traced, CONTROL_LIVE_VIEW, 0, &data, err))
        snapshot = snap_decode(data.items, data.count, false, err);
    VEC_FREE(data);
    return snapshot;
}

static struct snapshot *load_exit(const struct watch *watch) {
    struct reply reply;
    struct error ignored;
    client_ask(watch->traced, (struct control_request){.op = CONTROL_AWAIT_END}, &reply, &ignored);
    if (!*watch->status.told.text)
        return NULL;
    struct sheet *sheet =
        operands_load_at(reply_place(&watch->status), "exit", &(struct view){0}, &ignored);
    return sheet_take_snapshot(sheet);
}

/* `last` is NULL at the first update, whose rates are since the start. */
static void update_rates(struct watch *watch, const struct snapshot *last,
                         const struct snapshot *now) {
    int64_t elapsed_ms = now->facts[FACT_TIME_MS];
    int64_t bytes = now->totals[ALLOCATED_BYTES];
    int64_t calls = now->totals[ALLOCATED_BLOCKS];
    if (last) {
        elapsed_ms -= last->facts[FACT_TIME_MS];
        bytes -= last->totals[ALLOCATED_BYTES];
        calls -= last->totals[ALLOCATED_BLOCKS];
    }
    if (elapsed_ms <= 0)
        return;
    double seconds = (double)elapsed_ms / 1000;
    watch->bytes_a_second = (double)bytes / seconds;
    watch->calls_a_second = (double)calls / seconds;
}

bool watch_update(struct watch *watch, struct error *err) {
    struct snapshot *last = watch->now;
    struct snapshot *now = fetch_live_view(watch, err);
    if (!now && (!last || err->kind == ERROR_NO_ANSWER))
        return false;
    watch->has_ended = !now;
    if (watch->has_ended)
        now = load_exit(watch);
    if (!now)
        return true;
    update_rates(watch, last, now);
    if (last != watch->mark)
        snapshot_free(last);
    watch->now = now;
    if (!watch->mark)
        watch->mark = now;
    return true;
}

const char *watch_ending(const struct watch *watch) {
    return text_or(watch->now->texts[TEXT_ENDING], "ended");
}

void watch_set_mark(struct watch *watch) {
    if (watch->mark != watch->now)
        snapshot_free(watch->mark);
    watch->mark = watch->now;
}

static int largest_first(const void *left, const void *right, void *key) {
    const struct watch_row *a = left, *b = right;
    enum watch_key by = *(const enum watch_key *)key;
    if (a->values[by] != b->values[by])
        return ORDER(b->values[by], a->values[by]);
    if (a->values[WATCH_LIVE] != b->values[WATCH_LIVE])
        return ORDER(b->values[WATCH_LIVE], a->values[WATCH_LIVE]);
    return ORDER(a->stack, b->stack);
}

void watch_rank(struct watch *watch, const struct view *view, enum watch_key key) {
    struct sheet mark = sheet_of(watch->mark), now = sheet_of(watch->now);
    struct sheet *difference = compare_sheets(&mark, &now, NULL);
    struct view merging = *view;
    merging.merges_addresses = true;
    view_result_release(&watch->viewed);
    watch->viewed = view_apply(difference, &merging, false);
    sheet_free(difference);
    watch->rows.count = 0;
    VEC_EACH (stack, watch->viewed.sheet->snapshot->stacks) {
        const int64_t *before = sheet_row(watch->viewed.sheet, stack)->before;
        const int64_t *change = stack->figures;
        struct watch_row row = {
            .stack = stack,
            .values = {[WATCH_LIVE] = before[LIVE_BYTES] + change[LIVE_BYTES],
                       [WATCH_GROWTH] = change[LIVE_BYTES],
                       [WATCH_CALLS] = before[ALLOCATED_BLOCKS] + change[ALLOCATED_BLOCKS]}};
        if (row.values[WATCH_CALLS])
            VEC_PUSH(watch->rows, row);
    }
    if (watch->rows.count)
        qsort_r(watch->rows.items, watch->rows.count, sizeof *watch->rows.items, largest_first,
                &key);
}

void watch_add_summary(struct buffer *out, const struct watch *watch) {
    const struct snapshot *now = watch->now;
    buffer_printf(out, "live heap %s (%s)", text_bytes(now->totals[LIVE_BYTES], false).text,
                  text_bytes(now->totals[LIVE_BYTES] - watch->mark->totals[LIVE_BYTES], true).text);
    if (snapshot_knows(now, FACT_RSS_BYTES))
        buffer_printf(out, ", RSS %s", text_bytes(now->facts[FACT_RSS_BYTES], false).text);
    buffer_printf(out, ", allocating %s/s in %s calls/s",
                  text_bytes((int64_t)watch->bytes_a_second, false).text,
                  text_count((int64_t)watch->calls_a_second, false).text);
}

void watch_add_row(struct buffer *out, const struct watch *watch, const struct watch_row *row) {
    const struct snapshot *snapshot = watch->viewed.sheet->snapshot;
    struct short_text growth = {""};
    if (row->values[WATCH_GROWTH])
        growth = text_bytes(row->values[WATCH_GROWTH], true);
    buffer_printf(out, "%10s %10s %13s  ", text_bytes(row->values[WATCH_LIVE], false).text,
                  growth.text, text_count(row->values[WATCH_CALLS], false).text);
    struct stack site = {.frames = row->stack->frames, .depth = row->stack->depth > 0};
    terminal_add_path(out, snapshot, &site, false);
    struct buffer callers = {0};
    for (uint32_t level = 1; level < row->stack->depth; level++) {
        buffer_add_text(&callers, " < ");
        frame_add_name(&callers, snapshot, stack_frame(snapshot, row->stack, level));
    }
    text_add_safe(out, buffer_text(&callers));
    VEC_FREE(callers);
}

void watch_release(struct watch *watch) {
    watch_set_mark(watch);
    snapshot_free(watch->now);
    view_result_release(&watch->viewed);
    VEC_FREE(watch->rows);
}
