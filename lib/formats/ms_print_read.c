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
    while (*(at += strspn(at, " [,")) && *at != ']') {
        int64_t position;
        if (!raw_parse_size(&at, false, &position, err))
            return false;
        VEC_PUSH(reader->detailed, position);
        if (text_starts(at, " (peak)")) {
            reader->peak = position;
            at += strlen(" (peak)");
        }
    }
    return true;
}

static bool read_preamble_line(struct reader *reader, const char *line, struct error *err) {
    struct raw_sink *sink = reader->sink;
    const char *value = strchr(line, ':');
    value = value ? skip_blanks(value + 1) : "";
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

static bool read_row(struct reader *reader, const char *at, struct error *err) {
    if (!finish_snapshot(reader, err))
        return false;
    int64_t values[6];
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        at = skip_blanks(at);
        if (!raw_parse_size(&at, true, &values[i], err))
            return error_wrap(err, "column %zu of a snapshot's row", i + 1);
        if (i == 1 && *at == '.') /* a fraction of the time */
            at += 1 + strspn(at + 1, "0123456789");
    }
    if (*at || values[2] != values[3] + values[4] + values[5])
        return error_set(err, "this row's total is not the sum of its heap, extra and stack bytes");
    struct raw_tree *tree = &reader->tree;
    raw_tree_clear(tree);
    tree->number = (uint64_t)values[0];
    tree->time = (double)values[1];
    tree->heap_bytes = values[3];
    tree->extra_bytes = values[4];
    tree->stack_bytes = values[5];
    tree->is_peak = reader->seen++ == reader->peak;
    return true;
}

/* `at` is on "05.29% (1,000B) label". */
static bool read_node(struct reader *reader, size_t level, const char *at, struct error *err) {
    struct raw_tree *tree = &reader->tree;
    at += strspn(at, "0123456789.");
    int64_t bytes = 0;
    bool well_formed = text_starts(at, "% (") &&
                       (at += 3, raw_parse_size(&at, true, &bytes, err)) && text_starts(at, "B)");
    if (!well_formed)
        return error_set(err, "expected a node like \"05.29%% (1,000B) label\"");
    if (!reader->seen || level > tree->open.count || (!level && tree->nodes.count))
        return error_set(err,
                         "this node has no parent: a line is missing, or its indentation is wrong");
    at = skip_blanks(at + 2);
    return raw_tree_add(tree, level, bytes, at, strlen(at), err);
}

static bool read_table_line(struct reader *reader, const char *line, struct error *err) {
    const char *text = line + strspn(line, " \t|");
    size_t column = (size_t)(text - line);
    if (!*text || text_starts(text, "---") || text_starts(text, "n "))
        return true;
    if (text_starts(text, "->"))
        return read_node(reader,
                         column < reader->root_column ? SIZE_MAX
                                                      : (column - reader->root_column) / 2 + 1,
                         text + 2, err);
    if (text[strspn(text, "0123456789.")] != '%')
        return read_row(reader, text, err);
    reader->root_column = column;
    return read_node(reader, 0, text, err);
}

static bool read_lines(struct reader *reader, struct error *err) {
    struct raw_sink *sink = reader->sink;
    size_t length;
    bool leaf_is_closed = true;
    for (const char *line; (line = input_line(reader->input, &length));) {
        const char *text = skip_blanks(line),
                   *unit = sink->time_unit ? NULL : strstr(line, " time(");
        if (unit && text_starts(text, "n "))
            sink->time_unit = arena_strndup(sink->home, unit + 6, strcspn(unit + 6, ")"));
        else if (!(sink->time_unit ? read_table_line(reader, line, err)
                                   : read_preamble_line(reader, text, err)))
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
