/* Reads Valgrind's massif format, and heaptrack's version of it. */
#include "base/text.h"
#include "formats/raw_tree.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

struct reader {
    struct input *input;
    struct raw_sink *sink;
    struct raw_tree tree;
    VEC(int64_t) children_left; /* of each open node */
    char *line;
    size_t length;
};

static bool next_line(struct reader *reader) {
    do
        reader->line = input_line(reader->input, &reader->length);
    while (reader->line && reader->line[strspn(reader->line, " \t")] == '#');
    return reader->line;
}

/* NULL unless the line starts with `key`. */
static const char *value_after(const char *line, const char *key) {
    line = skip_blanks(line);
    if (!text_starts(line, key))
        return NULL;
    return skip_blanks(line + strlen(key));
}

/* heaptrack 1.3 to 1.5 write the header lines last, so they may come between snapshots. */
static bool take_header(struct reader *reader) {
    struct raw_sink *sink = reader->sink;
    static const char *const keys[] = {"desc:", "cmd:", "time_unit:"};
    const char **fields[] = {&sink->description, &sink->command, &sink->time_unit};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *value = value_after(reader->line, keys[i]);
        if (value && !*fields[i])
            *fields[i] = arena_strdup(sink->home, value);
        if (value)
            return true;
    }
    return false;
}

static bool is_heaptrack(const struct reader *reader) {
    return !reader->sink->description || text_starts(reader->sink->description, "heaptrack");
}

static bool cut_short(const struct reader *reader, struct error *err) {
    return error_set(err, "the file is cut short inside snapshot %" PRIu64, reader->tree.number);
}

static const char *read_field(struct reader *reader, const char *key, struct error *err) {
    if (!next_line(reader)) {
        cut_short(reader, err);
        return NULL;
    }
    const char *value = value_after(reader->line, key);
    if (!value && input_line_is_unfinished(reader->input))
        cut_short(reader, err);
    else if (!value)
        error_format(err, "expected %s, not \"%.60s\"", key, reader->line);
    return value;
}

static bool is_end_of_value(const char *rest) {
    rest += strspn(rest, " \t");
    return !*rest || *rest == '#';
}

static bool read_size(struct reader *reader, const char *key, int64_t *size, struct error *err) {
    const char *value = read_field(reader, key, err);
    if (!value || !raw_parse_size(&value, false, size, err))
        return false;
    if (!is_end_of_value(value))
        return error_set(err, "\"%.60s\" is not a whole number", reader->line);
    return true;
}

static bool read_time(struct reader *reader, struct error *err) {
    const char *value = read_field(reader, "time=", err);
    if (!value)
        return false;
    char *end;
    reader->tree.time = strtod(value, &end);
    bool is_in_range = reader->tree.time >= 0 && reader->tree.time < 0x1p64;
    if (end == value || !is_end_of_value(end) || !is_in_range)
        return error_set(err, "\"%.40s\" is not a time", value);
    return true;
}

static bool read_node(struct reader *reader, const char *at, struct error *err) {
    int64_t children, bytes;
    if (!raw_parse_size(&at, false, &children, err))
        return false;
    if (*at++ != ':')
        return error_set(err, "expected a node like \"n2: 1000 label\", not \"%.60s\"",
                         reader->line);
    at = skip_blanks(at);
    if (!raw_parse_size(&at, false, &bytes, err))
        return false;
    if (*at && *at != ' ' && *at != '\t')
        return error_set(err, "expected a blank after the size, not \"%.20s\"", at);
    at = skip_blanks(at);
    size_t level = reader->children_left.count;
    if (level && input_line_is_unfinished(reader->input) && !text_ends(at, ")") &&
        !text_ends(at, "???"))
        return cut_short(reader, err);
    if (level)
        reader->children_left.items[level - 1]--;
    VEC_PUSH(reader->children_left, children);
    return raw_tree_add(&reader->tree, level, bytes, at,
                        reader->length - (size_t)(at - reader->line), err);
}

/* Reads the next line, and gives its text after the indentation; NULL at the end. */
static const char *next_tree_line(struct reader *reader) {
    enum { STRIDE = 8 }; /* a deep tree is mostly blanks, so they are skipped so many at once */
    reader->line = input_line(reader->input, &reader->length);
    if (!reader->line)
        return NULL;
    const char *at = reader->line;
    while (reader->length - (size_t)(at - reader->line) > STRIDE && !memcmp(at, "        ", STRIDE))
        at += STRIDE;
    return skip_blanks(at);
}

/* heaptrack announces empty children that it then leaves out, so it is the next line that tells
 * which nodes are still open. `text` is that line after its indentation, or NULL at the end. */
static void close_nodes_before(struct reader *reader, const char *text) {
    size_t *open_count = &reader->children_left.count;
    if (!text) {
        if (!reader->sink->description || !reader->tree.nodes.items[0].self_bytes)
            *open_count = 0;
    } else if (*text != 'n') {
        *open_count = 0;
    } else if (text > reader->line) {
        *open_count = MIN(*open_count, (size_t)(text - reader->line));
    }
}

static bool read_tree(struct reader *reader, struct error *err) {
    bool omits_children = is_heaptrack(reader);
    __auto_type left = &reader->children_left;
    do {
        const char *at = next_tree_line(reader);
        bool is_node = at && *at == 'n';
        if (omits_children && left->count) {
            close_nodes_before(reader, at);
            if (!left->count && at)
                input_unread(reader->input);
            if (!left->count)
                break;
        }
        if (!at)
            return cut_short(reader, err);
        if (!is_node && *at != '#')
            return error_set(
                err, "the tree of snapshot %" PRIu64 " lacks nodes: expected one, not \"%.60s\"",
                reader->tree.number, at);
        if (is_node && !read_node(reader, at + 1, err))
            return false;
        while (left->count && !left->items[left->count - 1])
            left->count--;
    } while (left->count || !reader->tree.nodes.count);
    return true;
}

static bool read_snapshot(struct reader *reader, struct error *err) {
    struct raw_tree *tree = &reader->tree;
    raw_tree_clear(tree);
    int64_t number;
    if (!read_size(reader, "snapshot=", &number, err))
        return false;
    tree->number = (uint64_t)number;
    if (!read_time(reader, err) || !read_size(reader, "mem_heap_B=", &tree->heap_bytes, err) ||
        !read_size(reader, "mem_heap_extra_B=", &tree->extra_bytes, err) ||
        !read_size(reader, "mem_stacks_B=", &tree->stack_bytes, err))
        return false;
    const char *kind = read_field(reader, "heap_tree=", err);
    if (!kind)
        return false;
    tree->is_peak = text_starts(kind, "peak");
    bool has_tree = tree->is_peak || text_starts(kind, "detailed");
    if (!has_tree && !text_starts(kind, "empty")) {
        if (input_line_is_unfinished(reader->input))
            return cut_short(reader, err);
        return error_set(err, "heap_tree is \"%.40s\", not empty, detailed or peak", kind);
    }
    if (has_tree && !read_tree(reader, err))
        return false;
    reader->sink->take(reader->sink, tree);
    return true;
}

bool massif_read(struct input *input, struct raw_sink *sink, struct error *err) {
    struct reader reader = {.input = input, .sink = sink};
    bool ok = true, has_snapshot = false;
    while (ok && next_line(&reader)) {
        if (has_snapshot && sink->description && value_after(reader.line, "desc:")) {
            ok = error_set(err, "a second file starts here: give each file by itself");
        } else if (value_after(reader.line, "snapshot=")) {
            input_unread(input);
            ok = read_snapshot(&reader, err);
            has_snapshot = true;
        } else if (!take_header(&reader) && (has_snapshot || !sink->command || sink->time_unit)) {
            /* Only the command may run over several lines, as Valgrind escapes nothing. */
            ok = error_set(err, "expected a snapshot, not \"%.60s\"%s", reader.line,
                           input_line_is_unfinished(input) ? ": the file is cut short" : "");
        }
    }
    raw_tree_release(&reader.tree);
    VEC_FREE(reader.children_left);
    return ok;
}
