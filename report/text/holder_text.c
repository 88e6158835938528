#include "report/text/holder_text.h"

#include "report/analysis/holder_rows.h"
#include "report/text/terminal.h"
#include "snapshot/holders.h"
#include "snapshot/languages.h"

#include <sys/param.h>

/* The columns for the path that made a row's blocks, when the screen sets no limit. In a longer
 * one, the holder's path would drown. */
enum { WIDEST_MAKER = 160, SEPARATOR_COLUMNS = 3 };

static const char *safe_text(struct arena *home, const char *text) {
    struct buffer safe = {0};
    text_add_safe(&safe, text);
    const char *copy = arena_strdup(home, buffer_text(&safe));
    VEC_FREE(safe);
    return copy;
}

/* Of the root, and the labels from `first` on. */
static size_t columns_of(const char **labels, size_t count, size_t first) {
    size_t columns = text_width(labels[0]) + (first > 1 ? SEPARATOR_COLUMNS + 1 : 0);
    for (size_t i = first; i < count; i++)
        columns += SEPARATOR_COLUMNS + text_width(labels[i]);
    return columns;
}

static size_t first_that_fits(const char **labels, size_t count, size_t room) {
    enum { FEWEST_LABELS = 2 };
    size_t first = 1;
    while (first + FEWEST_LABELS < count && columns_of(labels, count, first) > room)
        first++;
    return first;
}

/* Ends the line with the steps of a holder's path. Where they do not fit, those after the root give
 * way, as the last ones name the container. So may the root's place, which is cut off its label. */
static void put_labels(const struct screen *screen, size_t used, const char **labels,
                       size_t count) {
    enum { WANTED_LABELS = 5, LEAST_LABEL_COLUMNS = 24 };
    size_t room = terminal_room_beside(screen, used);
    size_t first = first_that_fits(labels, count, room);
    char *place = strstr((char *)labels[0], " (");
    if (first > 1 && count - first < WANTED_LABELS && place) {
        *place = 0;
        first = first_that_fits(labels, count, room);
    }
    size_t needed = columns_of(labels, count, first);
    for (size_t i = 0; i < count && room > SEPARATOR_COLUMNS; i = MAX(i + 1, first - 1)) {
        const char *label = i && i < first ? SKIPPED_STEPS : labels[i];
        if (i) {
            terminal_put(screen, INK_FAINT, 0, " > ");
            room -= SEPARATOR_COLUMNS;
        }
        size_t for_later = MIN((count - 1 - MAX(i, first - 1)) * LEAST_LABEL_COLUMNS, room / 3);
        if (needed <= terminal_room_beside(screen, used))
            for_later = 0;
        room -= terminal_put_cut(screen, i ? INK_PLAIN : INK_BOLD, room - for_later, label);
    }
    terminal_put(screen, INK_PLAIN, 0, "\n");
}

/* Sets `text` to "made in" and as many frames as fit in `room`, but at least one. */
static void describe_maker(struct buffer *text, size_t room, const struct sheet *sheet,
                           const struct stack *stack) {
    const struct row *row = sheet_row(sheet, stack);
    struct stack shown = *stack;
    bool is_shortened = row->is_shortened;
    for (;;) {
        text->count = 0;
        buffer_printf(text, "%s ", holder_rows_maker_lead(row, stack));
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
            buffer_add_text(text, "also held by ");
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
    struct buffer text = {0}, aside = {0};
    size_t room = terminal_room_beside(screen, used);
    const struct row *row = sheet_row(sheet, stack);
    if (holder_rows_doubted(row)) {
        holder_rows_add_doubt(&text, room, &arena, snapshot, row);
        terminal_end_line(screen, INK_WARNING, used, buffer_text(&text));
        buffer_add_text(&aside, "the first holds it only ");
        text_add_safe(&aside, holder_at(snapshot, row->doubted)->doubt->why);
    } else {
        put_labels(screen, used, labels, count);
        describe_others(&aside, stack->depth ? room / 2 : room,
                        (char *)holder_rows_others(&arena, snapshot, row->holder));
    }
    text.count = 0;
    size_t maker_room = screen->columns ? room : WIDEST_MAKER;
    size_t aside_columns = text_width(buffer_text(&aside)) + strlen("; ");
    if (stack->depth)
        describe_maker(&text, maker_room - MIN(aside_columns, maker_room / 2), sheet, stack);
    if (aside.count && (!text.count || text_width(buffer_text(&text)) + aside_columns <= room))
        buffer_printf(&text, "%s%s", text.count ? "; " : "", buffer_text(&aside));
    else if (stack->depth)
        describe_maker(&text, maker_room, sheet, stack);
    size_t lines = 1;
    if (text.count) {
        terminal_put(screen, INK_PLAIN, (int)used, "");
        terminal_end_line(screen, INK_FAINT, used, buffer_text(&text));
        lines++;
    }
    VEC_FREE(aside);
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
    uint32_t root; /* 0 for all that is in doubt */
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
    const char *name = "(owner unsure)";
    if (sum.root && holder_at(sheet->snapshot, sum.root)->kind == ROOT_CYCLE)
        name = "a lost cycle";
    else if (sum.root)
        name = holder_at(sheet->snapshot, sum.root)->name;
    terminal_add_start(line, name, NAME_COLUMNS);
    buffer_printf(line, " %s", text_bytes(sum.bytes, sheet->difference).text);
}

size_t holder_text_roots(const struct screen *screen, const struct sheet *sheet) {
    enum { SHOWN_ROOTS = 4 };
    const struct snapshot *viewed = sheet->snapshot;
    size_t count = viewed->holders.count + 1;
    struct root_sum *sums = must_calloc(count, sizeof *sums);
    VEC_EACH (stack, viewed->stacks) {
        const struct row *row = sheet_row(sheet, stack);
        uint32_t root = holder_rows_doubted(row) ? 0 : holder_ancestor(viewed, row->holder, 1);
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

static void add_root_object(struct buffer *out, const struct holder_root *root) {
    static const char *const kinds[] = {
        [ROOT_GLOBAL] = "global",   [ROOT_TLS] = "tls",   [ROOT_STACK] = "stack",
        [ROOT_MAPPING] = "mapping", [ROOT_LOST] = "lost", [ROOT_CYCLE] = "lost",
    };
    buffer_add_text(out, "{");
    json_add_text(out, "kind",
                  root->language && root->kind == ROOT_MAPPING ? "runtime" : kinds[root->kind]);
    json_add_text(out, "language", frame_language(&(struct frame){.language = root->language}));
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
    struct holder_root root = holder_root_of(chain[0]);
    buffer_add_text(out, out->items[out->count - 1] == '{' ? "\"root\": " : ", \"root\": ");
    add_root_object(out, &root);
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

static void add_confidence(struct buffer *out, const struct snapshot *snapshot, uint32_t doubted) {
    json_add_text(out, "confidence", doubted ? "doubtful" : "sure");
    if (!doubted)
        return;
    const struct doubt *doubt = holder_at(snapshot, doubted)->doubt;
    json_add_text(out, "doubt", doubt->why);
    buffer_add_text(out, ", \"rivals\": [");
    for (size_t i = 0; i < doubt->rival_count; i++) {
        buffer_add_text(out, i ? ", " : "");
        add_root_object(out, &doubt->rivals[i]);
    }
    buffer_add_text(out, "]");
}

void holder_json_add_holder(struct buffer *out, struct arena *home, const struct sheet *sheet,
                            const struct stack *stack) {
    add_path(out, home, sheet->snapshot, sheet_row(sheet, stack)->holder);
    add_confidence(out, sheet->snapshot, holder_rows_doubted(sheet_row(sheet, stack)));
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
        holder_json_add_holder(out, &frames->arena, sheet, stack);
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
