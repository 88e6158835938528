#include "report/text/terminal.h"

#include "report/analysis/inlined_rows.h"
#include "snapshot/function_names.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

enum {
    LEAST_ROOM = 8, /* the columns that text is given, however few are left */
    NARROWEST_PATH = 24,
    ONE_LINE_PATH = 100, /* with less room than this, a path may take two lines */
    HANGING_INDENT = 2,
    LONGEST_SAYING = 4096, /* in bytes */
};

#define FRAME_SEPARATOR " < "

static void put_bytes(const struct screen *screen, enum ink ink, const char *text, size_t length) {
    static const char *const codes[] = {
        [INK_PLAIN] = "",  [INK_BOLD] = "1",    [INK_FAINT] = "2",
        [INK_GREW] = "31", [INK_SHRANK] = "32", [INK_WARNING] = "33",
    };
    if (!screen->out)
        return;
    if (screen->colour && ink)
        fprintf(screen->out, "\033[%sm", codes[ink]);
    fwrite(text, 1, length, screen->out);
    if (screen->colour && ink)
        fputs("\033[0m", screen->out);
}

static void put_blanks(const struct screen *screen, int count) {
    if (screen->out && count > 0)
        fprintf(screen->out, "%*s", count, "");
}

void terminal_put(const struct screen *screen, enum ink ink, int width, const char *text) {
    if (width > 0)
        put_blanks(screen, width - (int)text_width(text));
    put_bytes(screen, ink, text, strlen(text));
    if (width < 0)
        put_blanks(screen, -width - (int)text_width(text));
}

/* The bytes of `text` that go on a line after `margin` columns: up to a blank, if one fits. */
static size_t wrapped_length(const struct screen *screen, size_t margin, const char *text) {
    if (screen->columns <= LEAST_ROOM)
        return strlen(text);
    size_t length = text_fit(text, screen->columns - margin);
    if (!text[length])
        return length;
    const char *blank = memrchr(text, ' ', length + 1);
    if (blank && blank > text)
        return (size_t)(blank - text);
    return length;
}

size_t terminal_say(const struct screen *screen, enum ink ink, const char *format, ...) {
    va_list args;
    va_start(args, format);
    struct buffer safe = text_format_safe(LONGEST_SAYING, format, args);
    va_end(args);
    size_t indent = strspn(buffer_text(&safe), " ") + HANGING_INDENT; /* of later lines */
    if (indent >= screen->columns / 2)
        indent = HANGING_INDENT;
    size_t lines = 0;
    for (const char *at = buffer_text(&safe); *at; lines++) {
        size_t margin = lines ? indent : 0;
        size_t length = wrapped_length(screen, margin, at);
        put_blanks(screen, (int)margin);
        put_bytes(screen, ink, at, length);
        terminal_put(screen, INK_PLAIN, 0, "\n");
        at += length + strspn(at + length, " ");
    }
    VEC_FREE(safe);
    return lines;
}

size_t terminal_room_beside(const struct screen *screen, size_t used) {
    if (!screen->columns)
        return SIZE_MAX;
    if (screen->columns <= used + LEAST_ROOM)
        return LEAST_ROOM;
    return screen->columns - used;
}

/* A frame that is too long keeps both ends: its line is at the back. */
size_t terminal_put_cut(const struct screen *screen, enum ink ink, size_t room, const char *text) {
    size_t width = text_width(text);
    if (width <= room) {
        terminal_put(screen, ink, 0, text);
        return width;
    }
    size_t head = (room - 1) / 2;
    put_bytes(screen, ink, text, text_fit(text, head));
    terminal_put(screen, ink, 0, "…");
    terminal_put(screen, ink, 0, text + text_fit(text, width - (room - 1 - head) + 1));
    return room;
}

void terminal_end_line(const struct screen *screen, enum ink ink, size_t used, const char *text) {
    terminal_put_cut(screen, ink, terminal_room_beside(screen, used), text);
    terminal_put(screen, INK_PLAIN, 0, "\n");
}

void terminal_add_start(struct buffer *out, const char *text, size_t columns) {
    size_t length = text_fit(text, columns);
    buffer_add(out, text, length);
    if (text[length])
        buffer_add_text(out, "…");
}

struct short_text terminal_figure(enum figure figure, int64_t value, bool sign) {
    if (figure_table[figure].is_bytes)
        return text_bytes(value, sign);
    return text_count(value, sign);
}

const char *terminal_unit(enum figure figure) {
    return figure_table[figure].is_bytes ? "bytes" : "blocks";
}

struct short_text terminal_rss(int64_t rss_bytes) {
    if (rss_bytes < 0)
        return (struct short_text){"-"};
    return text_bytes(rss_bytes, false);
}

const char *terminal_amount(struct arena *home, const struct sheet *sheet, enum figure metric,
                            const int64_t *figures) {
    const struct snapshot *snapshot = sheet->snapshot;
    enum figure bytes = metric, blocks = metric;
    if (figure_table[metric].is_bytes)
        blocks = figure_table[metric].partner;
    else
        bytes = figure_table[metric].partner;
    /* A figure that has no partner is its own, so one of the two may be of the wrong kind. */
    bool has_bytes = figure_table[bytes].is_bytes && snapshot_has(snapshot, bytes);
    bool has_blocks = !figure_table[blocks].is_bytes && snapshot_has(snapshot, blocks);
    bool sign = sheet->difference;
    const char *size = "";
    if (has_bytes)
        size = arena_strdup(home, text_bytes(figures[bytes], sign).text);
    if (!has_blocks)
        return size;
    const char *count = arena_printf(home, "%s block%s", text_count(figures[blocks], sign).text,
                                     text_plural(figures[blocks]));
    if (!has_bytes)
        return count;
    return arena_printf(home, "%s (%s)", size, count);
}

static const char *no_path(const struct snapshot *snapshot) {
    return snapshot_knows(snapshot, FACT_UNRECORDED_BYTES) ? "(not recorded)" : "(no stack)";
}

size_t terminal_path_columns(const struct screen *screen, size_t used) {
    if (!screen->columns)
        return 0;
    size_t room = terminal_room_beside(screen, used);
    room = MAX(room, NARROWEST_PATH);
    if (room >= ONE_LINE_PATH)
        return room;
    return room * 7 / 4; /* two lines, less what is lost by wrapping between frames */
}

static bool may_be_reused(const struct sheet *sheet, const struct stack *stack) {
    const int64_t *figures = stack->figures;
    if (!sheet->difference)
        return figures[UNREACHABLE_BYTES] > 0 && figures[REUSABLE_BYTES] > 0;
    return figures[LIVE_BYTES] > 0 && figures[REUSABLE_BYTES] * 10 >= figures[LIVE_BYTES] * 9;
}

size_t terminal_path(const struct screen *screen, size_t used, const struct sheet *sheet,
                     const struct stack *stack) {
    const struct snapshot *snapshot = sheet->snapshot;
    size_t room = terminal_room_beside(screen, used);
    size_t column = 0, lines = 1;
    struct buffer text = {0};
    if (!stack->depth)
        terminal_put(screen, INK_PLAIN, 0, no_path(snapshot));
    for (uint32_t level = 0; level < stack->depth + sheet_row(sheet, stack)->is_shortened;
         level++) {
        text.count = 0;
        if (level < stack->depth)
            frame_add_text(&text, snapshot, stack_frame(snapshot, stack, level));
        else
            buffer_add_text(&text, "…");
        bool fits = column + strlen(FRAME_SEPARATOR) + text_width(buffer_text(&text)) <= room;
        if (level && !fits && level == stack->depth)
            break; /* the "…" is not worth a line of its own */
        if (level && !fits) {
            terminal_put(screen, INK_PLAIN, 0, "\n");
            put_blanks(screen, (int)used);
            column = 0;
            lines++;
        }
        if (level) {
            terminal_put(screen, INK_FAINT, 0, FRAME_SEPARATOR);
            column += strlen(FRAME_SEPARATOR);
        }
        column += terminal_put_cut(screen, level ? INK_PLAIN : INK_BOLD, room - column, text.items);
    }
    terminal_put(screen, INK_PLAIN, 0, "\n");
    VEC_FREE(text);
    const struct row *row = sheet_row(sheet, stack);
    if (row->inlined || row->has_restored_frames || row->has_nameless_callee) {
        struct arena arena = {0};
        lines += terminal_say(screen, INK_FAINT, "%*s%s", (int)used, "",
                              inlined_rows_remark(&arena, row));
        arena_release(&arena);
    }
    if (may_be_reused(sheet, stack)) {
        put_blanks(screen, (int)used);
        terminal_end_line(
            screen, INK_WARNING, used,
            "may be another line's: Python reuses dead dicts, lists, tuples and floats");
        lines++;
    }
    return lines;
}

void terminal_add_path(struct buffer *out, const struct snapshot *snapshot,
                       const struct stack *stack, bool is_shortened) {
    if (stack->heap) {
        buffer_add_text(out, "[");
        text_add_safe(out, stack->heap);
        buffer_add_text(out, "] ");
    }
    for (uint32_t level = 0; level < stack->depth; level++) {
        if (level)
            buffer_add_text(out, FRAME_SEPARATOR);
        frame_add_text(out, snapshot, stack_frame(snapshot, stack, level));
    }
    if (!stack->depth)
        buffer_add_text(out, no_path(snapshot));
    else if (is_shortened)
        buffer_add_text(out, FRAME_SEPARATOR "…");
}
