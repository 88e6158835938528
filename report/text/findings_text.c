#include "report/text/findings_text.h"

#include "report/text/terminal.h"

enum {
    LINE_LIMIT = 30,
    HEAD_LINES = 8, /* that the headline and the warnings may take */
    FOOT_LINES = 6,
    WHOLE_FINDINGS = 3, /* later ones have one line each */
    SHOWN_SIZES = 4,
    INDENT = 3,
};

/* Prints what fits in the lines that are left. */
struct printer {
    const struct screen *screen;
    const struct findings *findings;
    struct source_files *files;
    size_t lines_left;
    struct arena arena;
};

/* Wraps it if there is room, and else cuts it to a line. */
static void say(struct printer *printer, enum ink ink, size_t most_lines, const char *text) {
    const struct screen dry = {.columns = printer->screen->columns};
    size_t lines = terminal_say(&dry, ink, "%s", text);
    if (lines <= most_lines && lines <= printer->lines_left) {
        printer->lines_left -= terminal_say(printer->screen, ink, "%s", text);
    } else if (printer->lines_left) {
        struct buffer safe = {0};
        text_add_safe(&safe, text);
        terminal_end_line(printer->screen, ink, 0, buffer_text(&safe));
        VEC_FREE(safe);
        printer->lines_left--;
    }
}

static void say_detail(struct printer *printer, enum ink ink, size_t most_lines, const char *title,
                       const char *text) {
    if (text)
        say(printer, ink, most_lines,
            arena_printf(&printer->arena, "%*s%s%s", INDENT, "", title, text));
}

static void skip_line(struct printer *printer) {
    if (printer->lines_left < 2)
        return;
    terminal_put(printer->screen, INK_PLAIN, 0, "\n");
    printer->lines_left--;
}

static void put_source(struct printer *printer, const struct finding *finding) {
    struct quoted_line line = {0};
    if (printer->files)
        line = source_files_line_of(printer->files, finding);
    if (!line.text)
        return;
    const char *place = arena_printf(&printer->arena, "%5u", line.number);
    const struct snapshot *snapshot = finding->sheet->snapshot;
    if (finding->stack->depth &&
        !text_same(stack_frame(snapshot, finding->stack, 0)->file, line.file))
        place = arena_printf(&printer->arena, "   %s:%u", text_basename(line.file), line.number);
    say_detail(printer, INK_PLAIN, 1, place, arena_printf(&printer->arena, " | %s", line.text));
    if (line.is_newer)
        say_detail(printer, INK_WARNING, 1, text_basename(line.file),
                   " is newer than the build, so this may not be the line");
}

static void put_finding(struct printer *printer, const struct finding *finding, const char *title,
                        bool is_change, bool is_whole) {
    struct arena *home = &printer->arena;
    const char *processes = finding_processes(home, printer->findings, finding);
    const char *amount = finding_amount(home, finding, is_change);
    if (processes)
        amount = arena_printf(home, "%s %s", amount, processes);
    if (finding->doubt && !is_whole)
        amount = arena_printf(home, "%s, doubtful", amount);
    size_t most_lines = 1;
    if (printer->files)
        most_lines = is_whole ? 3 : 2;
    say(printer, is_whole ? INK_BOLD : INK_PLAIN, most_lines,
        arena_printf(home, "%s%s: %s", title, amount, finding->summary));
    if (!is_whole)
        return;
    say_detail(printer, INK_PLAIN, 2, "", finding->made_in);
    put_source(printer, finding);
    say_detail(printer, INK_WARNING, 2, "doubtful: ", finding->doubt);
    say_detail(printer, INK_PLAIN, 3, "next: ", finding->next);
}

size_t report_leading_finding(const struct screen *screen, const struct findings *findings,
                              struct source_files *files, const char *title) {
    struct printer printer = {screen, findings, files, .lines_left = LINE_LIMIT};
    put_finding(&printer, findings->list.items, title, findings->is_of_change, files);
    arena_release(&printer.arena);
    return LINE_LIMIT - printer.lines_left;
}

/* Those that are left out for want of room, or that only make the sum come out, share a line. */
static void put_list(struct printer *printer, const struct finding_list *list, bool is_change,
                     size_t whole_count, size_t most) {
    enum { LINES_OF_A_WHOLE_ONE = 7, LINES_OF_A_SHORT_ONE = 3, PARTS_OF_THE_FIRST = 20 };
    struct arena *home = &printer->arena;
    const char *rest = "";
    int64_t others = 0;
    size_t number = 0;
    VEC_EACH (finding, *list) {
        bool is_shown = !finding->is_aside && finding->bytes > 0 && number < most &&
                        printer->lines_left >= LINES_OF_A_SHORT_ONE;
        bool is_whole = !number || (printer->lines_left >= LINES_OF_A_WHOLE_ONE &&
                                    finding->bytes * PARTS_OF_THE_FIRST >= list->items->bytes);
        if (is_shown) {
            number++;
            put_finding(printer, finding, arena_printf(home, "%zu. ", number), is_change,
                        is_whole && number <= whole_count);
        } else if (finding->is_aside) {
            rest = arena_printf(home, "%s; %s %s", rest, text_bytes(finding->bytes, is_change).text,
                                finding->summary);
        } else {
            others += finding->bytes;
        }
    }
    if (others)
        rest = arena_printf(home, "; %s in other findings%s", text_bytes(others, is_change).text,
                            rest);
    if (*rest)
        say(printer, INK_FAINT, 3, arena_printf(home, "the rest:%s", rest + 1));
}

static bool has_leading_finding(const struct finding_list *list) {
    return list->count && !list->items->is_aside && list->items->bytes > 0;
}

static void put_body(struct printer *printer) {
    enum { PARTS_OF_RSS = 10, LINES_FOR_SIZES = 6 };
    const struct findings *findings = printer->findings;
    bool is_calm = findings->has_verdicts && !findings_have_growth(findings);
    if (!is_calm || has_leading_finding(&findings->list)) {
        skip_line(printer);
        put_list(printer, &findings->list, findings->is_of_change, is_calm ? 1 : WHOLE_FINDINGS,
                 is_calm ? WHOLE_FINDINGS : SIZE_MAX);
    }
    bool is_mostly_old = findings->total_bytes < findings->rss_bytes / PARTS_OF_RSS;
    if (findings->largest.count && (is_calm || is_mostly_old) &&
        printer->lines_left >= LINES_FOR_SIZES) {
        skip_line(printer);
        say(printer, INK_BOLD, 1,
            findings->process_count > 1 ? "What their memory is, with shared pages counted in each:"
                                        : "What its memory is:");
        put_list(printer, &findings->largest, false, is_calm, SHOWN_SIZES);
    }
}

void report_findings(const struct screen *screen, const struct findings *findings,
                     struct source_files *files) {
    struct printer printer = {screen, findings, files, .lines_left = HEAD_LINES};
    struct arena *home = &printer.arena;
    say(&printer, INK_BOLD, 2, findings_headline(home, findings));
    if (findings->is_bill_urgent)
        say(&printer, INK_WARNING, 2, findings->bill);
    VEC_EACH (warning, findings->warnings)
        say(&printer, INK_WARNING, 3, arena_printf(home, "warning: %s", *warning));
    size_t foot_lines = findings->notes.count ? FOOT_LINES : 2;
    printer.lines_left += LINE_LIMIT - HEAD_LINES - foot_lines;
    put_body(&printer);
    printer.lines_left += foot_lines;
    if (findings->notes.count)
        skip_line(&printer);
    VEC_EACH (note, findings->notes)
        say(&printer, INK_FAINT, 2, arena_printf(home, "note: %s", *note));
    if (findings->bill && !findings->is_bill_urgent)
        say(&printer, INK_FAINT, 2, findings->bill);
    arena_release(home);
}
