/* Each path across a series of snapshots, as text or JSON. */
#include "report/text/chart.h"
#include "report/text/holder_text.h"
#include "report/text/members.h"
#include "report/text/reports.h"
#include "report/text/terminal.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

enum {
    USUAL_TOP = 20,
    PROCESS_ROWS = 3,
    SPARK_LIMIT = 12,
    VERDICT_WIDTH = 12,
    NOW_WIDTH = 9,
    RATE_WIDTH = 15, /* a blank, and "+999.9 kB/snap" */
    FOOT_LINES = 8,
    FEWEST_ROWS = 3,
    HOLDER_LINES = 2,    /* a holder, and who made its blocks */
    NARROWEST_PATH = 50, /* with less room, a path goes under its figures */
    PATH_INDENT = 2,
};

/* Where the parts of a row go. */
struct row_layout {
    size_t spark_width;
    bool has_path_underneath;
    size_t path_start; /* a column */
};

static size_t spark_width(const struct history *history) {
    return MIN(history->moments.count, SPARK_LIMIT);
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
    enum { MOST_RISE = 7, MOST_STEADY_RISE = 3 }; /* in eighths, above the lowest block */
    int64_t low = row->highest;
    for (size_t i = 0; i < count; i++)
        low = MIN(low, row->series[i]);
    int most_rise = MOST_RISE;
    if (row->verdict == VERDICT_STEADY) { /* or a wobble would look like a storm */
        low = 0;
        most_rise = MOST_STEADY_RISE;
    }
    for (size_t x = 0; x < width; x++) {
        int64_t value = row->series[x * (count - 1) / (width - 1)];
        double share = 0;
        if (row->highest > low)
            share = (double)(value - low) / (double)(row->highest - low);
        fputs(chart_block(1 + (int)lround(share * most_rise)), screen->out);
    }
}

struct rate_unit {
    const char *name;
    double factor; /* from a rate as the trend has it */
};

/* The longest unit of time that the history spans twice, or else seconds. */
static struct rate_unit rate_unit_for(const struct trend *trend, const struct history *history) {
    enum { SECOND_MS = 1000, MINUTE_MS = 60 * SECOND_MS, HOUR_MS = 60 * MINUTE_MS };
    if (trend->rate_is_per_snapshot)
        return (struct rate_unit){"snap", 1};
    double span_ms =
        history->moments.items[history->moments.count - 1].time - history->moments.items[0].time;
    if (span_ms < 2 * MINUTE_MS)
        return (struct rate_unit){"s", SECOND_MS};
    if (span_ms < 2 * HOUR_MS)
        return (struct rate_unit){"min", MINUTE_MS};
    return (struct rate_unit){"h", HOUR_MS};
}

static const char *rate_text(struct arena *home, const struct trend *trend,
                             const struct history *history, double rate) {
    const double most_bytes = 0x1p62; /* well inside int64_t */
    struct rate_unit unit = rate_unit_for(trend, history);
    double bytes = fmax(-most_bytes, fmin(most_bytes, round(rate * unit.factor)));
    return arena_printf(home, "%s/%s", text_bytes((int64_t)bytes, true).text, unit.name);
}

static size_t say_summary(const struct screen *screen, const struct history *history,
                          const struct trend *trend) {
    const struct moment *first = history->moments.items;
    const struct moment *last = first + history->moments.count - 1;
    size_t growing = 0;
    VEC_EACH (row, trend->rows)
        growing += row->verdict == VERDICT_GROWING;
    struct buffer line = {0};
    buffer_printf(&line, "%s %s to %s over %zu snapshots",
                  text_or(history->latest->live_title, figure_table[history->metric].title),
                  text_bytes(first->bytes, false).text, text_bytes(last->bytes, false).text,
                  history->moments.count);
    if (!trend->rate_is_per_snapshot)
        buffer_printf(&line, " and %s", text_duration(last->time - first->time).text);
    const char *noun = history->latest->snapshot->holders.count ? "row" : "path";
    if (growing == 0)
        buffer_printf(&line, "; no %s is", noun);
    else if (growing == 1)
        buffer_printf(&line, "; 1 %s is", noun);
    else
        buffer_printf(&line, "; %s %ss are", text_count((int64_t)growing, false).text, noun);
    size_t lines = terminal_say(screen, INK_BOLD, "%s still growing", buffer_text(&line));
    VEC_FREE(line);
    return lines;
}

/* Returns the lines taken. */
static size_t put_head(const struct screen *screen, const struct history *history,
                       const struct trend *trend) {
    size_t lines = say_summary(screen, history, trend);
    struct history_span span = history_late_span(history);
    lines += terminal_reconcile(screen, span.before, span.after,
                                span.before == &history->moments.items->balance ? "" : "lately, ");
    return lines + terminal_warnings(screen, trend->viewed.sheet->snapshot);
}

/* Returns the lines taken. */
static size_t put_processes(const struct screen *screen, const struct history *history,
                            struct trend *trend, size_t top) {
    size_t count = trend->members.count;
    size_t width = VERDICT_WIDTH + spark_width(history);
    size_t growing = 0, levelled = 0, ended = 0;
    VEC_EACH (judged, trend->members) {
        growing += judged->verdict == verdict_names[VERDICT_GROWING];
        levelled += judged->verdict == verdict_names[VERDICT_LEVELLED];
        ended += judged->member.has_ended;
    }
    struct short_text how_many = {"none"};
    if (growing)
        how_many = text_count((int64_t)growing, false);
    const char *others = "";
    if (levelled && !growing)
        others = arena_printf(&trend->arena, " now, but %zu grew and then levelled", levelled);
    size_t lines = terminal_say(screen, INK_BOLD, "%s; %s growing%s%s",
                                members_count_text(&trend->arena, count, ended), how_many.text,
                                others, count <= top ? "" : "; for more, --by process or --top");
    lines += terminal_say(screen, INK_FAINT, "%-*s %*s%*s  process", (int)width, "verdict",
                          NOW_WIDTH, "its own", RATE_WIDTH, "lately");
    /* The growing processes are first in the list. One that has ended gives up its row to one that
     * grows and still runs, unless it is the fastest of all. */
    size_t running_left = 0;
    for (size_t i = 0; i < growing; i++)
        running_left += !trend->members.items[i].member.has_ended;
    for (size_t i = 0, shown = 0; i < count && shown < top; i++) {
        const struct judged_member *judged = &trend->members.items[i];
        const struct member *member = &judged->member;
        if (i && member->has_ended && running_left >= top - shown)
            continue;
        if (i < growing && !member->has_ended)
            running_left--;
        shown++;
        lines++;
        terminal_put(screen, i < growing ? INK_GREW : INK_PLAIN, -(int)width, judged->verdict);
        terminal_put(screen, INK_PLAIN, NOW_WIDTH + 1, text_bytes(judged->bytes, false).text);
        terminal_put(screen, INK_PLAIN, RATE_WIDTH,
                     rate_text(&trend->arena, trend, history, judged->bytes_per_ms));
        members_end_line(screen, width + NOW_WIDTH + 1 + RATE_WIDTH, member);
    }
    return lines;
}

static struct row_layout row_layout_for(const struct screen *screen,
                                        const struct history *history) {
    struct row_layout layout = {.spark_width = spark_width(history)};
    layout.path_start =
        VERDICT_WIDTH + layout.spark_width + NOW_WIDTH + 1 + RATE_WIDTH + PATH_INDENT;
    if (screen->columns && screen->columns < layout.path_start + NARROWEST_PATH) {
        layout.has_path_underneath = true;
        layout.path_start = PATH_INDENT;
    }
    return layout;
}

/* --top, or else as many rows as fit on the screen beside `other_lines`. */
static size_t rows_to_show(const struct screen *screen, const struct view *view,
                           const struct row_layout *layout, size_t other_lines) {
    if (view->top)
        return view->top;
    if (!screen->rows)
        return USUAL_TOP;
    size_t row_lines = grouping_needs_scan(view->grouping) ? HOLDER_LINES : 1;
    if (layout->has_path_underneath)
        row_lines++;
    if (screen->rows <= other_lines + FEWEST_ROWS * row_lines)
        return FEWEST_ROWS;
    size_t fitting = (screen->rows - other_lines) / row_lines;
    return MIN(fitting, USUAL_TOP);
}

static void put_row(const struct screen *screen, const struct history *history, struct trend *trend,
                    const struct row_layout *layout, const struct trend_row *row) {
    terminal_put(screen, row->verdict == VERDICT_GROWING ? INK_GREW : INK_PLAIN, -VERDICT_WIDTH,
                 verdict_names[row->verdict]);
    put_spark(screen, row, history->moments.count, layout->spark_width);
    terminal_put(screen, INK_PLAIN, NOW_WIDTH + 1,
                 text_bytes(row->series[history->moments.count - 1], false).text);
    terminal_put(screen, INK_PLAIN, RATE_WIDTH,
                 rate_text(&trend->arena, trend, history, row->rate));
    if (sheet_row(trend->viewed.sheet, row->stack)->may_be_hidden)
        fputs("?", screen->out);
    else if (!layout->has_path_underneath)
        fputs(" ", screen->out);
    if (layout->has_path_underneath)
        fprintf(screen->out, "\n%*s", PATH_INDENT, "");
    else
        fputs(" ", screen->out);
    holder_text_where(screen, layout->path_start, trend->viewed.sheet, row->stack);
}

void report_trend(const struct screen *screen, const struct history *history, struct view view,
                  bool has_clock) {
    struct row_layout layout = row_layout_for(screen, history);
    view.merges_addresses = true;
    view.merges_caller_lines = view.simplifies;
    view.path_columns = 0;
    if (view.simplifies && !view.depth && screen->columns)
        view.path_columns = screen->columns - layout.path_start;
    bool is_by_process = view.grouping == BY_PROCESS;
    if (is_by_process)
        view.grouping = BY_STACK;
    struct trend trend = history_trend(history, &view, has_clock);
    size_t lines = put_head(screen, history, &trend) + FOOT_LINES;
    if (is_by_process) {
        if (trend.members.count)
            put_processes(screen, history, &trend, view.top ? view.top : USUAL_TOP);
        trend_release(&trend);
        return;
    }
    if (trend.members.count > 1)
        lines += put_processes(screen, history, &trend, PROCESS_ROWS);
    cut(&trend, &view, rows_to_show(screen, &view, &layout, lines));
    terminal_say(screen, INK_FAINT, "%-*s %*s%*s%s", VERDICT_WIDTH + (int)layout.spark_width,
                 "verdict", NOW_WIDTH, "now", RATE_WIDTH, "lately",
                 layout.has_path_underneath ? "" : "  where");
    VEC_EACH (row, trend.rows)
        put_row(screen, history, &trend, &layout, row);
    terminal_hidden(screen, &trend.viewed, &view, "other path");
    struct history_span span = history_late_span(history);
    terminal_calm_bill(screen, span.before, span.after);
    snapshot_forget(trend.viewed.sheet->snapshot, FACT_CGROUP_LIMIT_BYTES); /* it has been said */
    terminal_notes(screen, &trend.viewed, &view);
    if (trend.rows.count && trend.rows.items[0].verdict == VERDICT_GROWING)
        terminal_say(screen, INK_FAINT,
                     "note: a cache that is still warming grows too; watch whether it levels off");
    trend_release(&trend);
}

static void add_rate(struct buffer *text, const struct trend *trend, double rate) {
    const double largest = 1e300; /* JSON has no infinity */
    struct rate_unit unit = {"second", 1000};
    if (trend->rate_is_per_snapshot)
        unit = (struct rate_unit){"snapshot", 1};
    buffer_printf(text, ", \"bytes_per_%s\": %.6g", unit.name,
                  fmax(-largest, fmin(largest, rate * unit.factor)));
}

static void add_rows(struct buffer *text, FILE *out, const char *name, const struct trend *trend,
                     size_t moment_count) {
    struct json_frames frames = {0};
    buffer_printf(text, ",\n \"%s\": [", name);
    VEC_EACH (row, trend->rows) {
        if (row != trend->rows.items)
            buffer_add_text(text, ",");
        const struct sheet *sheet = trend->viewed.sheet;
        if (sheet_row(sheet, row->stack)->holder)
            holder_json_begin_row(text, &frames, sheet, row->stack);
        else
            json_begin_stack(text, &frames, sheet, row->stack);
        json_add_text(text, "verdict", verdict_names[row->verdict]);
        add_rate(text, trend, row->rate);
        buffer_add_text(text, ", \"series\": [");
        for (size_t i = 0; i < moment_count; i++)
            buffer_printf(text, "%s%" PRId64, i ? ", " : "", row->series[i]);
        buffer_add_text(text, "]}");
        json_flush(text, out, false);
    }
    buffer_add_text(text, "]");
    arena_release(&frames.arena);
}

static void add_kernel_figures(struct buffer *text, const struct moment *moment,
                               enum figure metric) {
    const struct balance *balance = &moment->balance;
    if (balance_knows(balance, FACT_RSS_BYTES))
        json_add_number(text, fact_names[FACT_RSS_BYTES], balance->facts[FACT_RSS_BYTES]);
    if (!balance_knows(balance, FACT_PROPORTIONAL_BYTES))
        return;
    json_add_number(text, fact_names[FACT_PROPORTIONAL_BYTES],
                    balance->facts[FACT_PROPORTIONAL_BYTES]);
    if (metric != PRIVATE_BYTES)
        json_add_number(text, figure_table[PRIVATE_BYTES].name, balance->facts[FACT_PRIVATE_BYTES]);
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
    enum grouping of_stacks = view->grouping;
    if (has_holders || of_stacks == BY_PROCESS)
        of_stacks = BY_STACK;
    struct trend trend = trend_for_json(history, *view, of_stacks, has_clock);
    struct buffer text = {0};
    json_begin(&text, trend.viewed.sheet, &trend.viewed.sheet->snapshot->notes);
    if (trend.members.count)
        members_add_judged_json(&text, &trend.members);
    else
        members_add_json(&text, trend.viewed.sheet);
    json_add_hidden(&text, &trend.viewed);
    json_add_text(&text, "metric", figure_table[history->metric].name);
    struct history_span span = history_late_span(history);
    struct balance change = balance_change(span.before, span.after);
    json_add_unexplained(&text, &change);
    buffer_add_text(&text, ",\n \"snapshots\": [");
    VEC_EACH (moment, history->moments) {
        if (moment != history->moments.items)
            buffer_add_text(&text, ", ");
        buffer_add_text(&text, "{");
        json_add_text(&text, "name", moment->name);
        buffer_printf(&text, ", \"time\": %.17g, \"live_bytes\": %" PRId64, moment->time,
                      moment->live_bytes);
        if (history->metric != LIVE_BYTES)
            json_add_number(&text, figure_table[history->metric].name, moment->bytes);
        add_kernel_figures(&text, moment, history->metric);
        buffer_add_text(&text, "}");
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
