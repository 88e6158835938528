#include "report/html/run.h"

#include "report/analysis/estimate.h"
#include "report/analysis/memory.h"
#include "report/analysis/verdict.h"
#include "report/html/lead.h"
#include "report/html/values.h"
#include "report/text/json.h"
#include "report/text/members.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

enum { COLUMN_COUNT = CELL_HISTOGRAM + 1, MOST_POINTS = 2000, SHORTEST_TREND = 3 };

const struct figure_info html_held_figures[] = {
    {.name = "held_bytes",
     .title = "live heap by holder",
     .is_bytes = true,
     .partner = (enum figure)CELL_HELD_BLOCKS},
    {.name = "held_blocks",
     .title = "live heap by holder",
     .is_bytes = false,
     .partner = (enum figure)CELL_HELD_BYTES},
};

struct page_trend {
    unsigned key;     /* of its column */
    const char *name; /* of its verdicts */
    int64_t *sizes;   /* by path, then by snapshot */
    double *times;    /* by snapshot; zeros without a clock */
    size_t length;
    const struct snapshot *head;
    double *variances; /* by path, at the end of the series */
};

struct writer {
    struct buffer *out;
    const struct snapshot_series *series;
    struct html_numbers numbers;
    /* Each column is written as its changes since the last snapshot that had it. */
    int64_t *now[COLUMN_COUNT], *last[COLUMN_COUNT];
    struct page_trend trends[2]; /* of the live heap by path, and by holder */
    struct arena arena;
};

static void add_text_member(struct buffer *out, const char *name, const char *text) {
    buffer_printf(out, ",\"%s\":", name);
    html_add_text(out, text);
}

static bool has_column(const struct packed_snapshot *packed, unsigned key) {
    switch (key) {
    case CELL_HISTOGRAM:
        return packed->has_histograms;
    case CELL_VARIANCE:
        return estimate_applies(packed->head);
    case CELL_HELD_BYTES:
    case CELL_HELD_BLOCKS:
        return snapshot_knows(packed->head, FACT_HOLDER_COUNT);
    default:
        return snapshot_has(packed->head, key);
    }
}

static const char *column_name(unsigned key) {
    switch (key) {
    case CELL_HISTOGRAM:
        return "histogram";
    case CELL_VARIANCE:
        return "variance";
    case CELL_HELD_BYTES:
    case CELL_HELD_BLOCKS:
        return html_held_figures[key - CELL_HELD_BYTES].name;
    default:
        return figure_table[key].name;
    }
}

/* The histogram's column is by path and then by class. Every other column is by stack. */
static size_t column_length(const struct writer *writer, unsigned key) {
    if (key == CELL_HISTOGRAM)
        return writer->numbers.path_count * HISTOGRAM_CLASSES;
    return writer->numbers.stack_count;
}

static void clear_columns(struct writer *writer, const struct packed_snapshot *packed) {
    for (unsigned key = 0; key < COLUMN_COUNT; key++) {
        if (!has_column(packed, key))
            continue;
        if (!writer->now[key]) {
            writer->now[key] = ARENA_NEW(&writer->arena, int64_t, column_length(writer, key));
            writer->last[key] = ARENA_NEW(&writer->arena, int64_t, column_length(writer, key));
        }
        memset(writer->now[key], 0, column_length(writer, key) * sizeof(int64_t));
    }
}

static void fill_columns(struct writer *writer, const struct packed_snapshot *packed) {
    struct cursor cells = cursor_over(packed->cells.items, packed->cells.count);
    for (struct cell cell = {0}; series_next_cell(&cells, &cell);) {
        size_t at = writer->numbers.stack_of[cell.stack];
        unsigned key = MIN(cell.key, CELL_HISTOGRAM);
        if (at == UINT32_MAX || !has_column(packed, key))
            continue;
        if (key == CELL_HISTOGRAM)
            at = (size_t)writer->numbers.path_of[at] * HISTOGRAM_CLASSES + cell.key - key;
        int64_t sum = writer->now[key][at] + cell.value;
        writer->now[key][at] = MIN(sum, FIGURE_LIMIT);
    }
}

/* Pairs of a step and a change, in a string: the page parses only the columns that it shows. */
static void add_column(struct writer *writer, unsigned key) {
    struct buffer *out = writer->out;
    html_separate(out);
    buffer_printf(out, "\"%s\":\"[", column_name(key));
    size_t length = column_length(writer, key);
    for (size_t at = 0, last_at = 0; at < length; at++) {
        int64_t change = writer->now[key][at] - writer->last[key][at];
        if (!change)
            continue;
        html_separate(out);
        buffer_add_decimal(out, at - last_at);
        buffer_add_text(out, change < 0 ? ",-" : ",");
        buffer_add_decimal(out, (uint64_t)llabs(change));
        writer->last[key][at] += change;
        last_at = at;
    }
    buffer_add_text(out, "]\"");
}

static void add_to_trend(const struct writer *writer, struct page_trend *trend,
                         const struct packed_snapshot *packed) {
    memset(trend->variances, 0, writer->numbers.path_count * sizeof *trend->variances);
    for (size_t stack = 0; stack < writer->numbers.stack_count; stack++) {
        size_t path = writer->numbers.path_of[stack];
        trend->sizes[path * writer->series->snapshots.count + trend->length] +=
            writer->now[trend->key][stack];
        if (has_column(packed, CELL_VARIANCE))
            trend->variances[path] += (double)writer->now[CELL_VARIANCE][stack];
    }
    trend->times[trend->length++] = (double)packed->head->facts[FACT_TIME_MS];
    trend->head = packed->head;
}

static void add_messages(struct buffer *out, const char *name, const struct message_list *list) {
    buffer_printf(out, ",\"%s\":[", name);
    VEC_EACH (message, *list) {
        html_separate(out);
        html_add_text(out, message->text);
    }
    buffer_add_byte(out, ']');
}

static void add_head(struct buffer *out, const struct packed_snapshot *packed) {
    const struct snapshot *head = packed->head;
    add_text_member(out, "label", head->texts[TEXT_LABEL]);
    add_text_member(out, "ending", head->texts[TEXT_ENDING]);
    add_messages(out, "warnings", &head->warnings);
    add_messages(out, "notes", &head->notes);
    buffer_add_text(out, ",\"totals\":{");
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        if (snapshot_has(head, figure))
            json_add_number(out, figure_table[figure].name, head->totals[figure]);
    if (snapshot_knows(head, FACT_HOLDER_COUNT))
        for (size_t i = 0; i < COUNT_OF(html_held_figures); i++)
            json_add_number(out, html_held_figures[i].name, packed->held[i]);
    buffer_add_text(out, "},\"facts\":{");
    for (enum fact fact = 0; fact < FACT_COUNT; fact++)
        if (snapshot_knows(head, fact))
            json_add_number(out, fact_names[fact], head->facts[fact]);
    buffer_add_text(out, "},\"parts\":{");
    struct memory_part parts[MEMORY_PARTS];
    size_t part_count = memory_parts(head, parts);
    for (size_t i = 0; i < part_count; i++)
        json_add_number(out, parts[i].name, parts[i].bytes);
    buffer_add_byte(out, '}');
}

/* JSON has no infinity. */
static double finite_time(const struct source_entry *entry) {
    return fmin(entry->time, 1e300);
}

static void add_moment(struct writer *writer, const struct packed_snapshot *packed) {
    struct buffer *out = writer->out;
    const struct source_entry *entry = &writer->series->source->entries.items[packed->entry];
    bool is_in_series = series_follows(entry) && has_column(packed, LIVE_BYTES);
    html_separate(out);
    buffer_printf(out, "{\"time\":%.17g,\"in_series\":%s", finite_time(entry),
                  json_bool_text(is_in_series));
    if (entry == writer->series->compared)
        json_add_bool(out, "is_compared", true);
    json_add_number(out, "hidden_bytes", packed->hidden_bytes);
    add_text_member(out, "name", entry->name);
    add_head(out, packed);
    buffer_add_text(out, ",\"columns\":{");
    clear_columns(writer, packed);
    fill_columns(writer, packed);
    for (unsigned key = 0; key < COLUMN_COUNT; key++)
        if (has_column(packed, key))
            add_column(writer, key);
    buffer_add_text(out, "}}\n");
    for (size_t i = 0; is_in_series && i < COUNT_OF(writer->trends); i++)
        if (has_column(packed, writer->trends[i].key))
            add_to_trend(writer, &writer->trends[i], packed);
}

static void judge_by_processes(struct writer *writer, struct path_verdict *verdicts) {
    const struct snapshot_series *series = writer->series;
    uint32_t *path_of = ARENA_NEW(&writer->arena, uint32_t, series->catalogue->stacks.count);
    for (size_t id = 0; id < series->catalogue->stacks.count; id++) {
        uint32_t stack = writer->numbers.stack_of[id];
        if (stack == UINT32_MAX)
            path_of[id] = UINT32_MAX;
        else
            path_of[id] = writer->numbers.path_of[stack];
    }
    struct snapshot *head = snapshot_new();
    struct judged_members members =
        family_course_judge(series->course, path_of, verdicts, writer->numbers.path_count, head);
    members_add_judged_json(writer->out, &members);
    VEC_FREE(members);
    snapshot_free(head);
}

/* One digit a path; none at all without the three snapshots that a trend needs. */
static void add_verdicts(struct writer *writer, const struct page_trend *trend) {
    size_t length = trend->length;
    size_t count = length >= SHORTEST_TREND ? writer->numbers.path_count : 0;
    bool *is_hasty = ARENA_NEW(&writer->arena, bool, length);
    struct path_verdict *verdicts =
        ARENA_NEW(&writer->arena, struct path_verdict, writer->numbers.path_count);
    verdict_mark_hasty(trend->times, length, is_hasty);
    for (size_t path = 0; path < count; path++) {
        const int64_t *sizes = trend->sizes + path * writer->series->snapshots.count;
        struct stack last = {.figures[LIVE_BYTES] = sizes[length - 1],
                             .variance = trend->variances[path]};
        double noise = estimate_series_noise(trend->head, &last, sizes, length);
        verdicts[path].verdict = verdict_without(is_hasty, trend->times, sizes, length, noise);
    }
    if (writer->series->course && trend->key == LIVE_BYTES)
        judge_by_processes(writer, verdicts);
    buffer_printf(writer->out, ",\"%s\":\"", trend->name);
    for (size_t path = 0; path < count; path++)
        buffer_add_byte(writer->out, '0' + (int)verdicts[path].verdict);
    buffer_add_byte(writer->out, '"');
}

static void add_timeline_points(struct writer *writer) {
    struct buffer *out = writer->out;
    VEC_EACH (point, writer->series->catalogue->timeline) {
        html_separate(out);
        buffer_printf(out, "{\"time\":%" PRId64, point->time_ms);
        json_add_number(out, "live", point->live_bytes);
        json_add_number(out, "rss", point->rss_bytes);
        json_add_number(out, "bytes", point->allocated_bytes);
        json_add_number(out, "blocks", point->allocated_blocks);
        if (point->is_peak &&
            point->live_bytes ==
                writer->series->snapshots.items[writer->series->peak].head->totals[LIVE_BYTES])
            json_add_number(out, "moment", (int64_t)writer->series->peak);
        buffer_add_text(out, ",\"shares\":[");
        for (uint32_t i = 0; i < point->share_count; i++) {
            uint32_t stack = writer->numbers.stack_of[point->shares[i].stack];
            if (stack == UINT32_MAX)
                continue;
            html_separate(out);
            buffer_printf(out, "%u,%" PRId64, writer->numbers.path_of[stack],
                          point->shares[i].bytes);
        }
        buffer_add_text(out, "]}");
    }
}

/* Of the `length` entries from `first` on, the one with the most live bytes. */
static size_t highest_entry(const struct source *source, size_t first, size_t length) {
    const struct source_entry *entries = source->entries.items;
    size_t highest = first;
    for (size_t i = first; i < first + length && i < source->entries.count; i++)
        if (entries[i].live_bytes > entries[highest].live_bytes)
            highest = i;
    return highest;
}

/* A point for each of the source's entries. A long source keeps only its first and last, every
 * snapshot of the series, and the highest of each stretch. */
static void add_entry_points(struct writer *writer) {
    const struct snapshot_series *series = writer->series;
    const struct source_entry *entries = series->source->entries.items;
    size_t count = series->source->entries.count;
    size_t stride = count / MOST_POINTS + 1;
    size_t packed = 0;  /* the next snapshot of the series */
    size_t highest = 0; /* the highest entry of this stretch */
    for (size_t at = 0; at < count; at++) {
        if (at % stride == 0)
            highest = highest_entry(series->source, at, stride);
        bool is_packed =
            packed < series->snapshots.count && series->snapshots.items[packed].entry == at;
        bool is_measured = series->source->kind != SOURCE_FAMILY;
        if (!is_packed && (!is_measured || (at != highest && at && at + 1 < count)))
            continue;
        html_separate(writer->out);
        buffer_printf(writer->out, "{\"time\":%.17g", finite_time(&entries[at]));
        json_add_number(writer->out, "live", entries[at].live_bytes);
        if (entries[at].rss_bytes >= 0)
            json_add_number(writer->out, "rss", entries[at].rss_bytes);
        if (is_packed)
            json_add_number(writer->out, "moment", (int64_t)packed++);
        buffer_add_byte(writer->out, '}');
    }
}

void html_add_run(struct buffer *out, const struct snapshot_series *series,
                  struct html_numbers numbers) {
    struct writer writer = {.out = out, .series = series, .numbers = numbers};
    writer.trends[0] = (struct page_trend){.key = LIVE_BYTES, .name = "verdicts"};
    writer.trends[1] = (struct page_trend){.key = CELL_HELD_BYTES, .name = "holder_verdicts"};
    for (struct page_trend *trend = writer.trends; trend < writer.trends + 2; trend++) {
        trend->sizes =
            ARENA_NEW(&writer.arena, int64_t, numbers.path_count * series->snapshots.count);
        trend->times = ARENA_NEW(&writer.arena, double, series->snapshots.count);
        trend->variances = ARENA_NEW(&writer.arena, double, numbers.path_count);
    }
    const struct source *source = series->source;
    buffer_printf(out, "{\"peak\":%zu,\"tree_count\":%zu,\"is_directory\":%s", series->peak,
                  series->tree_count, json_bool_text(series_is_directory(source)));
    bool has_marked_peak =
        source->kind == SOURCE_STREAM &&
        source->entries.items[series->snapshots.items[series->peak].entry].is_peak;
    buffer_printf(out, ",\"has_marked_peak\":%s", json_bool_text(has_marked_peak));
    add_text_member(out, "source", source->path);
    add_text_member(out, "command", source->common->texts[TEXT_COMMAND]);
    add_text_member(out, "time_unit", source->time_unit);
    buffer_add_text(out, ",\"points\":[");
    if (series->catalogue->timeline.count)
        add_timeline_points(&writer);
    else
        add_entry_points(&writer);
    buffer_add_text(out, "],\n\"moments\":[");
    VEC_EACH (packed, series->snapshots)
        add_moment(&writer, packed);
    buffer_add_byte(out, ']');
    html_add_lead(out, series);
    add_verdicts(&writer, &writer.trends[0]);
    add_verdicts(&writer, &writer.trends[1]);
    buffer_add_byte(out, '}');
    arena_release(&writer.arena);
}
