#include "report/text/holder_text.h"

#include "report/analysis/holder_rows.h"
#include "report/text/terminal.h"

enum { WIDEST_MAKER = 160 /* in a pipe, where the holder's path would drown in it */ };

static const char *safe_text(struct arena *home, const char *text) {
    struct buffer safe = {0};
    text_add_safe(&safe, text);
    const char *copy = arena_strdup(home, buffer_text(&safe));
    VEC_FREE(safe);
    return copy;
}

static size_t put_labels(const struct screen *screen, size_t used, const char **labels,
                         size_t count) {
    size_t room = terminal_room_beside(screen, used), column = 0, lines = 1;
    for (size_t i = 0; i < count; i++) {
        if (i && column + 3 + text_width(labels[i]) > room) {
            terminal_put(screen, INK_PLAIN, 0, "\n");
            terminal_put(screen, INK_PLAIN, (int)used, "");
            column = 0;
            lines++;
        }
        terminal_put(screen, INK_FAINT, 0, i ? " > " : "");
        column += i ? 3 : 0;
        column += terminal_put_cut(screen, i ? INK_PLAIN : INK_BOLD, room - column, labels[i]);
    }
    terminal_put(screen, INK_PLAIN, 0, "\n");
    return lines;
}

static void put_remark(const struct screen *screen, size_t used, struct buffer *text) {
    terminal_put(screen, INK_PLAIN, (int)used, "");
    terminal_end_line(screen, INK_FAINT, used, buffer_text(text));
    text->count = 0;
}

/* As many frames as fit on one line. */
static void add_maker(struct buffer *text, size_t room, const struct sheet *sheet,
                      const struct stack *stack) {
    struct stack shown = *stack;
    bool is_shortened = sheet_row(sheet, stack)->is_shortened;
    do {
        text->count = 0;
        buffer_add_text(text, sheet_row(sheet, stack)->has_other_paths ? "made, among others, in "
                                                                       : "made in ");
        terminal_add_path(text, sheet->snapshot, &shown, is_shortened);
        is_shortened = true;
    } while (text_width(buffer_text(text)) > room && shown.depth-- > 1);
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
    if (stack->depth) {
        add_maker(&text, screen->columns ? terminal_room_beside(screen, used) : WIDEST_MAKER, sheet,
                  stack);
        put_remark(screen, used, &text);
        lines++;
    }
    char *others = (char *)holder_rows_others(&arena, snapshot, sheet_row(sheet, stack)->holder);
    for (const char *other; (other = strsep(&others, "\n"));) {
        if (text.count && text_width(buffer_text(&text)) + strlen(other) + 5 >
                              terminal_room_beside(screen, used)) {
            buffer_add_text(&text, ", …");
            break;
        }
        buffer_add_text(&text, text.count ? ", " : "some also held by ");
        text_add_safe(&text, other);
    }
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
    return llabs(a->bytes) != llabs(b->bytes) ? ORDER(llabs(b->bytes), llabs(a->bytes))
                                              : ORDER(a->root, b->root);
}

size_t holder_text_roots(const struct screen *screen, const struct sheet *sheet) {
    enum { SHOWN_ROOTS = 4, NAME_COLUMNS = 32, LEAST_SHARE = 100 };
    const struct snapshot *viewed = sheet->snapshot;
    size_t count = viewed->holders.count + 1;
    struct root_sum *sums = must_calloc(count, sizeof *sums);
    VEC_EACH (stack, viewed->stacks) {
        uint32_t root = holder_rows_cut(viewed, sheet_row(sheet, stack)->holder, 1);
        sums[root] = (struct root_sum){root, sums[root].bytes + stack->figures[LIVE_BYTES]};
    }
    sort(sums, count, sizeof *sums, largest_first);
    struct buffer line = {0};
    for (size_t i = 0; i < count && i < SHOWN_ROOTS && sums[i].bytes &&
                       llabs(sums[i].bytes) >= llabs(sums[0].bytes) / LEAST_SHARE;
         i++) {
        const struct holder *root = holder_at(viewed, sums[i].root);
        const char *name = root->kind == ROOT_CYCLE ? "a lost cycle" : root->name;
        size_t length = text_fit(name, NAME_COLUMNS);
        buffer_printf(&line, "%s%.*s%s %s", i ? ", " : "", (int)length, name,
                      name[length] ? "…" : "", text_bytes(sums[i].bytes, sheet->difference).text);
    }
    size_t lines =
        line.count ? terminal_say(screen, INK_PLAIN, "by root: %s", buffer_text(&line)) : 0;
    VEC_FREE(line);
    free(sums);
    return lines;
}

const char *holder_json_list_name(enum grouping grouping) {
    return grouping == BY_HOLDER ? "holders" : grouping == BY_TYPE ? "types" : "sizes";
}

static void add_type(struct buffer *out, struct arena *home, const char *name) {
    bool is_guess = text_ends(name, GUESS_MARK);
    if (*name)
        json_add_text(out, "type", arena_strndup(home, name, strlen(name) - is_guess));
    buffer_add_text(out, is_guess ? ", \"type_is_guess\": true" : "");
}

static void add_path(struct buffer *out, struct arena *home, const struct snapshot *snapshot,
                     uint32_t holder) {
    static const char *const kinds[] = {"global", "tls", "stack", "mapping", "lost", "lost"};
    const struct holder *chain[HOLDER_DEPTH_LIMIT];
    size_t count = holder_chain(snapshot, holder, chain);
    buffer_add_text(out, ", \"root\": {");
    json_add_text(out, "kind", kinds[chain[0]->kind]);
    json_add_text(out, "name", chain[0]->name);
    json_add_text(out, "module", chain[0]->module);
    json_add_text(out, "file", chain[0]->file);
    if (chain[0]->line)
        json_add_number(out, "line", chain[0]->line);
    buffer_add_text(out, "}, \"path\": [");
    for (size_t i = 1; i < count && chain[i]->kind != LEAF_TYPE; i++) {
        buffer_add_text(out, i > 1 ? ", " : "");
        text_add_json(out, chain[i]->name);
    }
    buffer_add_text(out, "]");
    add_type(out, home, chain[count - 1]->kind == LEAF_TYPE ? chain[count - 1]->name : "");
    buffer_add_text(out, ", \"also_held_by\": [");
    char *others = (char *)holder_rows_others(home, snapshot, holder);
    for (const char *other; (other = strsep(&others, "\n"));) {
        text_add_json(out, other);
        buffer_add_text(out, others ? ", " : "");
    }
    buffer_printf(out, "], \"cycle\": %s", chain[0]->kind == ROOT_CYCLE ? "true" : "false");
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
        holder_json_begin_row(out, &frames, viewed.sheet, ranking.items[i]);
        buffer_add_text(out, i + 1 < ranking.count ? "}," : "}");
    }
    buffer_add_text(out, "]");
    arena_release(&frames.arena);
    VEC_FREE(ranking);
    view_result_release(&viewed);
}
