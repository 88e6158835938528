#include "report/text/holder_text.h"

#include "report/analysis/holder_rows.h"
#include "report/text/terminal.h"
#include "snapshot/holders.h"

/* The columns for the path that made a row's blocks, when the screen sets no limit. In a longer
 * one, the holder's path would drown. */
enum { WIDEST_MAKER = 160 };

static const char *safe_text(struct arena *home, const char *text) {
    struct buffer safe = {0};
    text_add_safe(&safe, text);
    const char *copy = arena_strdup(home, buffer_text(&safe));
    VEC_FREE(safe);
    return copy;
}

/* Ends the line with the steps of a holder's path, wrapped between steps. Returns the lines taken.
 */
static size_t put_labels(const struct screen *screen, size_t used, const char **labels,
                         size_t count) {
    size_t room = terminal_room_beside(screen, used);
    size_t column = 0, lines = 1;
    for (size_t i = 0; i < count; i++) {
        const char *separator = i ? " > " : "";
        if (i && column + strlen(separator) + text_width(labels[i]) > room) {
            terminal_put(screen, INK_PLAIN, 0, "\n");
            terminal_put(screen, INK_PLAIN, (int)used, "");
            column = 0;
            lines++;
        }
        terminal_put(screen, INK_FAINT, 0, separator);
        column += strlen(separator);
        column += terminal_put_cut(screen, i ? INK_PLAIN : INK_BOLD, room - column, labels[i]);
    }
    terminal_put(screen, INK_PLAIN, 0, "\n");
    return lines;
}

/* Puts `text` on a line of its own, and empties it. */
static void put_remark(const struct screen *screen, size_t used, struct buffer *text) {
    terminal_put(screen, INK_PLAIN, (int)used, "");
    terminal_end_line(screen, INK_FAINT, used, buffer_text(text));
    text->count = 0;
}

/* Sets `text` to "made in" and as many frames as fit in `room`, but at least one. */
static void describe_maker(struct buffer *text, size_t room, const struct sheet *sheet,
                           const struct stack *stack) {
    const char *lead = "made in ";
    if (sheet_row(sheet, stack)->has_other_paths)
        lead = "made, among others, in ";
    struct stack shown = *stack;
    bool is_shortened = sheet_row(sheet, stack)->is_shortened;
    for (;;) {
        text->count = 0;
        buffer_add_text(text, lead);
        terminal_add_path(text, sheet->snapshot, &shown, is_shortened);
        if (text_width(buffer_text(text)) <= room || shown.depth <= 1)
            return;
        shown.depth--;
        is_shortened = true;
    }
}

/* Names as many of `others` as fit in `room`, but at least one. `others` has a name a line, or is
 * NULL, and is cut up in place. */
static void describe_others(struct buffer *text, size_t room, char *others) {
    enum { PUNCTUATION_COLUMNS = 5 }; /* ", " before a name, and ", …" after it */
    while (others) {
        const char *other = strsep(&others, "\n");
        if (!text->count) {
            buffer_add_text(text, "some also held by ");
        } else if (text_width(buffer_text(text)) + strlen(other) + PUNCTUATION_COLUMNS <= room) {
            buffer_add_text(text, ", ");
        } else {
            buffer_add_text(text, ", …");
            return;
        }
        text_add_safe(text, other);
    }
}

static size_t put_holder(const struct screen *screen, size_t used, const struct sheet *sheet,
                         const struct stack *stack) {
    const struct snapshot *snapshot = sheet->snapshot;
    struct arena arena = {0};
    const char *labels[HOLDER_DEPTH_LIMIT];
    size_t count = holder_rows_labels(&arena, snapshot, sheet_row(sheet, stack)->holder, labels);
    for (size_t i = 0; i < count; i++)
        labels[i] = safe_text(&arena, labels[i]);
    size_t lines = put_labels(screen, used, labels, count);
    struct buffer text = {0};
    size_t room = terminal_room_beside(screen, used);
    if (stack->depth) {
        describe_maker(&text, screen->columns ? room : WIDEST_MAKER, sheet, stack);
        put_remark(screen, used, &text);
        lines++;
    }
    char *others = (char *)holder_rows_others(&arena, snapshot, sheet_row(sheet, stack)->holder);
    describe_others(&text, room, others);
    if (text.count) {
        put_remark(screen, used, &text);
        lines++;
    }
    VEC_FREE(text);
    arena_release(&arena);
    return lines;
}

size_t holder_text_where(const struct screen *screen, size_t used, const struct sheet *sheet,
                         const struct stack *stack) {
    if (sheet_row(sheet, stack)->holder)
        return put_holder(screen, used, sheet, stack);
    return terminal_path(screen, used, sheet, stack);
}

struct root_sum {
    uint32_t root;
    int64_t bytes;
};

static int largest_first(const void *left, const void *right) {
    const struct root_sum *a = left, *b = right;
    if (llabs(a->bytes) != llabs(b->bytes))
        return ORDER(llabs(b->bytes), llabs(a->bytes));
    return ORDER(a->root, b->root);
}

static void add_root(struct buffer *line, const struct sheet *sheet, struct root_sum sum) {
    enum { NAME_COLUMNS = 32 };
    const struct holder *root = holder_at(sheet->snapshot, sum.root);
    const char *name = root->kind == ROOT_CYCLE ? "a lost cycle" : root->name;
    terminal_add_start(line, name, NAME_COLUMNS);
    buffer_printf(line, " %s", text_bytes(sum.bytes, sheet->difference).text);
}

size_t holder_text_roots(const struct screen *screen, const struct sheet *sheet) {
    enum { SHOWN_ROOTS = 4 };
    const struct snapshot *viewed = sheet->snapshot;
    size_t count = viewed->holders.count + 1;
    struct root_sum *sums = must_calloc(count, sizeof *sums);
    VEC_EACH (stack, viewed->stacks) {
        uint32_t root = holder_rows_cut(viewed, sheet_row(sheet, stack)->holder, 1);
        sums[root] = (struct root_sum){root, sums[root].bytes + stack->figures[LIVE_BYTES]};
    }
    sort(sums, count, sizeof *sums, largest_first);
    struct buffer line = {0};
    int64_t least_shown = llabs(sums[0].bytes) / 100; /* a percent of the largest */
    for (size_t i = 0; i < count && i < SHOWN_ROOTS; i++) {
        if (!sums[i].bytes || llabs(sums[i].bytes) < least_shown)
            break;
        if (i)
            buffer_add_text(&line, ", ");
        add_root(&line, sheet, sums[i]);
    }
    size_t lines = 0;
    if (line.count)
        lines = terminal_say(screen, INK_PLAIN, "by root: %s", buffer_text(&line));
    VEC_FREE(line);
    free(sums);
    return lines;
}

const char *holder_json_list_name(enum grouping grouping) {
    switch (grouping) {
    case BY_HOLDER:
        return "holders";
    case BY_TYPE:
        return "types";
    default:
        return "sizes";
    }
}

static void add_type(struct buffer *out, struct arena *home, const char *name) {
    bool is_guess = text_ends(name, GUESS_MARK);
    if (*name)
        json_add_text(out, "type", arena_strndup(home, name, strlen(name) - is_guess));
    if (is_guess)
        json_add_bool(out, "type_is_guess", true);
}

static void add_root_object(struct buffer *out, const struct holder *root) {
    static const char *const kinds[] = {
        [ROOT_GLOBAL] = "global",   [ROOT_TLS] = "tls",   [ROOT_STACK] = "stack",
        [ROOT_MAPPING] = "mapping", [ROOT_LOST] = "lost", [ROOT_CYCLE] = "lost",
    };
    buffer_add_text(out, ", \"root\": {");
    json_add_text(out, "kind", kinds[root->kind]);
    json_add_text(out, "name", root->name);
    json_add_text(out, "module", root->module);
    json_add_text(out, "file", root->file);
    if (root->line)
        json_add_number(out, "line", root->line);
    buffer_add_text(out, "}");
}

static void add_path(struct buffer *out, struct arena *home, const struct snapshot *snapshot,
                     uint32_t holder) {
    const struct holder *chain[HOLDER_DEPTH_LIMIT];
    size_t count = holder_chain(snapshot, holder, chain);
    add_root_object(out, chain[0]);
    buffer_add_text(out, ", \"path\": [");
    for (size_t i = 1; i < count && chain[i]->kind != LEAF_TYPE; i++) {
        if (i > 1)
            buffer_add_text(out, ", ");
        text_add_json(out, chain[i]->name);
    }
    buffer_add_text(out, "]");
    if (chain[count - 1]->kind == LEAF_TYPE)
        add_type(out, home, chain[count - 1]->name);
    buffer_add_text(out, ", \"also_held_by\": [");
    char *others = (char *)holder_rows_others(home, snapshot, holder);
    while (others) {
        text_add_json(out, strsep(&others, "\n"));
        if (others)
            buffer_add_text(out, ", ");
    }
    buffer_add_text(out, "]");
    json_add_bool(out, "cycle", chain[0]->kind == ROOT_CYCLE);
}

void holder_json_begin_row(struct buffer *out, struct json_frames *frames,
                           const struct sheet *sheet, const struct stack *stack) {
    const struct snapshot *snapshot = sheet->snapshot;
    const struct holder *holder = holder_at(snapshot, sheet_row(sheet, stack)->holder);
    buffer_add_text(out, "\n  {");
    json_add_number(out, figure_table[LIVE_BYTES].name, stack->figures[LIVE_BYTES]);
    json_add_number(out, figure_table[LIVE_BLOCKS].name, stack->figures[LIVE_BLOCKS]);
    if (holder->kind == LEAF_SIZE) {
        if (histogram_bound(holder->line))
            json_add_number(out, "up_to_bytes", histogram_bound(holder->line));
    } else if (holder->kind == LEAF_TYPE && !holder->parent) {
        add_type(out, &frames->arena, holder->name);
    } else {
        add_path(out, &frames->arena, snapshot, sheet_row(sheet, stack)->holder);
        json_add_frames(out, frames, sheet, stack);
    }
}

void holder_json_add_list(struct buffer *out, const char *name, const struct sheet *sheet,
                          const struct view *view) {
    struct view_result viewed = view_apply(sheet, view, true);
    struct ranking ranking = view_result_rank(&viewed, view, view->top, false);
    struct json_frames frames = {0};
    buffer_printf(out, ",\n \"%s\": [", name);
    for (size_t i = 0; i < ranking.count; i++) {
        if (i)
            buffer_add_text(out, ",");
        holder_json_begin_row(out, &frames, viewed.sheet, ranking.items[i]);
        buffer_add_text(out, "}");
    }
    buffer_add_text(out, "]");
    arena_release(&frames.arena);
    VEC_FREE(ranking);
    view_result_release(&viewed);
}
