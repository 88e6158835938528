/* A source's snapshots, under a chart of its heap over time. */
#include "report/text/chart.h"
#include "report/text/json.h"
#include "report/text/members.h"
#include "report/text/reports.h"
#include "report/text/terminal.h"

#include <string.h>
#include <sys/param.h>

enum {
    CHART_ROWS = 8,
    AXIS_COLUMNS = 11,
    USUAL_COLUMNS = 80,
    NARROWEST_CHART = 20,
    WIDEST_CHART = 110,
    PROCESS_ROWS = 20
};

/* The table's columns. A column of bytes has a blank before it. */
enum { NAME_WIDTH = 11, TIME_WIDTH = 16, BYTES_WIDTH = 10 };

#define LARGEST_AMOUNT 9e18 /* a round number that fits in int64_t */

struct short_text report_time(double time, const char *unit) {
    if (!strcmp(unit, "ms"))
        return text_duration(time);
    if (!strcmp(unit, "s"))
        return text_duration(time * 1000);
    int64_t amount = time < LARGEST_AMOUNT ? (int64_t)time : INT64_MAX;
    if (!strcmp(unit, "B"))
        return text_bytes(amount, false);
    return text_count(amount, false);
}

static size_t chart_width(const struct screen *screen) {
    size_t columns = screen->columns ? screen->columns : USUAL_COLUMNS;
    if (columns < AXIS_COLUMNS + NARROWEST_CHART)
        return NARROWEST_CHART;
    size_t room = columns - AXIS_COLUMNS - 1;
    return MIN(room, WIDEST_CHART);
}

static void put_size_axis(const struct screen *screen, size_t row, double top) {
    struct short_text label = {""};
    if (row == CHART_ROWS - 1)
        label = text_bytes((int64_t)top, false);
    else if (row == 0)
        label = (struct short_text){"0"};
    terminal_put(screen, INK_FAINT, AXIS_COLUMNS - 2, label.text);
    terminal_put(screen, INK_FAINT, 0, " │");
}

static void put_time_axis(const struct screen *screen, size_t width, double start_time,
                          double end_time, const char *unit) {
    struct buffer end = {0};
    buffer_add_text(&end, report_time(end_time, unit).text);
    if (!strcmp(unit, "i"))
        buffer_add_text(&end, " instructions");
    else if (!strcmp(unit, "B"))
        buffer_add_text(&end, " allocated and freed");
    struct short_text start = report_time(start_time, unit);
    terminal_put(screen, INK_FAINT, AXIS_COLUMNS + (int)strlen(start.text), start.text);
    terminal_put(screen, INK_FAINT, (int)width - (int)strlen(start.text), buffer_text(&end));
    fputs("\n", screen->out);
    VEC_FREE(end);
}

static void put_chart(const struct screen *screen, const struct sample *samples, size_t count,
                      const char *unit) {
    size_t width = chart_width(screen);
    double columns[WIDEST_CHART];
    double top = chart_columns(samples, count, columns, width);
    struct buffer text = {0};
    for (size_t row = CHART_ROWS; row--;) {
        put_size_axis(screen, row, top);
        text.count = 0;
        chart_add_row(&text, columns, width, top, row, CHART_ROWS);
        while (text.count && text.items[text.count - 1] == ' ')
            text.count--;
        fprintf(screen->out, "%s\n", buffer_text(&text));
    }
    VEC_FREE(text);
    put_time_axis(screen, width, samples[0].time, samples[count - 1].time, unit);
}

/* A family's last entry has its ended processes too, so it is no moment. */
static bool is_sum_of_lives(const struct source *source, const struct source_entry *entry) {
    return source->kind == SOURCE_FAMILY && entry->position + 1 == source->entries.count;
}

static void put_entry(const struct screen *screen, const struct source *source,
                      const struct source_entry *entry, bool has_rss) {
    struct buffer text = {0};
    text_add_safe(&text, entry->name);
    terminal_put(screen, INK_BOLD, -NAME_WIDTH, buffer_text(&text));
    if (entry->is_unreadable) {
        fprintf(screen->out, "%*s\n", TIME_WIDTH + 1 + BYTES_WIDTH, "cannot be read");
        VEC_FREE(text);
        return;
    }
    fprintf(screen->out, "%*s %*s", TIME_WIDTH, report_time(entry->time, source->time_unit).text,
            BYTES_WIDTH, text_bytes(entry->live_bytes, false).text);
    size_t used = NAME_WIDTH + TIME_WIDTH + 1 + BYTES_WIDTH;
    if (has_rss) {
        fprintf(screen->out, " %*s", BYTES_WIDTH, terminal_rss(entry->rss_bytes).text);
        used += 1 + BYTES_WIDTH;
    }
    text.count = 0;
    if (source->kind == SOURCE_STREAM && entry->has_tree)
        buffer_add_text(&text, entry->is_peak ? "  tree, peak" : "  tree");
    if (text_same(entry->trigger, trigger_names[TRIGGER_LIMIT]))
        buffer_add_text(&text, "  near its limit on memory");
    if (is_sum_of_lives(source, entry))
        buffer_add_text(&text, "  each one's latest, ended or not");
    if (entry->label) {
        buffer_add_text(&text, "  ");
        text_add_safe(&text, entry->label);
    }
    terminal_end_line(screen, INK_PLAIN, used, buffer_text(&text));
    VEC_FREE(text);
}

static void put_title(const struct screen *screen, const struct source *source) {
    int64_t highest = 0;
    VEC_EACH (entry, source->entries)
        if (!is_sum_of_lives(source, entry) || !entry->position)
            highest = MAX(highest, entry->live_bytes);
    const char *command = source->common->texts[TEXT_COMMAND];
    terminal_say(screen, INK_BOLD, "%zu snapshot%s, the largest %s%s%.200s", source->entries.count,
                 text_plural((int64_t)source->entries.count), text_bytes(highest, false).text,
                 command ? ", of " : "", text_or(command, ""));
}

/* Charts the timeline of `latest` if there is one, or else the source's entries. */
static void put_heap_over_time(const struct screen *screen, const struct source *source,
                               const struct sheet *latest) {
    VEC(struct sample) samples = {0};
    if (latest && latest->snapshot->timeline.count) {
        VEC_EACH (point, latest->snapshot->timeline)
            VEC_PUSH(samples, (struct sample){(double)point->time_ms, (double)point->live_bytes});
    } else {
        VEC_EACH (entry, source->entries)
            if (!is_sum_of_lives(source, entry) && !entry->is_unreadable)
                VEC_PUSH(samples, (struct sample){entry->time, (double)entry->live_bytes});
    }
    if (samples.count > 1)
        put_chart(screen, samples.items, samples.count, source->time_unit);
    VEC_FREE(samples);
}

static void put_table(const struct screen *screen, const struct source *source) {
    bool has_rss = false;
    VEC_EACH (entry, source->entries)
        has_rss |= entry->rss_bytes >= 0;
    terminal_say(screen, INK_FAINT, "%-*s%*s %*s%s", NAME_WIDTH, "snapshot", TIME_WIDTH, "time",
                 BYTES_WIDTH, "live heap", has_rss ? "        RSS" : "");
    VEC_EACH (entry, source->entries)
        put_entry(screen, source, entry, has_rss);
}

void report_list(const struct screen *screen, const struct source *source,
                 const struct sheet *latest) {
    put_title(screen, source);
    terminal_warnings(screen, source->common);
    put_heap_over_time(screen, source, latest);
    put_table(screen, source);
    if (latest)
        members_put_largest(screen, latest, PROCESS_ROWS, false);
    VEC_EACH (note, source->common->notes)
        terminal_say(screen, INK_FAINT, "note: %s", note->text);
}

void report_list_json(FILE *out, const struct source *source, const struct sheet *latest) {
    struct buffer text = {0};
    buffer_add_text(&text, "{\"format\": 1");
    json_add_text(&text, "command", source->common->texts[TEXT_COMMAND]);
    json_add_text(&text, "time_unit", source->time_unit);
    json_add_notes(&text, source->common);
    if (latest)
        members_add_json(&text, latest);
    buffer_add_text(&text, ", \"snapshots\": [");
    VEC_EACH (entry, source->entries) {
        if (entry != source->entries.items)
            buffer_add_text(&text, ",");
        buffer_add_text(&text, "\n  {");
        json_add_text(&text, "name", entry->name);
        if (entry->time < 1e15) /* from there on, %.15g would write an exponent */
            buffer_printf(&text, ", \"time\": %.15g", entry->time);
        else
            buffer_printf(&text, ", \"time\": %.0f", entry->time);
        if (!entry->is_unreadable)
            json_add_number(&text, "live_bytes", entry->live_bytes);
        if (entry->rss_bytes >= 0)
            json_add_number(&text, "rss_bytes", entry->rss_bytes);
        json_add_text(&text, "label", entry->label);
        json_add_text(&text, "trigger", entry->trigger);
        json_add_bool(&text, "has_tree", entry->has_tree);
        json_add_bool(&text, "peak", entry->is_peak);
        buffer_add_text(&text, "}");
        json_flush(&text, out, false);
    }
    buffer_add_text(&text, "]}\n");
    json_flush(&text, out, true);
}
