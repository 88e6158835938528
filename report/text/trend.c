/* Each path across a series of snapshots, as text or JSON. */
#include "report/text/chart.h"
#include "report/text/holder_text.h"
#include "report/text/members.h"
#include "report/text/reports.h"
#include "report/text/terminal.h"

#include <inttypes.h>
#include <math.h>

enum {
    USUAL_TOP = 20,
    PROCESS_ROWS = 3,
    SPARK_LIMIT = 12,
    VERDICT_WIDTH = 12,
    NOW_WIDTH = 9,
    RATE_WIDTH = 15, /* a blank, and "+999.9 kB/snap" */
    FOOT_LINES = 8
};

static size_t spark_width(const struct history *history) {
    return history->moments.count < SPARK_LIMIT ? history->moments.count : SPARK_LIMIT;
}

/* Moves the rows past the limits to what is hidden. */
static void cut(struct trend *trend, const struct view *view, size_t top) {
    int64_t threshold = view_result_threshold(&trend->viewed, view);
    size_t kept = 0;
    VEC_EACH (row, trend->rows) {
        if (row->highest >= threshold && kept < top)
            trend->rows.items[kept++] = *row;
        else
            hidden_add(&trend->viewed.hidden[HIDDEN_SMALL], row->stack);
    }
    trend->rows.count = kept;
}

static void put_spark(const struct screen *screen, const struct trend_row *row, size_t count,
                      size_t width) {
    int64_t low = row->highest;
    for (size_t i = 0; i < count; i++)
        low = row->series[i] < low ? row->series[i] : low;
    low = row->verdict == VERDICT_STEADY ? 0 : low; /* or a wobble would look like a storm */
    for (size_t x = 0; x < width; x++) {
        int64_t value = row->series[x * (count - 1) / (width - 1)];
        double share =
            row->highest > low ? (double)(value - low) / (double)(row->highest - low) : 0;
        fputs(chart_block(1 + (int)lround(share * (row->verdict == VERDICT_STEADY ? 3 : 7))),
              screen->out);
    }
}

static const char *rate_text(struct arena *home, const struct trend *trend,
                             const struct history *history, double rate) {
    double span_ms =
        history->moments.items[history->moments.count - 1].time - history->moments.items[0].time;
    const char *unit = trend->rate_is_per_snapshot ? "snap"
                       : span_ms < 120e3           ? "s"
                       : span_ms < 7200e3          ? "min"
                                                   : "h";
    rate *= trend->rate_is_per_snapshot ? 1 : *unit == 's' ? 1e3 : *unit == 'm' ? 60e3 : 3600e3;
    return arena_printf(home, "%s/%s",
                        text_bytes((int64_t)fmax(-0x1p62, fmin(0x1p62, round(rate))), true).text,
                        unit);
}

static size_t put_head(const struct screen *screen, const struct history *history,
                       const struct trend *trend) {
    const struct moment *first = history->moments.items, *last = first + history->moments.count - 1;
    size_t growing = 0;
    VEC_EACH (row, trend->rows)
        growing += row->verdict == VERDICT_GROWING;
    size_t lines = terminal_say(
        screen, INK_BOLD, "%s %s to %s over %zu snapshots%s%s; %s %s%s still growing",
        history->latest->live_title ? history->latest->live_title : "live heap",
        text_bytes(first->live_bytes, false).text, text_bytes(last->live_bytes, false).text,
        history->moments.count, trend->rate_is_per_snapshot ? "" : " and ",
        trend->rate_is_per_snapshot ? "" : text_duration(last->time - first->time).text,
        growing ? text_count((int64_t)growing, false).text : "no",
        history->latest->snapshot->holders.count ? "row" : "path", growing > 1 ? "s are" : " is");
    enum { NOTABLE_BYTES = 1 << 20 };
    int64_t rss_gain = first->rss_bytes && last->rss_bytes ? last->rss_bytes - first->rss_bytes : 0;
    if (rss_gain >= NOTABLE_BYTES && rss_gain / 2 > last->live_bytes - first->live_bytes &&
        !history->heap)
        lines += terminal_say(screen, INK_WARNING,
                              "the heap does not explain the growth of RSS, from %s to %s; "
                              "`mtracer diff` divides that",
                              text_bytes(first->rss_bytes, false).text,
                              text_bytes(last->rss_bytes, false).text);
    return lines + terminal_warnings(screen, trend->viewed.sheet->snapshot);
}

/* Returns the lines taken. */
static size_t put_processes(const struct screen *screen, const struct history *history,
                            struct trend *trend, size_t top) {
    size_t count = trend->members.count, growing = 0, ended = 0,
           width = VERDICT_WIDTH + spark_width(history);
    VEC_EACH (judged, trend->members) {
        growing += judged->verdict == verdict_names[VERDICT_GROWING];
        ended += judged->member.has_ended;
    }
    size_t lines = terminal_say(screen, INK_BOLD, "%s; %s growing%s",
                                members_count_text(&trend->arena, count, ended),
                                growing ? text_count((int64_t)growing, false).text : "none",
                                count <= top ? "" : "; for more, --by process or --top");
    lines += terminal_say(screen, INK_FAINT, "%-*s %*s%*s  process", (int)width, "verdict",
                          NOW_WIDTH, "its own", RATE_WIDTH, "lately");
    size_t running_left = 0; /* growers, which come before ended ones but for the fastest of all */
    for (size_t i = 0; i < growing; i++)
        running_left += !trend->members.items[i].member.has_ended;
    for (size_t i = 0, shown = 0; i < count && shown < top; i++) {
        const struct judged_member *judged = &trend->members.items[i];
        const struct member *member = &judged->member;
        if (i && member->has_ended && running_left >= top - shown)
            continue;
        running_left -= i < growing && !member->has_ended;
        shown++;
        lines++;
        terminal_put(screen, i < growing ? INK_GREW : INK_PLAIN, -(int)width, judged->verdict);
        terminal_put(screen, INK_PLAIN, NOW_WIDTH + 1, text_bytes(member->own_bytes, false).text);
        terminal_put(screen, INK_PLAIN, RATE_WIDTH,
                     rate_text(&trend->arena, trend, history, judged->bytes_per_ms));
        members_end_line(screen, width + NOW_WIDTH + 1 + RATE_WIDTH, member);
    }
    return lines;
}

void report_trend(const struct screen *screen, const struct history *history, struct view view,
                  bool has_clock) {
    size_t width = spark_width(history),
           used = VERDICT_WIDTH + width + NOW_WIDTH + 1 + RATE_WIDTH + 2;
    bool is_narrow = screen->columns && screen->columns < used + 50; /* then paths go underneath */
    view.merges_addresses = true;
    view.merges_caller_lines = view.simplifies;
    view.path_columns = view.depth || !view.simplifies || !screen->columns
                            ? 0
                            : screen->columns - (is_narrow ? 2 : used);
    bool is_by_process = view.grouping == BY_PROCESS;
    view.grouping = is_by_process ? BY_STACK : view.grouping;
    struct trend trend = history_trend(history, &view, has_clock);
    size_t lines = put_head(screen, history, &trend) + FOOT_LINES;
    if (trend.members.count && (is_by_process || trend.members.count > 1))
        lines += put_processes(screen, history, &trend,
                               !is_by_process ? PROCESS_ROWS
                               : view.top     ? view.top
                                              : USUAL_TOP);
    if (is_by_process) {
        trend_release(&trend);
        return;
    }
    size_t row_lines = (grouping_needs_scan(view.grouping) ? 3U : 1U) + is_narrow;
    size_t fitting = screen->rows > lines + 3 * row_lines ? (screen->rows - lines) / row_lines
                     : screen->rows                       ? 3
                                                          : USUAL_TOP;
    cut(&trend, &view, view.top ? view.top : fitting < USUAL_TOP ? fitting : USUAL_TOP);
    terminal_say(screen, INK_FAINT, "%-*s %*s%*s%s", VERDICT_WIDTH + (int)width, "verdict",
                 NOW_WIDTH, "now", RATE_WIDTH, "lately", is_narrow ? "" : "  where");
    VEC_EACH (row, trend.rows) {
        terminal_put(screen, row->verdict == VERDICT_GROWING ? INK_GREW : INK_PLAIN, -VERDICT_WIDTH,
                     verdict_names[row->verdict]);
        put_spark(screen, row, history->moments.count, width);
        terminal_put(screen, INK_PLAIN, NOW_WIDTH + 1,
                     text_bytes(row->series[history->moments.count - 1], false).text);
        terminal_put(screen, INK_PLAIN, RATE_WIDTH,
                     rate_text(&trend.arena, &trend, history, row->rate));
        fprintf(screen->out, "%s%s",
                sheet_row(trend.viewed.sheet, row->stack)->may_be_hidden ? "?"
                : is_narrow                                              ? ""
                                                                         : " ",
                is_narrow ? "\n  " : " ");
        holder_text_where(screen, is_narrow ? 2 : used, trend.viewed.sheet, row->stack);
    }
    terminal_hidden(screen, &trend.viewed, &view, "other path");
    terminal_notes(screen, &trend.viewed, &view);
    if (trend.rows.count && trend.rows.items[0].verdict == VERDICT_GROWING)
        terminal_say(screen, INK_FAINT,
                     "note: a cache that is still warming grows too; watch whether it levels off");
    trend_release(&trend);
}

static void add_rows(struct buffer *text, FILE *out, const char *name, const struct trend *trend,
                     size_t moment_count) {
    struct json_frames frames = {0};
    buffer_printf(text, ",\n \"%s\": [", name);
    VEC_EACH (row, trend->rows) {
        buffer_add_text(text, row == trend->rows.items ? "" : ",");
        const struct sheet *sheet = trend->viewed.sheet;
        if (sheet_row(sheet, row->stack)->holder)
            holder_json_begin_row(text, &frames, sheet, row->stack);
        else
            json_begin_stack(text, &frames, sheet, row->stack);
        json_add_text(text, "verdict", verdict_names[row->verdict]);
        buffer_printf(
            text, ", \"bytes_per_%s\": %.6g, \"series\": [",
            trend->rate_is_per_snapshot ? "snapshot" : "second",
            fmax(-1e300, fmin(1e300, row->rate * (trend->rate_is_per_snapshot ? 1 : 1000))));
        for (size_t i = 0; i < moment_count; i++)
            buffer_printf(text, "%s%" PRId64, i ? ", " : "", row->series[i]);
        buffer_add_text(text, "]}");
        json_flush(text, out, false);
    }
    buffer_add_text(text, "]");
    arena_release(&frames.arena);
}

static struct trend trend_for_json(const struct history *history, struct view view,
                                   enum grouping grouping, bool has_clock) {
    view.grouping = grouping;
    struct trend trend = history_trend(history, &view, has_clock);
    cut(&trend, &view, view.top ? view.top : SIZE_MAX);
    return trend;
}

void report_trend_json(FILE *out, const struct history *history, const struct view *view,
                       bool has_clock) {
    bool has_holders = grouping_needs_scan(view->grouping);
    struct trend trend = trend_for_json(
        history, *view, has_holders || view->grouping == BY_PROCESS ? BY_STACK : view->grouping,
        has_clock);
    struct buffer text = {0};
    json_begin(&text, trend.viewed.sheet, &trend.viewed.sheet->snapshot->notes);
    if (trend.members.count)
        members_add_judged_json(&text, &trend.members);
    else
        members_add_json(&text, trend.viewed.sheet);
    json_add_hidden(&text, &trend.viewed);
    buffer_add_text(&text, ",\n \"snapshots\": [");
    VEC_EACH (moment, history->moments) {
        buffer_add_text(&text, moment == history->moments.items ? "{" : ", {");
        json_add_text(&text, "name", moment->name);
        buffer_printf(&text, ", \"time\": %.17g, \"live_bytes\": %" PRId64 "}", moment->time,
                      moment->live_bytes);
    }
    buffer_add_text(&text, "]");
    add_rows(&text, out, "stacks", &trend, history->moments.count);
    trend_release(&trend);
    if (has_holders) {
        trend = trend_for_json(history, *view, view->grouping, has_clock);
        add_rows(&text, out, holder_json_list_name(view->grouping), &trend, history->moments.count);
        trend_release(&trend);
    }
    buffer_add_text(&text, "}\n");
    json_flush(&text, out, true);
}
