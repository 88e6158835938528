/* A source's snapshots, under a chart of its heap over time. */
#include "report/text/chart.h"
#include "report/text/json.h"
#include "report/text/members.h"
#include "report/text/reports.h"
#include "report/text/terminal.h"

#include <string.h>

enum {
    CHART_ROWS = 8,
    AXIS_COLUMNS = 11,
    USUAL_COLUMNS = 80,
    WIDEST_CHART = 110,
    PROCESS_ROWS = 20
};

struct short_text report_time(double time, const char *unit) {
    if (!strcmp(unit, "ms") || !strcmp(unit, "s"))
        return text_duration(*unit == 's' ? time * 1000 : time);
    int64_t amount = time < 9e18 ? (int64_t)time : INT64_MAX;
    return !strcmp(unit, "B") ? text_bytes(amount, false) : text_count(amount, false);
}

static void put_chart(const struct screen *screen, const struct sample *samples, size_t count,
                      const char *unit) {
    size_t width = screen->columns ? screen->columns : USUAL_COLUMNS;
    width = width < AXIS_COLUMNS + 20                 ? 20
            : width - AXIS_COLUMNS - 1 > WIDEST_CHART ? WIDEST_CHART
                                                      : width - AXIS_COLUMNS - 1;
    double columns[WIDEST_CHART], top = chart_columns(samples, count, columns, width);
    struct buffer text = {0};
    for (size_t row = CHART_ROWS; row--;) {
        terminal_put(screen, INK_FAINT, AXIS_COLUMNS - 2,
                     row == CHART_ROWS - 1 ? text_bytes((int64_t)top, false).text
                     : row                 ? ""
                                           : "0");
        terminal_put(screen, INK_FAINT, 0, " │");
        text.count = 0;
        chart_add_row(&text, columns, width, top, row, CHART_ROWS);
        while (text.count && text.items[text.count - 1] == ' ')
            text.count--;
        fprintf(screen->out, "%s\n", buffer_text(&text));
    }
    text.count = 0;
    buffer_printf(&text, "%s%s", report_time(samples[count - 1].time, unit).text,
                  !strcmp(unit, "i")   ? " instructions"
                  : !strcmp(unit, "B") ? " allocated and freed"
                                       : "");
    struct short_text start = report_time(samples[0].time, unit);
    terminal_put(screen, INK_FAINT, AXIS_COLUMNS + (int)strlen(start.text), start.text);
    terminal_put(screen, INK_FAINT, (int)width - (int)strlen(start.text), buffer_text(&text));
    fputs("\n", screen->out);
    VEC_FREE(text);
}

/* A family's last entry has its ended processes too, so it is no moment. */
static bool is_sum_of_lives(const struct source *source, const struct source_entry *entry) {
    return source->kind == SOURCE_FAMILY && entry->position + 1 == source->entries.count;
}

static void put_entry(const struct screen *screen, const struct source *source,
                      const struct source_entry *entry, bool has_rss) {
    struct buffer text = {0};
    text_add_safe(&text, entry->name);
    terminal_put(screen, INK_BOLD, -11, buffer_text(&text));
    if (entry->is_unreadable) {
        fprintf(screen->out, "%27s\n", "cannot be read");
        VEC_FREE(text);
        return;
    }
    fprintf(screen->out, "%16s %10s", report_time(entry->time, source->time_unit).text,
            text_bytes(entry->live_bytes, false).text);
    if (has_rss)
        fprintf(screen->out, " %10s",
                entry->rss_bytes < 0 ? "-" : text_bytes(entry->rss_bytes, false).text);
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
    terminal_end_line(screen, INK_PLAIN, has_rss ? 49 : 38, buffer_text(&text));
    VEC_FREE(text);
}

void report_list(const struct screen *screen, const struct source *source,
                 const struct sheet *latest) {
    VEC(struct sample) samples = {0};
    int64_t highest = 0;
    bool has_rss = false, has_timeline = latest && latest->snapshot->timeline.count;
    VEC_EACH (entry, source->entries) {
        if (!is_sum_of_lives(source, entry) || !entry->position)
            highest = entry->live_bytes > highest ? entry->live_bytes : highest;
        has_rss |= entry->rss_bytes >= 0;
        if (!has_timeline && !is_sum_of_lives(source, entry) && !entry->is_unreadable)
            VEC_PUSH(samples, (struct sample){entry->time, (double)entry->live_bytes});
    }
    for (size_t i = 0; has_timeline && i < latest->snapshot->timeline.count; i++)
        VEC_PUSH(samples, (struct sample){(double)latest->snapshot->timeline.items[i].time_ms,
                                          (double)latest->snapshot->timeline.items[i].live_bytes});
    const char *command = source->common->texts[TEXT_COMMAND];
    terminal_say(screen, INK_BOLD, "%zu snapshot%s, the largest %s%s%.200s", source->entries.count,
                 text_plural((int64_t)source->entries.count), text_bytes(highest, false).text,
                 command ? ", of " : "", command ? command : "");
    terminal_warnings(screen, source->common);
    if (samples.count > 1)
        put_chart(screen, samples.items, samples.count, source->time_unit);
    terminal_say(screen, INK_FAINT, "%-11s%16s %10s%s", "snapshot", "time", "live heap",
                 has_rss ? "        RSS" : "");
    VEC_EACH (entry, source->entries)
        put_entry(screen, source, entry, has_rss);
    if (latest)
        members_put_largest(screen, latest, PROCESS_ROWS);
    VEC_EACH (note, source->common->notes)
        terminal_say(screen, INK_FAINT, "note: %s", note->text);
    VEC_FREE(samples);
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
        buffer_add_text(&text, entry == source->entries.items ? "\n  {" : ",\n  {");
        json_add_text(&text, "name", entry->name);
        buffer_printf(&text, entry->time < 1e15 ? ", \"time\": %.15g" : ", \"time\": %.0f",
                      entry->time);
        if (!entry->is_unreadable)
            json_add_number(&text, "live_bytes", entry->live_bytes);
        if (entry->rss_bytes >= 0)
            json_add_number(&text, "rss_bytes", entry->rss_bytes);
        json_add_text(&text, "label", entry->label);
        json_add_text(&text, "trigger", entry->trigger);
        buffer_printf(&text, ", \"has_tree\": %s, \"peak\": %s}",
                      entry->has_tree ? "true" : "false", entry->is_peak ? "true" : "false");
        json_flush(&text, out, false);
    }
    buffer_add_text(&text, "]}\n");
    json_flush(&text, out, true);
}
