#include "report/text/terminal.h"

#include "report/analysis/estimate.h"
#include "report/analysis/family_changes.h"
#include "report/analysis/memory.h"
#include "snapshot/function_names.h"

#include <stdarg.h>
#include <string.h>

enum { NARROWEST_PATH = 24, COMMAND_COLUMNS = 60 };

static void put_bytes(const struct screen *screen, enum ink ink, const char *text, size_t length) {
    static const char *const codes[] = {"", "1", "2", "31", "32", "33"};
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
    int padding = width ? abs(width) - (int)text_width(text) : 0;
    put_blanks(screen, width > 0 ? padding : 0);
    put_bytes(screen, ink, text, strlen(text));
    put_blanks(screen, width < 0 ? padding : 0);
}

size_t terminal_say(const struct screen *screen, enum ink ink, const char *format, ...) {
    va_list args;
    va_start(args, format);
    struct buffer safe = text_format_safe(4096, format, args);
    va_end(args);
    size_t lines = 0, indent = strspn(buffer_text(&safe), " ") + 2;
    indent = indent < screen->columns / 2 ? indent : 2;
    for (const char *at = buffer_text(&safe); *at; lines++) {
        size_t length =
            screen->columns > 8 ? text_fit(at, screen->columns - (lines ? indent : 0)) : strlen(at);
        const char *blank = at[length] ? memrchr(at, ' ', length + 1) : NULL;
        length = blank && blank > at ? (size_t)(blank - at) : length;
        put_blanks(screen, lines ? (int)indent : 0);
        put_bytes(screen, ink, at, length);
        terminal_put(screen, INK_PLAIN, 0, "\n");
        at += length + strspn(at + length, " ");
    }
    VEC_FREE(safe);
    return lines;
}

size_t terminal_room_beside(const struct screen *screen, size_t used) {
    return !screen->columns ? SIZE_MAX : screen->columns > used + 8 ? screen->columns - used : 8;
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

struct short_text terminal_figure(enum figure figure, int64_t value, bool sign) {
    return figure_table[figure].is_bytes ? text_bytes(value, sign) : text_count(value, sign);
}

const char *terminal_amount(struct arena *home, const struct sheet *sheet, enum figure metric,
                            const int64_t *figures) {
    const struct snapshot *snapshot = sheet->snapshot;
    enum figure partner = figure_table[metric].partner;
    enum figure bytes = figure_table[metric].is_bytes ? metric : partner,
                blocks = figure_table[metric].is_bytes ? partner : metric;
    bool sign = sheet->difference;
    const char *size = figure_table[bytes].is_bytes && snapshot_has(snapshot, bytes)
                           ? arena_strdup(home, text_bytes(figures[bytes], sign).text)
                           : NULL;
    if (figure_table[blocks].is_bytes || !snapshot_has(snapshot, blocks))
        return size ? size : "";
    const char *count = arena_printf(home, "%s block%s", text_count(figures[blocks], sign).text,
                                     text_plural(figures[blocks]));
    return size ? arena_printf(home, "%s (%s)", size, count) : count;
}

static void add_fact(struct buffer *line, const struct sheet *sheet, enum fact fact,
                     const char *name) {
    const struct snapshot *snapshot = sheet->snapshot;
    if (snapshot_knows(snapshot, fact))
        buffer_printf(line, ", %s %s", name,
                      text_bytes(snapshot->facts[fact], sheet->difference).text);
}

static size_t say_which(const struct screen *screen, const struct sheet *sheet) {
    const struct snapshot *snapshot = sheet->snapshot;
    const char *const *texts = snapshot->texts;
    struct buffer line = {0};
    if (sheet->difference && sheet->difference->before_name && sheet->difference->before_label &&
        texts[TEXT_NAME])
        buffer_printf(&line, "snapshot %s \"%s\" to %s", sheet->difference->before_name,
                      sheet->difference->before_label, texts[TEXT_NAME]);
    else if (sheet->difference && sheet->difference->before_name && texts[TEXT_NAME])
        buffer_printf(&line, "snapshot %s to %s", sheet->difference->before_name, texts[TEXT_NAME]);
    else
        buffer_printf(&line, "snapshot%s%s", texts[TEXT_NAME] ? " " : "",
                      texts[TEXT_NAME] ? texts[TEXT_NAME] : "");
    if (texts[TEXT_LABEL])
        buffer_printf(&line, " \"%s\"", texts[TEXT_LABEL]);
    if (texts[TEXT_COMMAND]) {
        size_t length = text_fit(texts[TEXT_COMMAND], COMMAND_COLUMNS);
        buffer_printf(&line, " of %.*s%s", (int)length, texts[TEXT_COMMAND],
                      texts[TEXT_COMMAND][length] ? "…" : "");
    }
    if (texts[TEXT_ENDING] && !sheet->difference)
        buffer_printf(&line, ", %s", texts[TEXT_ENDING]);
    if (sheet->matched_by == MATCH_BY_NAME)
        buffer_add_text(&line, ", matched by function names");
    size_t lines = terminal_say(screen, INK_FAINT, "%s", buffer_text(&line));
    VEC_FREE(line);
    return lines;
}

size_t terminal_warnings(const struct screen *screen, const struct snapshot *snapshot) {
    size_t lines = 0;
    VEC_EACH (warning, snapshot->warnings)
        lines += terminal_say(screen, INK_WARNING, "warning: %s", warning->text);
    return lines;
}

size_t terminal_head(const struct screen *screen, const struct sheet *sheet,
                     const struct view *view) {
    const struct snapshot *snapshot = sheet->snapshot;
    struct arena arena = {0};
    struct buffer line = {0};
    buffer_printf(&line, "%s %s",
                  view->metric <= LIVE_BLOCKS && sheet->live_title
                      ? sheet->live_title
                      : figure_table[view->metric].title,
                  terminal_amount(&arena, sheet, view->metric, snapshot->totals));
    if (message_find(&snapshot->warnings, WARNING_UNREAD_HEAP) ||
        message_find(&snapshot->warnings, WARNING_CUT_CORE))
        buffer_add_text(&line, " in what could be read");
    int64_t ended_bytes = family_ended_bytes(sheet);
    if (ended_bytes && view->metric <= LIVE_BLOCKS)
        buffer_printf(&line, ", %s of it in processes that have ended",
                      text_bytes(ended_bytes, sheet->difference).text);
    if (estimate_applies(snapshot))
        buffer_printf(
            &line, ", estimated to ±%s",
            terminal_figure(view->metric, estimate_total_error(sheet, view->metric), false).text);
    if (terminal_is_of_leaks(view->metric))
        buffer_printf(&line, ", live heap %s",
                      text_bytes(snapshot->totals[LIVE_BYTES], sheet->difference).text);
    if (!sheet->difference && view->metric <= LIVE_BLOCKS)
        add_fact(&line, sheet, FACT_PEAK_BYTES, "peak");
    add_fact(&line, sheet, FACT_RSS_BYTES, "RSS");
    add_fact(&line, sheet, FACT_HEAP_EXTRA_BYTES, "overhead");
    if (!snapshot_knows(snapshot, FACT_RSS_BYTES))
        add_fact(&line, sheet, FACT_STACK_BYTES, "stacks");
    if (snapshot_knows(snapshot, FACT_TIME_MS))
        buffer_printf(&line, ", %s %s", sheet->difference ? "over" : "at",
                      text_duration((double)snapshot->facts[FACT_TIME_MS]).text);
    size_t lines = terminal_say(screen, INK_BOLD, "%s", buffer_text(&line));
    lines += terminal_warnings(screen, snapshot);
    const char *verdict = view->metric <= LIVE_BLOCKS ? memory_verdict(&arena, sheet) : NULL;
    if (verdict)
        lines += terminal_say(screen, INK_WARNING, "%s", verdict);
    const char *remedy = view->metric <= LIVE_BLOCKS || view->metric == PINNED_BYTES
                             ? memory_remedy(&arena, sheet)
                             : NULL;
    if (remedy)
        lines += terminal_say(screen, INK_WARNING, "%s", remedy);
    if (terminal_is_of_leaks(view->metric) && snapshot->totals[UNREACHABLE_BLOCKS]) {
        int64_t direct[FIGURE_COUNT] = {[INDIRECT_BYTES] = snapshot->totals[UNREACHABLE_BYTES] -
                                                           snapshot->totals[INDIRECT_BYTES],
                                        [INDIRECT_BLOCKS] = snapshot->totals[UNREACHABLE_BLOCKS] -
                                                            snapshot->totals[INDIRECT_BLOCKS]};
        lines += terminal_say(screen, INK_PLAIN, "directly lost %s, indirectly lost %s",
                              terminal_amount(&arena, sheet, INDIRECT_BYTES, direct),
                              terminal_amount(&arena, sheet, INDIRECT_BYTES, snapshot->totals));
    }
    VEC_FREE(line);
    arena_release(&arena);
    return lines;
}

void terminal_hidden(const struct screen *screen, const struct view_result *viewed,
                     const struct view *view, const char *small_things) {
    static const char *const causes[HIDDEN_REASONS] = {"outside --focus", "under --ignore",
                                                       "suppressed", "see --top and --threshold",
                                                       "changes within the sampling error"};
    const struct sheet *sheet = viewed->sheet;
    struct arena arena = {0};
    for (int reason = HIDDEN_REASONS; reason--;) {
        const struct hidden *hidden = &viewed->hidden[reason];
        if (hidden->stacks)
            terminal_say(screen, INK_FAINT, "not shown: %s in %s %s%s (%s)",
                         terminal_amount(&arena, sheet, view->metric, hidden->figures),
                         text_count((int64_t)hidden->stacks, false).text,
                         reason == HIDDEN_SMALL ? small_things : "stack",
                         text_plural((int64_t)hidden->stacks), causes[reason]);
    }
    arena_release(&arena);
}

static int largest_first(const void *left, const void *right) {
    const struct unread_count *a = left, *b = right;
    return a->amount != b->amount ? ORDER(llabs(b->amount), llabs(a->amount))
                                  : strcmp(a->name, b->name);
}

static size_t say_unread_counts(const struct screen *screen, const struct sheet *sheet,
                                enum unread_kind kind) {
    enum { SHOWN = 5 };
    VEC(struct unread_count) list = {0};
    VEC_EACH (unread_count, sheet->snapshot->unread_counts)
        if (unread_count->kind == kind && unread_count->amount)
            VEC_PUSH(list, *unread_count);
    VEC_SORT(list, largest_first);
    size_t lines = !list.count ? 0
                               : terminal_say(screen, INK_BOLD, "%s",
                                              kind == UNREAD_MAPPING
                                                  ? "RSS by mapping"
                                                  : "objects outside the heap that was read, "
                                                    "by their vtables; freed ones may count");
    for (size_t i = 0; i < list.count && i < SHOWN; i++)
        lines += terminal_say(screen, INK_PLAIN, "%10s  %s",
                              (kind == UNREAD_MAPPING ? text_bytes : text_count)(
                                  list.items[i].amount, sheet->difference)
                                  .text,
                              list.items[i].name);
    VEC_FREE(list);
    return lines;
}

size_t terminal_notes(const struct screen *screen, const struct view_result *viewed,
                      const struct view *view) {
    const struct sheet *sheet = viewed->sheet;
    const struct snapshot *snapshot = sheet->snapshot;
    struct arena arena = {0};
    const char *sum = view->metric <= LIVE_BLOCKS && view->layout != LAYOUT_OVERVIEW
                          ? memory_sum(&arena, sheet)
                          : NULL;
    size_t lines = say_unread_counts(screen, sheet, UNREAD_MAPPING);
    lines += say_unread_counts(screen, sheet, UNREAD_VTABLE);
    if (sum)
        lines += terminal_say(screen, INK_PLAIN, "%s", sum);
    lines += say_which(screen, sheet);
    if (snapshot_knows(snapshot, FACT_SCAN_PAUSE_US) &&
        (terminal_is_of_leaks(view->metric) || grouping_needs_scan(view->grouping)))
        lines += terminal_say(screen, INK_FAINT, "note: the scan stopped the program for %.1f ms",
                              (double)snapshot->facts[FACT_SCAN_PAUSE_US] / 1000);
    if (snapshot->facts[FACT_UNKNOWN_FREES] > 0 && snapshot_knows(snapshot, FACT_UNKNOWN_FREES))
        lines += terminal_say(screen, INK_FAINT,
                              "note: frees of blocks that were never seen are not counted: %s",
                              text_count(snapshot->facts[FACT_UNKNOWN_FREES], false).text);
    if (snapshot_knows(snapshot, FACT_VERIFIED_STACKS))
        lines +=
            terminal_say(screen, INK_FAINT, "note: %s disagreements with libunwind in %s stacks",
                         text_count(snapshot->facts[FACT_UNWIND_DISAGREEMENTS], false).text,
                         text_count(snapshot->facts[FACT_VERIFIED_STACKS], false).text);
    VEC_EACH (note, snapshot->notes)
        lines += terminal_say(screen, INK_FAINT, "note: %s", note->text);
    if (viewed->has_unnamed_frames)
        lines += terminal_say(
            screen, INK_FAINT,
            "note: frames like module+0x1234 are in stripped files; find their debug symbols, "
            "then run `mtracer symbolize`; for a distribution's files, its --debuginfod fetches "
            "them");
    if (viewed->has_unnamed_frames && view->grouping == BY_HOLDER)
        lines += terminal_say(
            screen, INK_FAINT,
            "note: holders get their names from the debug files that are installed when "
            "the scan is made");
    if (viewed->module_without_lines)
        lines += terminal_say(
            screen, INK_FAINT,
            "note: %s has no line numbers; build it with -g, or give its debug file to "
            "`mtracer symbolize`",
            viewed->module_without_lines);
    arena_release(&arena);
    return lines;
}

static const char *no_path(const struct snapshot *snapshot) {
    return snapshot_knows(snapshot, FACT_UNRECORDED_BYTES) ? "(not recorded)" : "(no stack)";
}

static size_t lines_for_path(size_t room) {
    return room < 100 ? 2 : 1;
}

size_t terminal_path_columns(const struct screen *screen, size_t used) {
    size_t room = terminal_room_beside(screen, used);
    room = room < NARROWEST_PATH ? NARROWEST_PATH : room;
    return !screen->columns ? 0 : lines_for_path(room) == 1 ? room : room * 7 / 4;
}

size_t terminal_path(const struct screen *screen, size_t used, const struct sheet *sheet,
                     const struct stack *stack) {
    const struct snapshot *snapshot = sheet->snapshot;
    size_t room = terminal_room_beside(screen, used), column = 0, lines = 1;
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
        bool fits = column + 3 + text_width(buffer_text(&text)) <= room;
        if (level && !fits && level == stack->depth)
            break;
        if (level && !fits) {
            terminal_put(screen, INK_PLAIN, 0, "\n");
            put_blanks(screen, (int)used);
            column = 0;
            lines++;
        }
        if (level)
            terminal_put(screen, INK_FAINT, 0, " < ");
        column += level ? 3 : 0;
        column += terminal_put_cut(screen, level ? INK_PLAIN : INK_BOLD, room - column, text.items);
    }
    terminal_put(screen, INK_PLAIN, 0, "\n");
    VEC_FREE(text);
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
        buffer_add_text(out, level ? " < " : "");
        frame_add_text(out, snapshot, stack_frame(snapshot, stack, level));
    }
    buffer_add_text(out, !stack->depth ? no_path(snapshot) : is_shortened ? " < …" : "");
}
