/* Reads the text that ms_print writes. The graph is skipped, as its labels are rounded. */
#include "base/text.h"
#include "formats/raw_tree.h"

#include <inttypes.h>
#include <string.h>

struct reader {
    struct input *input;
    struct raw_sink *sink;
    struct raw_tree tree;
    int64_t announced, seen, peak; /* snapshots; -1 until known */
    VEC(int64_t) detailed;
    size_t detailed_seen;
    size_t root_column; /* the whole dump may be indented, as in a mail */
};

static bool read_detailed_list(struct reader *reader, const char *at, struct error *err) {
    for (;;) {
        at += strspn(at, " [,");
        if (!*at || *at == ']')
            return true;
        int64_t position;
        if (!raw_parse_size(&at, false, &position, err))
            return false;
        VEC_PUSH(reader->detailed, position);
        if (text_starts(at, " (peak)")) {
            reader->peak = position;
            at += strlen(" (peak)");
        }
    }
}

static bool read_preamble_line(struct reader *reader, const char *line, struct error *err) {
    struct raw_sink *sink = reader->sink;
    const char *colon = strchr(line, ':');
    if (!colon)
        return true;
    const char *value = skip_blanks(colon + 1);
    if (text_starts(line, "Command:") && !sink->command)
        sink->command = arena_strdup(sink->home, value);
    else if (text_starts(line, "Massif arguments:") && !sink->description)
        sink->description = arena_strdup(sink->home, value);
    else if (text_starts(line, "Number of snapshots:"))
        return raw_parse_size(&value, true, &reader->announced, err);
    else if (text_starts(line, "Detailed snapshots:"))
        return read_detailed_list(reader, value, err);
    return true;
}

static bool finish_snapshot(struct reader *reader, struct error *err) {
    struct raw_tree *tree = &reader->tree;
    if (!reader->seen)
        return true;
    bool is_detailed = reader->detailed_seen < reader->detailed.count &&
                       reader->detailed.items[reader->detailed_seen] == reader->seen - 1;
    reader->detailed_seen += is_detailed;
    if (is_detailed && !tree->nodes.count)
        return error_set(err, "snapshot %" PRIu64 " lacks its tree: the file is cut short",
                         tree->number);
    reader->sink->take(reader->sink, tree);
    return true;
}

/* The columns of a snapshot's row. */
enum { ROW_NUMBER, ROW_TIME, ROW_TOTAL, ROW_HEAP, ROW_EXTRA, ROW_STACKS, ROW_COLUMNS };

static bool read_row(struct reader *reader, const char *at, struct error *err) {
    if (!finish_snapshot(reader, err))
        return false;
    int64_t values[ROW_COLUMNS];
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        at = skip_blanks(at);
        if (!raw_parse_size(&at, true, &values[i], err))
            return error_wrap(err, "column %zu of a snapshot's row", i + 1);
        if (i == ROW_TIME && *at == '.') /* a fraction of the time */
            at += 1 + strspn(at + 1, "0123456789");
    }
    if (*at || values[ROW_TOTAL] != values[ROW_HEAP] + values[ROW_EXTRA] + values[ROW_STACKS])
        return error_set(err, "this row's total is not the sum of its heap, extra and stack bytes");
    struct raw_tree *tree = &reader->tree;
    raw_tree_clear(tree);
    tree->number = (uint64_t)values[ROW_NUMBER];
    tree->time = (double)values[ROW_TIME];
    tree->heap_bytes = values[ROW_HEAP];
    tree->extra_bytes = values[ROW_EXTRA];
    tree->stack_bytes = values[ROW_STACKS];
    tree->is_peak = reader->seen == reader->peak;
    reader->seen++;
    return true;
}

/* Moves `*at` past "05.29% (1,000B)". */
static bool take_node_size(const char **at, int64_t *bytes, struct error *err) {
    *at += strspn(*at, "0123456789.");
    if (!text_starts(*at, "% ("))
        return false;
    *at += strlen("% (");
    if (!raw_parse_size(at, true, bytes, err) || !text_starts(*at, "B)"))
        return false;
    *at += strlen("B)");
    return true;
}

/* `at` is on "05.29% (1,000B) label". */
static bool read_node(struct reader *reader, size_t level, const char *at, struct error *err) {
    struct raw_tree *tree = &reader->tree;
    int64_t bytes = 0;
    if (!take_node_size(&at, &bytes, err))
        return error_set(err, "expected a node like \"05.29%% (1,000B) label\"");
    if (!reader->seen || level > tree->open.count || (!level && tree->nodes.count))
        return error_set(err,
                         "this node has no parent: a line is missing, or its indentation is wrong");
    at = skip_blanks(at);
    return raw_tree_add(tree, level, bytes, at, strlen(at), err);
}

/* The level of the node whose arrow is in that column. Left of the root, one that no tree has. */
static size_t level_at(const struct reader *reader, size_t column) {
    enum { COLUMNS_PER_LEVEL = 2 };
    if (column < reader->root_column)
        return SIZE_MAX;
    return (column - reader->root_column) / COLUMNS_PER_LEVEL + 1;
}

static bool read_table_line(struct reader *reader, const char *line, struct error *err) {
    const char *text = line + strspn(line, " \t|");
    size_t column = (size_t)(text - line);
    if (!*text || text_starts(text, "---") || text_starts(text, "n "))
        return true;
    if (text_starts(text, "->"))
        return read_node(reader, level_at(reader, column), text + strlen("->"), err);
    if (text[strspn(text, "0123456789.")] != '%')
        return read_row(reader, text, err);
    reader->root_column = column;
    return read_node(reader, 0, text, err);
}

/* The preamble ends at the first heading of a table, which names the unit of time. */
static bool read_line(struct reader *reader, const char *line, struct error *err) {
    struct raw_sink *sink = reader->sink;
    if (sink->time_unit)
        return read_table_line(reader, line, err);
    const char *text = skip_blanks(line);
    const char *unit = strstr(line, " time(");
    if (!unit || !text_starts(text, "n "))
        return read_preamble_line(reader, text, err);
    unit += strlen(" time(");
    sink->time_unit = arena_strndup(sink->home, unit, strcspn(unit, ")"));
    return true;
}

static bool read_lines(struct reader *reader, struct error *err) {
    struct raw_sink *sink = reader->sink;
    size_t length;
    bool leaf_is_closed = true;
    for (const char *line; (line = input_line(reader->input, &length));) {
        if (!read_line(reader, line, err))
            return false;
        /* A bar before the last node says that a sibling of one of its ancestors was to follow. */
        leaf_is_closed = !sink->time_unit || !memchr(line, '|', strspn(line, " |"));
    }
    if (input_failure(reader->input))
        return true;
    const struct raw_tree *tree = &reader->tree;
    bool root_is_short = tree->nodes.count && tree->nodes.items[0].self_bytes;
    if (reader->seen < reader->announced || !leaf_is_closed || root_is_short)
        return error_set(
            err, "the file is cut short after %" PRId64 " of its %" PRId64 " snapshots began",
            reader->seen, reader->announced);
    return finish_snapshot(reader, err);
}

bool ms_print_read(struct input *input, struct raw_sink *sink, struct error *err) {
    struct reader reader = {.input = input, .sink = sink, .announced = -1, .peak = -1};
    bool ok = read_lines(&reader, err);
    raw_tree_release(&reader.tree);
    VEC_FREE(reader.detailed);
    return ok;
}
